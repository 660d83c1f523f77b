//! `corpus`, `bpe` and `batch`: every row is accounted for.

use serde_json::{Value, json};

use crate::harness::*;

fn with_train(source: impl AsRef<[u8]>, target: impl AsRef<[u8]>) -> Project {
    let project = Project::new();
    project.write("train.en", source);
    project.write("train.de", target);
    project
}

fn rows(project: &Project, options: &str) -> Vec<Value> {
    project.run(&format!("--until corpus {options}"));
    project.sql(&format!("corpus {options}"), "SELECT id, source, target FROM train")
}

#[test]
fn odd_characters_keep_their_row_and_their_text() {
    let lines = ["a\rb", "c\u{2028}d\u{85}e\x0cf", "tab\there", "@@", "</s> <pad>", " spaced  out "];
    let project = with_train(lines.join("\n"), "1\n2\n3\n4\n5\n6\n");
    let sources: Vec<_> = rows(&project, "").iter().map(|row| row["source"].clone()).collect();
    assert_eq!(sources, lines);
    project.run("--until batch");
    let encoded = project.sql("batch", "SELECT source_ids FROM train");
    assert_eq!(encoded.len(), 6);
    assert!(encoded.iter().flat_map(|row| row["source_ids"].as_array().unwrap()).all(|id| id.as_u64() > Some(2)));
}

#[test]
fn every_container_gives_the_plain_files_rows() {
    let (source, target) = (b"AT&T\nb\n".to_vec(), b"x\ny\n".to_vec());
    let project = with_train(&source, &target);
    let expected = rows(&project, "");
    assert_eq!(expected[1], json!({"id": 1, "source": "b", "target": "y"}));
    let sgml = b"<srcset setid=\"s\">\n<doc>\n<seg id=\"1\">AT&T</seg>\n<seg id=\"2\">b</seg>\n</doc>\n</srcset>\n";
    let two_members = [gzip(b"AT&T\n"), gzip(b"b\n")].concat();
    for form in [
        gzip(&source),
        two_members,
        b"\xef\xbb\xbfAT&T\r\nb".to_vec(),
        sgml.to_vec(),
        gzip(sgml),
        sgml[19..].to_vec(),
        b"AT&T\nb\n\n".to_vec(),
    ] {
        project.write("train.en", form);
        assert_eq!(rows(&project, ""), expected);
    }
    project.write(
        "all.tgz",
        archive(&[("other", vec![b'z'; 9000]), ("./in/train.de", target), ("in/train.en", gzip(&source))]),
    );
    assert_eq!(rows(&project, "corpus.train.own={archive='all.tgz',files=['in/train.en','in/train.de']}"), expected);
    project
        .try_run("corpus.train.own={archive='all.tgz',files=['in/train.en','in/trian.de']}")
        .exits(2, &["no file in/trian.de", "did you mean `in/train.de`?"]);
}

#[test]
fn dropped_rows_are_kept_with_their_reason_and_place() {
    let project = with_train(b"a\n \nGr\xfc\xdfe\nd e f g h i j k l\nm\n", "1\n2\n3\n4\n5\n");
    project.write("test.en", "\n".repeat(6));
    let report = project.run("--until batch batch.max_length=5");
    assert_eq!(["train", "dropped", "test"].map(|count| report.metric("corpus", count)), [3.0, 2.0, 6.0]);
    assert_eq!(
        project.sql("corpus", "SELECT file, line, reason FROM dropped"),
        [
            json!({"file": "train.en", "line": 2, "reason": "empty"}),
            json!({"file": "train.en", "line": 3, "reason": "invalid_utf8"})
        ]
    );
    assert_eq!(
        project.sql("batch batch.max_length=5", "SELECT * FROM dropped"),
        [json!({"id": 1, "reason": "too_long"})]
    );
    assert_eq!(project.sql("batch batch.max_length=5", "SELECT id FROM train"), [json!({"id": 0}), json!({"id": 2})]);
    assert_eq!(report.metric("batch", "dev"), 6.0);
}

#[test]
fn bad_files_get_a_clear_error_and_cache_nothing() {
    let cut_short = gzip(&b"line\n".repeat(5000))[..60].to_vec();
    let cases: [(&[u8], &[&str]); 5] = [
        (b"a\nb\nc\n", &["corpus: train.own", "train.en has 3 lines", "train.de has 2 lines"]),
        (b"", &["train.en has 0 lines"]),
        (b"\n\n", &["no training pair is left: 2 empty"]),
        (b"\xff\xfea\0\n\0b\0\n\0", &["train.en is UTF-16"]),
        (&cut_short, &["train.en", "cut short"]),
    ];
    for (source, words) in cases {
        let project = with_train(source, "x\ny\n");
        assert_eq!(project.try_run("").exits(2, words).report().step("corpus")["status"], "failed");
        assert!(
            ["objects", "records", "tmp"].iter().all(|area| list(&project.path("artifacts").join(area)).is_empty())
        );
    }
    let project = Project::new();
    project.write("test.de", b"1\n2\n\xff\n4\n5\n6\n");
    project.try_run("").exits(2, &["test.de:3", "not UTF-8"]);
}

#[test]
fn prepared_data_has_the_same_bytes_on_any_number_of_threads() {
    let project = Project::new();
    project.straight("--until batch --threads 5").assert_same_as(&project.straight("--until batch --threads 1"));
}

//! `corpus`, `bpe` and `batch`: every row is accounted for.

use serde_json::{Value, json};

use crate::harness::*;

fn rows(project: &Project, options: &str) -> Vec<Value> {
    project.run(&format!("--until corpus {options}"));
    project.sql(
        &format!("corpus {options}"),
        "SELECT id, source, target FROM train",
    )
}

#[test]
fn odd_characters_keep_their_row_and_their_text() {
    let lines = [
        "a\rb",
        "c\u{2028}d\u{85}e\x0cf",
        "tab\there",
        "@@",
        "</s> <pad>",
        " spaced  out ",
    ];
    let project = Project::with_train(lines.join("\n"), "1\n2\n3\n4\n5\n6\n");
    let sources: Vec<_> = rows(&project, "")
        .iter()
        .map(|row| row["source"].clone())
        .collect();
    assert_eq!(sources, lines);
    project.run("--until batch");
    let encoded = project.sql("batch", "SELECT source_ids FROM train");
    assert_eq!(encoded.len(), 6);
    assert!(
        encoded
            .iter()
            .flat_map(|row| row["source_ids"].as_array().unwrap())
            .all(|id| id.as_u64() > Some(2))
    );
}

#[test]
fn every_container_gives_the_plain_files_rows() {
    let (source, target) = (b"AT&T\nb\n".to_vec(), b"x\ny\n".to_vec());
    let project = Project::with_train(&source, &target);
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
        archive(&[
            ("other", vec![b'z'; 9000]),
            ("./in/train.de", target),
            ("in/train.en", gzip(&source)),
        ]),
    );
    assert_eq!(
        rows(
            &project,
            "corpus.train.own={archive='all.tgz',files=['in/train.en','in/train.de']}"
        ),
        expected
    );
    project
        .try_run("corpus.train.own={archive='all.tgz',files=['in/train.en','in/trian.de']}")
        .exits(2, &["no file in/trian.de", "did you mean `in/train.de`?"]);
}

#[test]
fn dropped_rows_are_kept_with_their_reason_and_place() {
    let project = Project::with_train(b"a\n \nGr\xffe\nd e f g h i j k l\nm\n", "1\n2\n3\n4\n5\n");
    project.write("test.en", "\n".repeat(6));
    let report = project.run("--until batch batch.max_length=5");
    assert_eq!(
        ["train", "dropped", "test"].map(|count| report.metric("corpus", count)),
        [3.0, 2.0, 6.0]
    );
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
    assert_eq!(
        project.sql("batch batch.max_length=5", "SELECT id FROM train"),
        [json!({"id": 0}), json!({"id": 2})]
    );
    assert_eq!(report.metric("batch", "dev"), 6.0);
}

#[test]
fn bad_files_get_a_clear_error_and_cache_nothing() {
    let cut_short = gzip(&b"line\n".repeat(5000))[..40].to_vec();
    let cases: [(&[u8], &[&str]); 5] = [
        (
            b"a\nb\nc\n",
            &[
                "corpus: train.own",
                "train.en has 3 lines",
                "train.de has 2 lines",
            ],
        ),
        (b"", &["train.en has 0 lines"]),
        (b"\n\n", &["no training pair is left: 2 empty"]),
        (b"\xff\xfe\0\0a\0\0\0", &["train.en is UTF-32"]),
        (&cut_short, &["train.en", "cut short"]),
    ];
    for (source, words) in cases {
        let project = Project::with_train(source, "x\ny\n");
        assert_eq!(
            project.try_run("").exits(2, words).report().step("corpus")["status"],
            "failed"
        );
        assert!(
            ["objects", "records", "tmp"]
                .iter()
                .all(|area| list(&project.path("artifacts").join(area)).is_empty())
        );
    }
    let project = Project::new();
    project.write("test.de", b"1\n2\n\xff\n4\n5\n6\n");
    project.try_run("").exits(2, &["test.de:3", "not UTF-8"]);
}

#[test]
fn a_bare_carriage_return_ends_no_line() {
    assert_eq!(
        column(
            &rows(&Project::with_train("a\rb\nc\n", "x\ny\n"), ""),
            "source"
        ),
        ["a\rb", "c"]
    );
}

#[test]
fn a_folder_or_a_pattern_reruns_when_its_files_change_and_only_then() {
    let project = Project::new();
    for (name, text) in [
        ("b.tsv", "c\tC\n"),
        ("deep/a.de", "A\n"),
        ("deep/a.en", "a\n"),
        ("README", "x\ty\n"),
    ] {
        project.write(&format!("data/{name}"), text);
    }
    let folder = "corpus.train.own.files=['data/']";
    let places = |options: &str| {
        project.run(&format!("--until corpus {options}"));
        column(
            &project.sql(&format!("corpus {options}"), "SELECT file FROM train"),
            "file",
        )
    };
    assert_eq!(places(folder), ["data/b.tsv", "data/deep/a.en"]);
    project.write("data/.DS_Store", "hidden");
    assert_eq!(project.run(&format!("--until corpus {folder}")).ran(), NONE);
    project.write("data/c.tsv", "d\tD\n");
    assert!(
        project
            .plan(folder)
            .reasons("corpus")
            .contains("data/c.tsv")
    );
    assert_eq!(
        places("corpus.train.own.files=['data/*.tsv']"),
        ["data/b.tsv", "data/c.tsv"]
    );
    assert_eq!(
        places("corpus.train.own.files=['data/**/*.de','data/**/*.en']"),
        ["data/deep/a.en"]
    );
    project
        .try_run("corpus.train.own.files=['data/*.tmx']")
        .exits(2, &["data/*.tmx does not exist"]);

    project.write(
        "all.tgz",
        archive(&[
            ("in/a.en", "a\n".into()),
            ("in/a.de", "A\n".into()),
            ("b.tsv", "c\tC".into()),
        ]),
    );
    let in_archive = |files: &str| {
        places(&format!(
            "corpus.train.own={{archive='all.tgz',files=['{files}']}}"
        ))
    };
    assert_eq!(
        [in_archive("in"), in_archive("*.tsv")],
        [["in/a.en"], ["b.tsv"]]
    );
    assert_eq!(
        places("corpus.train.own.files=['data/deep','data/deep/*']"),
        ["data/deep/a.en"]
    );
    project.write(
        "odd.tgz",
        archive(&[("a[1].tsv", "a\tA".into()), ("a1.tsv", "b\tB".into())]),
    );
    assert_eq!(
        places("corpus.train.own={archive='odd.tgz',files=['a[1].tsv']}"),
        ["a[1].tsv"]
    );
    assert_eq!(
        places("corpus.train.own.files=['all.tgz']"),
        ["all.tgz/b.tsv", "all.tgz/in/a.en"]
    );
}

#[test]
fn several_test_sets_and_references_are_each_scored() {
    let (project, first) = Project::trained();
    let own_words =
        std::fs::read_to_string(first.folder("decode").join("translations.txt")).unwrap();
    project.write("second.de", &own_words);
    let sets = "corpus.test.both.files=['test.en','test.de','second.de']";
    let report = project.run(sets);
    assert_eq!(report.ran(), ["corpus", "decode", "score"]);
    let scores = &report.step("score")["metrics"]["sets"];
    let alone = project
        .pipe("score --json --metric chrf --ref test.de --ref second.de second.de")
        .ok()
        .json();
    assert_eq!(
        [&scores["both"]["chrf"], &alone["chrf"]["score"]],
        [100.0; 2]
    );
    assert_eq!(scores["own"]["chrf"], first.metric("score", "chrf"));
    let rows = project.sql(
        &format!("decode {sets}"),
        "SELECT more_references FROM translations WHERE id IN (0, 6)",
    );
    assert_eq!(
        column(&rows, "more_references"),
        [json!([own_words.lines().next()]), json!([])]
    );
}

#[test]
fn a_weight_repeats_a_sets_rows_in_training() {
    let project = Project::new();
    project.write("more.tsv", "one\teins\ntwo\tzwei\n");
    let sets = "corpus.train.more={files=['more.tsv'],weight=3}";
    project.run(&format!("--until train {sets}"));
    let inspect = |options: &str| {
        project
            .pipe(&expand(&format!(
                "inspect tiny.toml {options} --json {sets}"
            )))
            .ok()
            .json()
    };
    let updates = inspect("batch")["statistics"]["updates_per_epoch"]
        .as_u64()
        .unwrap();
    let rows: Vec<_> = (1..=updates)
        .flat_map(|n| {
            inspect(&format!("train --update {n}"))
                .as_array()
                .unwrap()
                .clone()
        })
        .collect();
    assert_eq!(
        (
            rows.len(),
            rows.iter().filter(|row| row["source"] == "two").count()
        ),
        (56, 3)
    );

    let plain = project.run("--until corpus");
    project
        .run("--until corpus corpus.train.own.weight=1 corpus.clean={empty=true,duplicates=false,max_words=false}")
        .assert_same_as(&plain);
    project
        .try_run("corpus.train.own.weight=0")
        .exits(2, &["weight", "from 0.001"]);
    project
        .try_run("corpus.dev.own.weight=2")
        .exits(2, &["is for training sets"]);
}

#[test]
#[cfg(target_os = "linux")]
fn input_past_a_limit_is_refused_under_a_memory_cap() {
    let project = Project::new();
    let endless = |start: &str, filler: &[u8], megabytes| {
        [
            gzip(start.as_bytes()),
            gzip(&filler.repeat(1 << 20)).repeat(megabytes),
        ]
        .concat()
    };
    let cases = [
        (endless("a\tb\n", b"x", 4000), "unpacks to over 200 times"),
        (
            [b"a\tb\n".to_vec(), vec![b'x'; 65 << 20]].concat(),
            "over 64 MB",
        ),
        (endless("<tmx><tu>", b"<a/>", 1000), "over 8 MB"),
        (endless("[{\"en\":[", b"1,", 2000), "over 8 MB"),
        (endless("<tmx>", b"<a>", 1000), "over 64 levels"),
    ];
    for (bytes, words) in cases {
        project.write("input", bytes);
        let line = "ulimit -d 1000000 && exec \"$0\" run tiny.toml --threads 2 --store store --set \"corpus.train.own.files=['input']\"";
        let mut command = std::process::Command::new("sh");
        Answer::of(
            command
                .args(["-c", line, env!("CARGO_BIN_EXE_pipe")])
                .current_dir(project.path("")),
        )
        .exits(2, &["input", words]);
    }
}

#[test]
fn prepared_data_has_the_same_bytes_on_any_number_of_threads() {
    let project = Project::new();
    project
        .straight("--until batch --threads 5")
        .assert_same_as(&project.straight("--until batch --threads 1"));
}

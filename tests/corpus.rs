//! Tests that `corpus`, `bpe` and `batch` account for every row of the user's files.

use serde_json::{Value, json};

use crate::harness::{NONE, Project, archive, column, expand, gzip, list};

/// Runs `corpus` with some `options`, and returns the given `columns` of its training table.
fn train_table(project: &Project, options: &str, columns: &str) -> Vec<Value> {
    project.run(&format!("--until corpus {options}"));
    project.sql(
        &format!("corpus {options}"),
        &format!("SELECT {columns} FROM train"),
    )
}

fn train_pairs(project: &Project, options: &str) -> Vec<Value> {
    train_table(project, options, "id, source, target")
}

/// Returns the file that each training pair came from.
fn train_files(project: &Project, options: &str) -> Vec<Value> {
    column(&train_table(project, options, "file"), "file")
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
    assert_eq!(column(&train_pairs(&project, ""), "source"), lines);

    project.run("--until batch");
    let encoded = project.sql("batch", "SELECT source_ids FROM train");
    assert_eq!(encoded.len(), 6);
    for row in encoded {
        // The ids up to 2 are PAD, BOS and EOS, which no text may produce.
        let ids = row["source_ids"].as_array().unwrap();
        assert!(ids.iter().all(|id| id.as_u64() > Some(2)), "{row}");
    }
}

#[test]
fn every_container_gives_the_plain_files_rows() {
    let source = b"AT&T\nb\n";
    let target = b"x\ny\n";
    let project = Project::with_train(source, target);
    let expected = train_pairs(&project, "");
    assert_eq!(expected[1], json!({"id": 1, "source": "b", "target": "y"}));

    let sgml_without_root =
        "<doc>\n<seg id=\"1\">AT&T</seg>\n<seg id=\"2\">b</seg>\n</doc>\n</srcset>\n";
    let sgml = format!("<srcset setid=\"s\">\n{sgml_without_root}");
    let two_gzip_members = [gzip(b"AT&T\n"), gzip(b"b\n")].concat();
    for variant in [
        gzip(source),
        two_gzip_members,
        "\u{feff}AT&T\r\nb".into(),
        gzip(sgml.as_bytes()),
        sgml.into(),
        sgml_without_root.into(),
        "AT&T\nb\n\n".into(),
    ] {
        project.write("train.en", variant);
        assert_eq!(train_pairs(&project, ""), expected);
    }

    let members = [
        ("other", vec![b'z'; 9000]),
        ("./in/train.de", target.to_vec()),
        ("in/train.en", gzip(source)),
    ];
    project.write("all.tgz", archive(&members));
    let in_archive = "corpus.train.own={archive='all.tgz',files=['in/train.en','in/train.de']}";
    assert_eq!(train_pairs(&project, in_archive), expected);
    project
        .try_run("corpus.train.own={archive='all.tgz',files=['in/train.en','in/trian.de']}")
        .exits(2, &["no file in/trian.de", "did you mean `in/train.de`?"]);
}

#[test]
fn dropped_rows_are_kept_with_their_reason_and_place() {
    let project = Project::with_train(b"a\n \nGr\xffe\nd e f g h i j k l\nm\n", "1\n2\n3\n4\n5\n");
    project.write("test.en", "\n".repeat(6));
    let report = project.run("--until batch batch.max_length=5");
    assert_eq!(report.metric("corpus", "train"), 3.0);
    assert_eq!(report.metric("corpus", "dropped"), 2.0);
    assert_eq!(report.metric("corpus", "test"), 6.0);
    assert_eq!(
        project.sql("corpus", "SELECT file, line, reason FROM dropped"),
        [
            json!({"file": "train.en", "line": 2, "reason": "empty"}),
            json!({"file": "train.en", "line": 3, "reason": "invalid_utf8"})
        ]
    );

    let batch = "batch batch.max_length=5";
    let dropped = project.sql(batch, "SELECT * FROM dropped");
    assert_eq!(dropped, [json!({"id": 1, "reason": "too_long"})]);
    let kept = project.sql(batch, "SELECT id FROM train");
    assert_eq!(kept, [json!({"id": 0}), json!({"id": 2})]);
    assert_eq!(report.metric("batch", "dev"), 6.0);
}

/// Asserts that `corpus` refuses a `source` file with the `phrases`, and leaves the store empty.
#[track_caller]
fn assert_source_is_refused(source: &[u8], phrases: &[&str]) {
    let project = Project::with_train(source, "x\ny\n");
    let report = project.try_run("").exits(2, phrases).report();
    assert_eq!(report.step("corpus")["status"], "failed");
    for folder in ["objects", "records", "tmp"] {
        assert!(list(&project.path("artifacts").join(folder)).is_empty());
    }
}

#[test]
fn bad_files_get_a_clear_error_and_cache_nothing() {
    let lengths = [
        "corpus: train.own",
        "train.en has 3 lines",
        "train.de has 2 lines",
    ];
    assert_source_is_refused(b"a\nb\nc\n", &lengths);
    assert_source_is_refused(b"", &["train.en has 0 lines"]);
    assert_source_is_refused(b"\n\n", &["no training pair is left: 2 empty"]);
    assert_source_is_refused(b"\xff\xfe\0\0a\0\0\0", &["train.en is UTF-32"]);
    let compressed = gzip(&b"line\n".repeat(5000));
    assert_source_is_refused(&compressed[..40], &["train.en", "cut short"]);

    let project = Project::new();
    project.write("test.de", b"1\n2\n\xff\n4\n5\n6\n");
    project.try_run("").exits(2, &["test.de:3", "not UTF-8"]);
}

#[test]
fn a_bare_carriage_return_ends_no_line() {
    let project = Project::with_train("a\rb\nc\n", "x\ny\n");
    assert_eq!(column(&train_pairs(&project, ""), "source"), ["a\rb", "c"]);
}

#[test]
fn a_folder_or_a_pattern_reruns_when_its_files_change_and_only_then() {
    let project = Project::new();
    project.write("data/b.tsv", "c\tC\n");
    project.write("data/deep/a.de", "A\n");
    project.write("data/deep/a.en", "a\n");
    project.write("data/README", "x\ty\n");
    let folder = "corpus.train.own.files=['data/']";
    assert_eq!(
        train_files(&project, folder),
        ["data/b.tsv", "data/deep/a.en"]
    );

    project.write("data/.DS_Store", "hidden");
    assert_eq!(project.run(&format!("--until corpus {folder}")).ran(), NONE);
    project.write("data/c.tsv", "d\tD\n");
    let reasons = project.plan(folder).reasons("corpus");
    assert!(reasons.contains("data/c.tsv"), "{reasons}");

    let matched_by = |list: &str| train_files(&project, &format!("corpus.train.own.files={list}"));
    assert_eq!(matched_by("['data/*.tsv']"), ["data/b.tsv", "data/c.tsv"]);
    assert_eq!(
        matched_by("['data/**/*.de','data/**/*.en']"),
        ["data/deep/a.en"]
    );
    assert_eq!(
        matched_by("['data/deep','data/deep/*']"),
        ["data/deep/a.en"]
    );
    project
        .try_run("corpus.train.own.files=['data/*.tmx']")
        .exits(2, &["data/*.tmx does not exist"]);
}

#[test]
fn an_archive_is_read_whole_or_by_folder_pattern_or_name() {
    let project = Project::new();
    let members = [
        ("in/a.en", "a\n".into()),
        ("in/a.de", "A\n".into()),
        ("b.tsv", "c\tC".into()),
    ];
    project.write("all.tgz", archive(&members));
    let whole = train_files(&project, "corpus.train.own.files=['all.tgz']");
    assert_eq!(whole, ["all.tgz/b.tsv", "all.tgz/in/a.en"]);

    let matched_in = |archive: &str, name: &str| {
        let set = format!("corpus.train.own={{archive='{archive}',files=['{name}']}}");
        train_files(&project, &set)
    };
    assert_eq!(matched_in("all.tgz", "in"), ["in/a.en"]);
    assert_eq!(matched_in("all.tgz", "*.tsv"), ["b.tsv"]);

    // As a pattern, the first name would match the second member.
    let members = [("a[1].tsv", "a\tA".into()), ("a1.tsv", "b\tB".into())];
    project.write("odd.tgz", archive(&members));
    assert_eq!(matched_in("odd.tgz", "a[1].tsv"), ["a[1].tsv"]);
}

#[test]
fn several_test_sets_and_references_are_each_scored() {
    let (project, first) = Project::trained();
    // With the model's own output as a second reference, the score must be perfect.
    let output = std::fs::read_to_string(first.folder("decode").join("translations.txt")).unwrap();
    project.write("second.de", &output);
    let sets = "corpus.test.both.files=['test.en','test.de','second.de']";
    let report = project.run(sets);
    assert_eq!(report.ran(), ["corpus", "decode", "score"]);

    let scores = &report.step("score")["metrics"]["sets"];
    assert_eq!(scores["both"]["chrf"], 100.0);
    assert_eq!(scores["own"]["chrf"], first.metric("score", "chrf"));
    let command = "score --json --metric chrf --ref test.de --ref second.de second.de";
    assert_eq!(project.pipe(command).ok().json()["chrf"]["score"], 100.0);

    let rows = project.sql(
        &format!("decode {sets}"),
        "SELECT more_references FROM translations WHERE id IN (0, 6)",
    );
    assert_eq!(
        column(&rows, "more_references"),
        [json!([output.lines().next()]), json!([])]
    );
}

#[test]
fn a_weight_repeats_a_sets_rows_in_training() {
    let project = Project::new();
    project.write("more.tsv", "one\teins\ntwo\tzwei\n");
    let sets = "corpus.train.more={files=['more.tsv'],weight=3}";
    project.run(&format!("--until train {sets}"));
    let inspect = |subject: &str| {
        let command = expand(&format!("inspect tiny.toml {subject} --json {sets}"));
        project.pipe(&command).ok().json()
    };

    let statistics = &inspect("batch")["statistics"];
    let mut epoch = Vec::new();
    for update in 1..=statistics["updates_per_epoch"].as_u64().unwrap() {
        let rows = inspect(&format!("train --update {update}"));
        epoch.extend_from_slice(rows.as_array().unwrap());
    }
    assert_eq!(epoch.len(), 56);
    assert_eq!(epoch.iter().filter(|row| row["source"] == "two").count(), 3);

    let plain = project.run("--until corpus");
    let defaults =
        "corpus.train.own.weight=1 corpus.clean={empty=true,duplicates=false,max_words=false}";
    let spelt_out = project.run(&format!("--until corpus {defaults}"));
    spelt_out.assert_same_as(&plain);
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
    use crate::harness::Answer;

    /// Returns a small gzip file that unpacks to `start` and then `millions` of the `filler`.
    fn huge_gzip(start: &str, filler: &[u8], millions: usize) -> Vec<u8> {
        let mut bytes = gzip(start.as_bytes());
        bytes.extend(gzip(&filler.repeat(1 << 20)).repeat(millions));
        bytes
    }

    let long_line = [b"a\tb\n".to_vec(), vec![b'x'; 65 << 20]].concat();
    let cases = [
        (huge_gzip("a\tb\n", b"x", 4000), "unpacks to over 200 times"),
        (long_line, "over 64 MB"),
        (huge_gzip("<tmx><tu>", b"<a/>", 1000), "over 8 MB"),
        (huge_gzip("[{\"en\":[", b"1,", 2000), "over 8 MB"),
        (huge_gzip("<tmx>", b"<a>", 1000), "over 64 levels"),
    ];
    let script = "ulimit -d 1000000 && exec \"$0\" run tiny.toml --threads 2 --store store \
                  --set \"corpus.train.own.files=['input']\"";
    let project = Project::new();
    for (bytes, phrase) in cases {
        project.write("input", bytes);
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", script, env!("CARGO_BIN_EXE_pipe")]);
        shell.current_dir(project.path(""));
        Answer::of(&mut shell).exits(2, &["input", phrase]);
    }
}

#[test]
fn prepared_data_has_the_same_bytes_on_any_number_of_threads() {
    let project = Project::new();
    let on_five = project.run_uncached("--until batch --threads 5");
    let on_one = project.run_uncached("--until batch --threads 1");
    on_five.assert_same_as(&on_one);
}

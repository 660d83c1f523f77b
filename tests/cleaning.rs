//! `corpus.clean`, and sets that are held out.

use std::collections::BTreeSet;

use serde_json::json;

use crate::harness::*;

const RULES: &str = "corpus.clean={max_words=30,max_ratio=3,identical=true,duplicates=true,overlap=true,language=true,normalize='nfc'}";

/// With the reason that each is dropped for.
fn pairs() -> Vec<[String; 3]> {
    let french = "Le comité n'a pas encore décidé si les nouvelles règles doivent être appliquées dans tous les États membres.";
    let english = "The committee has not yet decided whether the new rules should apply to all of the member states.";
    [
        ["A café.", "Ein Cafe\u{301}.", ""],
        [" A cafe\u{301}.", "Ein Café.", "duplicate"],
        ["A café.", "Ein Kaffeehaus.", ""],
        ["Nothing", " ", "empty"],
        [&"word ".repeat(31), &"Wort ".repeat(30), "too_long"],
        [&"word ".repeat(30), &"Wort ".repeat(10), ""],
        ["Yes.", &"ja ".repeat(10), "length_ratio"],
        ["Yes.", &"ja ".repeat(9), ""],
        ["Berlin 1989", "Berlin 1989", "identical"],
        ["In dev.", "Anders.", "overlap"],
        ["Other.", "Im Test, später.", "overlap"],
        [english, french, "wrong_language"],
    ]
    .map(|row| row.map(str::to_owned))
    .into()
}

fn project() -> Project {
    let side = |side: usize| {
        pairs()
            .iter()
            .map(|row| format!("{}\n", row[side]))
            .collect::<String>()
    };
    let project = Project::with_train(side(0), side(1));
    for (name, text) in [("dev.en", "In dev.\n"), ("dev.de", "Im Dev.\n")] {
        project.write(name, text);
    }
    project.write("test.en", side(0).replace("Other.", "In test."));
    project.write("test.de", side(1));
    project
}

#[test]
fn each_rule_drops_its_rows_with_their_reason_and_place() {
    let project = project();
    project.write("test.en", "In test.\n");
    project.write("test.de", "Im Test, spa\u{308}ter.\n");
    let report = project.run(&format!("--until corpus {RULES}"));
    let dropped = (1..).zip(pairs()).filter(|(_, row)| !row[2].is_empty());
    let dropped: Vec<_> = dropped
        .map(|(line, row)| json!({"file": "train.en", "line": line, "reason": row[2]}))
        .collect();
    assert_eq!(
        project.sql(
            &format!("corpus {RULES}"),
            "SELECT file, line, reason FROM dropped"
        ),
        dropped
    );
    assert_eq!(
        project.sql(&format!("corpus {RULES}"), "SELECT target FROM train")[0]["target"],
        "Ein Café."
    );
    assert_eq!(report.step("corpus")["metrics"]["reasons"]["overlap"], 2);
    assert!(
        report
            .stderr
            .contains("train.own lost 8 of its 12 rows (67%): 1 duplicate, 1 empty"),
        "{}",
        report.stderr
    );

    let lenient = project.run(&format!(
        "--until corpus {RULES} corpus.clean.max_ratio=false corpus.clean.overlap=false"
    ));
    assert_eq!(lenient.metric("corpus", "train"), 7.0);
    assert_eq!(
        project.run("--until corpus").metric("corpus", "train"),
        11.0
    );
    assert_eq!(
        project
            .run("--until corpus corpus.clean.empty=false")
            .metric("corpus", "train"),
        12.0
    );
    project
        .try_run("corpus.clean.duplicate=true")
        .exits(2, &["did you mean `duplicates`?"]);
    project
        .try_run("corpus.clean.normalize=nfd")
        .exits(2, &["clean.normalize", "nfc"]);
}

#[test]
fn dev_and_test_rows_are_neither_filtered_nor_changed() {
    let (project, options) = (project(), format!("{RULES} corpus.clean.overlap=false"));
    project.run(&format!("--until corpus {options}"));
    let targets: Vec<_> = pairs().into_iter().map(|[_, target, _]| target).collect();
    assert_eq!(
        column(
            &project.sql(&format!("corpus {options}"), "SELECT target FROM test"),
            "target"
        ),
        targets
    );
}

#[test]
fn a_script_without_spaces_is_not_one_long_word() {
    let project = Project::with_train(
        "Create a work pack based on the selection of its operations.\n",
        "作業の選択に基づいて作業パッケージを登録します。\n",
    );
    assert_eq!(
        project
            .run("--until corpus corpus.clean.max_ratio=1.5")
            .metric("corpus", "train"),
        1.0
    );
}

#[test]
fn held_out_rows_leave_training_and_every_row_is_in_one_table() {
    let side = |word: &str, rows| {
        (0..rows)
            .map(|row| format!("{word} {}\n", row % 150))
            .collect::<String>()
    };
    let project = Project::with_train(side("row", 200), side("Zeile", 200));
    let sets = "corpus.dev={own=false,held={hold_out=10}} corpus.test={own=false,held={hold_out=20}} corpus.clean.overlap=true";
    let tables = || {
        project.run(&format!("--until corpus {sets}"));
        ["train", "dev", "test", "dropped"]
            .map(|table| project.sql(&format!("corpus {sets}"), &format!("SELECT * FROM {table}")))
    };
    let [train, dev, test, dropped] = tables();
    let mut lines = column(&[&train[..], &dev, &test, &dropped].concat(), "line");
    lines.sort_by_key(|line| line.as_u64());
    assert_eq!(
        (lines, dev.len(), test.len()),
        ((1..=200).map(Into::into).collect(), 10, 20)
    );
    let sources = |rows: &[serde_json::Value]| {
        rows.iter()
            .map(|row| row["source"].to_string())
            .collect::<BTreeSet<_>>()
    };
    assert_eq!(
        [&train, &dev, &test]
            .map(|rows| sources(rows).len())
            .iter()
            .sum::<usize>(),
        150
    );

    project.write("train.en", side("row", 150));
    project.write("train.de", side("Zeile", 150));
    assert_eq!(tables()[2], test);
    project
        .try_run(&format!("{sets} corpus.dev.held.hold_out=140"))
        .exits(2, &["cannot hold out 160 pairs", "150"]);
}

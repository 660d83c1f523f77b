//! Tests the rules of `corpus.clean`, and sets that are held out of training.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Project, column};

const ALL_RULES: &str = "corpus.clean={max_words=30,max_ratio=3,identical=true,duplicates=true,\
                         overlap=true,language=true,normalize='nfc'}";

/// A training pair, and the reason for which [`ALL_RULES`] drop it.
struct Example {
    source: String,
    target: String,
    reason: Option<&'static str>,
}

fn kept(source: &str, target: &str) -> Example {
    Example {
        source: source.to_owned(),
        target: target.to_owned(),
        reason: None,
    }
}

fn dropped(source: &str, target: &str, reason: &'static str) -> Example {
    Example {
        reason: Some(reason),
        ..kept(source, target)
    }
}

fn examples() -> Vec<Example> {
    let english = "The committee has not yet decided whether the new rules should apply to all of \
                   the member states.";
    let french = "Le comité n'a pas encore décidé si les nouvelles règles doivent être appliquées \
                  dans tous les États membres.";
    vec![
        kept("A café.", "Ein Cafe\u{301}."),
        dropped(" A cafe\u{301}.", "Ein Café.", "duplicate"),
        kept("A café.", "Ein Kaffeehaus."),
        dropped("Nothing", " ", "empty"),
        dropped(&"word ".repeat(31), &"Wort ".repeat(30), "too_long"),
        kept(&"word ".repeat(30), &"Wort ".repeat(10)),
        dropped("Yes.", &"ja ".repeat(10), "length_ratio"),
        kept("Yes.", &"ja ".repeat(9)),
        dropped("Berlin 1989", "Berlin 1989", "identical"),
        dropped("In dev.", "Anders.", "overlap"),
        dropped("Other.", "Im Test, später.", "overlap"),
        dropped(english, french, "wrong_language"),
    ]
}

/// Returns a project that has the examples both as its training set and as its test set.
fn project_with_examples() -> Project {
    let mut sources = String::new();
    let mut targets = String::new();
    for example in examples() {
        sources += &format!("{}\n", example.source);
        targets += &format!("{}\n", example.target);
    }
    let project = Project::with_train(&sources, &targets);
    project.write("dev.en", "In dev.\n");
    project.write("dev.de", "Im Dev.\n");
    project.write("test.en", sources.replace("Other.", "In test."));
    project.write("test.de", targets);
    project
}

/// Runs `corpus` with some `options`, and returns the number of training pairs that it keeps.
fn pairs_kept(project: &Project, options: &str) -> f64 {
    let report = project.run(&format!("--until corpus {options}"));
    report.metric("corpus", "train")
}

#[test]
fn each_rule_drops_its_rows_with_their_reason_and_place() {
    let project = project_with_examples();
    project.write("test.en", "In test.\n");
    project.write("test.de", "Im Test, spa\u{308}ter.\n");
    let report = project.run(&format!("--until corpus {ALL_RULES}"));

    let mut expected = Vec::new();
    for (line, example) in (1..).zip(examples()) {
        if let Some(reason) = example.reason {
            expected.push(json!({"file": "train.en", "line": line, "reason": reason}));
        }
    }
    let corpus = format!("corpus {ALL_RULES}");
    let dropped = project.sql(&corpus, "SELECT file, line, reason FROM dropped");
    assert_eq!(dropped, expected);
    let train = project.sql(&corpus, "SELECT target FROM train");
    assert_eq!(train[0]["target"], "Ein Café.");
    assert_eq!(report.step("corpus")["metrics"]["reasons"]["overlap"], 2);
    let warning = "train.own lost 8 of its 12 rows (67%): 1 duplicate, 1 empty";
    assert!(report.stderr.contains(warning), "{}", report.stderr);

    let lenient = format!("{ALL_RULES} corpus.clean.max_ratio=false corpus.clean.overlap=false");
    assert_eq!(pairs_kept(&project, &lenient), 7.0);
    assert_eq!(pairs_kept(&project, ""), 11.0);
    assert_eq!(pairs_kept(&project, "corpus.clean.empty=false"), 12.0);
}

#[test]
fn a_mistake_in_a_rule_is_refused() {
    let project = project_with_examples();
    project
        .try_run("corpus.clean.duplicate=true")
        .exits(2, &["did you mean `duplicates`?"]);
    project
        .try_run("corpus.clean.normalize=nfd")
        .exits(2, &["clean.normalize", "nfc"]);
}

#[test]
fn dev_and_test_rows_are_normalised_but_never_filtered() {
    let project = project_with_examples();
    let options = format!("{ALL_RULES} corpus.clean.overlap=false");
    project.run(&format!("--until corpus {options}"));
    let test = project.sql(&format!("corpus {options}"), "SELECT target FROM test");
    let targets: Vec<_> = examples()
        .into_iter()
        .map(|example| example.target.replace("e\u{301}", "é"))
        .collect();
    assert_eq!(column(&test, "target"), targets);
}

#[test]
fn a_script_without_spaces_is_not_one_long_word() {
    let project = Project::with_train(
        "Create a work pack based on the selection of its operations.\n",
        "作業の選択に基づいて作業パッケージを登録します。\n",
    );
    assert_eq!(pairs_kept(&project, "corpus.clean.max_ratio=1.5"), 1.0);
}

/// Returns `count` numbered lines, which start to repeat after 150.
fn numbered_lines(word: &str, count: usize) -> String {
    (0..count)
        .map(|row| format!("{word} {}\n", row % 150))
        .collect()
}

fn distinct_sources(rows: &[Value]) -> usize {
    let sources = rows.iter().map(|row| row["source"].to_string());
    sources.collect::<BTreeSet<_>>().len()
}

#[test]
fn held_out_rows_leave_training_and_every_row_is_in_one_table() {
    let project = Project::with_train(numbered_lines("row", 200), numbered_lines("Zeile", 200));
    let sets = "corpus.dev={own=false,held={hold_out=10}} \
                corpus.test={own=false,held={hold_out=20}} corpus.clean.overlap=true";
    let corpus = format!("corpus {sets}");
    let table = |name: &str| project.sql(&corpus, &format!("SELECT * FROM {name}"));

    project.run(&format!("--until corpus {sets}"));
    let [train, dev, test, dropped] = ["train", "dev", "test", "dropped"].map(table);
    assert_eq!(dev.len(), 10);
    assert_eq!(test.len(), 20);
    let mut lines = column(&[&train[..], &dev, &test, &dropped].concat(), "line");
    lines.sort_by_key(Value::as_u64);
    assert_eq!(lines, Vec::from_iter(1..=200));
    let sources = distinct_sources(&train) + distinct_sources(&dev) + distinct_sources(&test);
    assert_eq!(sources, 150);

    // Without the repeated pairs, the same ones are held out.
    project.write("train.en", numbered_lines("row", 150));
    project.write("train.de", numbered_lines("Zeile", 150));
    project.run(&format!("--until corpus {sets}"));
    assert_eq!(table("test"), test);

    project
        .try_run(&format!("{sets} corpus.dev.held.hold_out=140"))
        .exits(2, &["cannot hold out 160 pairs", "150"]);
}

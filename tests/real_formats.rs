//! Reads real files of every format, from `../shared/data`.

use crate::harness::{Answer, Project, Report, shared};

/// The reasons for which a reader, as opposed to a cleaning rule, drops a row.
const FAULTS: [&str; 6] = [
    "invalid_utf8",
    "malformed",
    "missing_side",
    "other_language",
    "not_to_translate",
    "header",
];

/// Returns a project whose pipeline `own` was made by `init`, with `files` as its training set.
fn init(source: &str, target: &str, files: &[&str]) -> Project {
    let project = Project::empty();
    let mut command = project.command(&format!(
        "init own --source {source} --target {target} --train"
    ));
    for file in files {
        command.arg(shared("data").join(file));
    }
    Answer::of(&mut command).ok();
    project
}

fn run_corpus(project: &Project) -> Report {
    project.pipe("run own --until corpus --json").ok().report()
}

/// Asserts how many rows from English to `target` the `files` have, and how many have each fault.
#[track_caller]
fn assert_counts(target: &str, files: &[&str], rows: u64, faults: &[(&str, u64)]) {
    let report = run_corpus(&init("en", target, files));
    let metrics = &report.step("corpus")["metrics"];
    let mut found_rows = 0;
    for table in ["train", "dev", "test", "dropped"] {
        found_rows += metrics[table].as_u64().unwrap();
    }
    assert_eq!(found_rows, rows, "{files:?}");

    let mut found_faults = Vec::new();
    for fault in FAULTS {
        if let Some(count) = metrics["reasons"][fault].as_u64() {
            found_faults.push((fault, count));
        }
    }
    assert_eq!(found_faults, faults, "{files:?}");
}

#[test]
#[ignore = "needs ../shared"]
fn real_data_gives_its_published_counts() {
    assert_counts("fr", &["formats/all.en-fr.tmx"], 3071, &[]);
    assert_counts("fr", &["formats/en-fr.txt.zip"], 98, &[]);
    assert_counts("ja", &["formats/191.xlf"], 40, &[("not_to_translate", 27)]);
    assert_counts("ro", &["formats/sample.json"], 10, &[]);
    let wmt_xml = ["formats/sample-src-ref.xml"];
    assert_counts("ha", &wmt_xml, 1005, &[("missing_side", 5)]);
    assert_counts("de", &["tatoeba/deu-eng.zip"], 169_197, &[]);
    assert_counts("de", &["newstest/newstest2009.*"], 2525, &[]);
    assert_counts("de", &["newstest/newstest2013.*"], 3000, &[]);
    let two_sides = ["newstest/newstest2013.en", "newstest/newstest2013.fr"];
    assert_counts("fr", &two_sides, 3000, &[]);
    assert_counts("fr", &["news-commentary-5k"], 5000, &[]);

    let parquet = ["formats/multi30k-2016.parquet"];
    for target in ["de", "fr", "cs"] {
        assert_counts(target, &parquet, 3000, &[("other_language", 2000)]);
    }
    for target in ["de", "fr"] {
        for [english_role, other_role] in [["src", "ref"], ["ref", "src"]] {
            let english = format!("newstest/newstest2014-{target}en-{english_role}.en.sgm");
            let other = format!("newstest/newstest2014-{target}en-{other_role}.{target}.sgm");
            assert_counts(target, &[&english, &other], 3003, &[]);
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn real_data_without_a_header_is_read_in_either_direction() {
    for [source, target, third_source] in [["en", "de", "Run!"], ["de", "en", "Lauf!"]] {
        let project = init(source, target, &["tatoeba/deu-eng.zip"]);
        run_corpus(&project);
        let mut inspect = project.command("inspect own corpus --json --sql");
        inspect.arg("SELECT source FROM train WHERE line = 3");
        let rows = Answer::of(&mut inspect).ok().json();
        assert_eq!(rows[0]["source"], third_source);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn real_data_of_europarl_has_under_a_tenth_padding() {
    let project = init("en", "de", &["europarl-20k"]);
    project.pipe("run own --until batch").ok();
    let summary = project.pipe("inspect own batch --json").ok().json();
    let share = summary["statistics"]["padding_share"].as_f64().unwrap();
    assert!((0.01..0.1).contains(&share), "{share}");
}

//! The `shortlist` stage, and the commands that use its result.

use std::fs;

use serde_json::Value;

use crate::harness::{Project, Report, copy_folder};

/// These lists leave most tokens out.
const SETTINGS: &str = "[shortlist]\nfrequent = 5\nper_token = 2\n\n[decode]";

fn with_shortlist() -> Project {
    let project = Project::new();
    project.edit("tiny.toml", "updates = 20", "updates = 100");
    project.edit("tiny.toml", "[decode]", SETTINGS);
    project
}

fn decoded(report: &Report) -> String {
    fs::read_to_string(report.folder("decode").join("translations.txt")).unwrap()
}

#[track_caller]
fn translate(project: &Project, flags: &str, input: &str) -> String {
    let line = format!("translate --model model --max-length 12 {flags}");
    project.pipe_with_stdin(&line, input).ok().stdout
}

#[test]
fn decode_reads_a_shortlist_if_there_is_one_and_else_keeps_its_key() {
    let project = Project::new();
    project.edit("tiny.toml", "updates = 20", "updates = 100");
    let without = project.run("");

    project.edit("tiny.toml", "[decode]", SETTINGS);
    let with = project.run("");
    assert_eq!(with.ran(), ["shortlist", "decode", "score"]);
    assert_ne!(decoded(&with), decoded(&without));

    let switched_off = project.run("decode.shortlist=false");
    assert!(switched_off.ran().is_empty());
    assert_eq!(decoded(&switched_off), decoded(&without));

    // A list of all tokens changes no choice of a token. It can change a beam's ranking, since
    // banned tokens such as PAD no longer take a share of the probability.
    let complete = project.run("decode.beam=1 shortlist.frequent=1000");
    let greedy = project.run("decode.beam=1 decode.shortlist=false");
    assert_eq!(decoded(&complete), decoded(&greedy));
}

#[test]
fn it_finds_the_translations_of_words() {
    let source = "red dog\nred cat\nblue dog\nblue cat\n".repeat(5);
    let target = "Hund rot\nKatze rot\nHund blau\nKatze blau\n".repeat(5);
    let project = Project::with_train(source, target);
    project.edit("tiny.toml", "[decode]", SETTINGS);
    project.run("--until shortlist");

    let query = "SELECT source_token, target_token FROM translations WHERE probability > 0.9";
    let mut found = Vec::new();
    for row in project.sql("shortlist", query) {
        let word = |column: &str| {
            let token = row[column].as_str().unwrap();
            token.replace(|letter: char| !letter.is_ascii_alphabetic(), "")
        };
        found.push(format!("{} {}", word("source_token"), word("target_token")));
    }
    found.sort();
    assert_eq!(found, ["blue blau", "cat Katze", "dog Hund", "red rot"]);
}

#[test]
fn a_translation_depends_on_no_other_line_and_is_the_same_on_every_engine() {
    let mut project = with_shortlist();
    project.run("");
    project.pipe("export tiny.toml model").ok();
    assert!(project.read("model/README.md").contains("--shortlist"));
    let text = project.read("test.en");

    let together = translate(&project, "--shortlist", &text);
    assert_ne!(together, translate(&project, "", &text));
    let alone = |line| translate(&project, "--shortlist", line);
    assert_eq!(text.lines().map(alone).collect::<String>(), together);
    for flags in ["--engine portable", "--model model"] {
        let flags = format!("--shortlist {flags}");
        assert_eq!(translate(&project, &flags, &text), together, "{flags}");
    }
    project.variables = Project::with_gpu().variables;
    assert_eq!(
        translate(&project, "--shortlist --device cuda", &text),
        together
    );
}

#[test]
fn the_table_of_translations_has_the_log_probabilities_of_the_whole_vocabulary() {
    let project = with_shortlist();
    let report = project.run("");
    copy_folder(&report.folder("average"), &project.path("model"));
    project.write("decoded.de", decoded(&report));

    let rescored = project
        .pipe("rescore --model model test.en decoded.de")
        .ok()
        .stdout;
    let rows = project.sql("decode", "SELECT log_prob FROM translations ORDER BY id");
    assert_eq!(rescored.lines().count(), rows.len());
    for (line, row) in rescored.lines().zip(rows) {
        let difference = line.parse::<f64>().unwrap() - row["log_prob"].as_f64().unwrap();
        assert!(difference.abs() < 1e-3, "{line}: {row}");
    }
}

#[test]
fn a_missing_foreign_or_damaged_shortlist_is_refused() {
    let project = with_shortlist();
    let report = project.run("");
    copy_folder(&report.folder("average"), &project.path("model"));
    let refused = |flag: &str, words: &[&str]| {
        let line = format!("translate --model model {flag}");
        project.pipe_with_stdin(&line, "a\n").exits(2, words);
    };
    refused("--shortlist", &["has no shortlist.json", "pipe export"]);

    let other = project.run("bpe.vocab_size=300 --until shortlist");
    let path = other.folder("shortlist").join("shortlist.json");
    refused(
        &format!("--shortlist={}", path.display()),
        &["another tokenizer"],
    );

    let text = fs::read_to_string(report.folder("shortlist").join("shortlist.json")).unwrap();
    project.write("cut.json", &text[..text.len() / 2]);
    refused("--shortlist=cut.json", &["cut.json", "damaged"]);

    let mut document: Value = serde_json::from_str(&text).unwrap();
    document["frequent"][0] = 1_000_000.into();
    project.write("wild.json", document.to_string());
    refused("--shortlist=wild.json", &["do not fit"]);
}

#[test]
fn a_shortlist_of_the_other_direction_gets_a_warning() {
    let project = with_shortlist();
    assert!(!project.run("").stderr.contains("another direction"));
    project.write("test.en", project.read("test.de"));
    assert!(project.run("").stderr.contains("another direction"));
}

#[test]
fn an_imported_decode_step_does_not_take_the_importers_shortlist() {
    let project = Project::new();
    project.run("");
    let importer = "[pipeline]\nextends = \"tiny.toml\"\n\n[shortlist]\n\n\
                    [plain]\npipeline = \"tiny.toml\"\nstep = \"decode\"\n";
    project.write("importer.toml", importer);
    let report = project.pipe("run importer.toml --json").ok().report();
    assert!(report.ran().contains(&"decode"));
    assert!(!report.ran().contains(&"plain"));
}

//! Tests how `pipe inspect` traces an update or a row back to the user's files, and the statistics
//! that it shows for `batch` and `bpe` steps.

use serde_json::Value;

use crate::harness::{Project, column, expand};

fn inspect(project: &Project, options: &str) -> Value {
    let command = expand(&format!("inspect tiny.toml {options} --json"));
    project.pipe(&command).ok().json()
}

/// Checks that a row's source is the text at the file and line that the row names.
#[track_caller]
fn assert_stands_in_its_file(project: &Project, row: &Value) {
    let text = project.read(row["file"].as_str().unwrap());
    let line = row["line"].as_u64().unwrap() as usize;
    assert_eq!(row["source"], text.lines().nth(line - 1).unwrap());
}

/// Returns the length, with EOS, of the target that has `id` among the `encoded` rows.
fn target_tokens(encoded: &[Value], id: &Value) -> usize {
    let row = encoded.iter().find(|row| row["id"] == *id).unwrap();
    row["target_ids"].as_array().unwrap().len() + 1
}

#[test]
fn an_update_lists_the_rows_that_it_trained_on() {
    let project = Project::new();
    // Dropped rows make a row's line, its id and its index among the batches all differ.
    let too_long = "long ".repeat(300);
    let sources = format!("\n{too_long}\n{}", project.read("train.en"));
    let targets = format!("a\nb\n{}", project.read("train.de"));
    project.write("train.en", sources);
    project.write("train.de", targets);
    project.run("--until batch");
    let encoded = project.sql("batch", "SELECT id, target_ids FROM train");

    for update in 1..=8 {
        let options = format!("train.seed=5 train.updates={update}");
        // This run resumes from the one before, so it makes just this update.
        let report = project.run(&format!("--until train {options}"));
        let rows = inspect(&project, &format!("train --update {update} {options}"));
        let mut tokens = 0;
        for row in rows.as_array().unwrap() {
            assert_stands_in_its_file(&project, row);
            tokens += target_tokens(&encoded, &row["id"]);
        }
        assert_eq!(tokens, report.metric("train", "target_tokens") as usize);
    }

    project
        .pipe("inspect tiny.toml train --update 21")
        .exits(2, &["updates 1 to 20"]);
    project
        .pipe("inspect tiny.toml batch --update 1")
        .exits(2, &["batch has no updates"]);
    let dropped = &inspect(&project, "batch --table dropped --row 0")[0];
    assert_eq!(dropped["reason"], "too_long");
    assert_eq!(dropped["line"], 2);
}

#[test]
fn a_row_of_any_table_leads_to_its_file_and_line() {
    let (project, _) = Project::trained();
    let tables = [
        ("corpus", "train.en"),
        ("corpus --table test", "test.en"),
        ("batch", "train.en"),
        ("batch --table dev", "dev.en"),
        ("decode", "test.en"),
        ("score", "test.en"),
    ];
    for (table, file) in tables {
        let row = &inspect(&project, &format!("{table} --row 4"))[0];
        assert_eq!(row["file"], file, "{table}");
        assert_eq!(row["line"], 5, "{table}");
        assert_stands_in_its_file(&project, row);
    }
    assert_eq!(
        inspect(&project, "train --row 3"),
        inspect(&project, "train --update 3")
    );
    project
        .pipe("inspect tiny.toml decode --row 6")
        .exits(2, &["no row with id 6"]);
    project
        .pipe("inspect tiny.toml batch --table deb --row 1")
        .exits(2, &["did you mean `dev`?"]);
}

#[test]
fn all_rows_that_share_an_id_lead_to_its_file_and_line() {
    let project = Project::new();
    let options = "attention.ids=[4]";
    project.run(options);
    let rows = inspect(&project, &format!("attention --row 4 {options}"));
    let rows = rows.as_array().unwrap();
    assert!(rows.len() > 1);
    for row in rows {
        assert_stands_in_its_file(&project, row);
    }
}

#[test]
fn batch_shows_lengths_and_padding_and_bpe_shows_subwords_a_word() {
    let project = Project::with_train("a\na a a\n", "a a\na a\n");
    project.run("--until batch");
    // With EOS, sources of 2 and 4 and targets of 3 fill 12 of 14 cells.
    let batch = &inspect(&project, "batch")["statistics"];
    assert!((batch["padding_share"].as_f64().unwrap() - 2.0 / 14.0).abs() < 1e-9);
    let bins = batch["lengths"].as_array().unwrap();
    assert_eq!(column(bins, "sources"), [0, 1, 0, 1]);
    assert_eq!(column(bins, "targets"), [0, 0, 2, 0]);
    let shown = project.pipe("inspect tiny.toml batch").ok().stdout;
    assert!(shown.contains("14.3% padding"));

    project.write("train.de", "a, a,\na, a,\n");
    project.run("--until bpe");
    let bpe = &inspect(&project, "bpe")["statistics"];
    let sides = bpe["sides"].as_array().unwrap();
    assert_eq!(column(sides, "language"), ["en", "de"]);
    assert_eq!(column(sides, "subwords_per_word"), [1.0, 2.0]);
}

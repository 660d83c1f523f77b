//! `inspect` from an update or a row back to the user's files, and what it works out for `batch`
//! and `bpe`.

use serde_json::{Value, json};

use crate::harness::*;

fn inspect(project: &Project, options: &str) -> Value {
    project
        .pipe(&expand(&format!("inspect tiny.toml {options} --json")))
        .ok()
        .json()
}

fn assert_stands_in_its_file(project: &Project, row: &Value) {
    let file = project.read(row["file"].as_str().unwrap());
    assert_eq!(
        row["source"],
        file.lines()
            .nth(row["line"].as_u64().unwrap() as usize - 1)
            .unwrap()
    );
}

#[test]
fn an_update_lists_the_rows_that_it_trained_on() {
    let project = Project::new();
    // Dropped rows make a row's line, its id and its place among the batches all differ.
    project.write(
        "train.en",
        format!("\n{}\n{}", "long ".repeat(300), project.read("train.en")),
    );
    project.write("train.de", format!("a\nb\n{}", project.read("train.de")));
    project.run("--until batch");
    let encoded = project.sql("batch", "SELECT id, target_ids FROM train");
    for update in 1..=8 {
        let options = format!("train.seed=5 train.updates={update}");
        let trained = project
            .run(&format!("--until train {options}"))
            .metric("train", "target_tokens");
        let rows = inspect(&project, &format!("train --update {update} {options}"));
        let tokens = |row: &Value| {
            assert_stands_in_its_file(&project, row);
            encoded.iter().find(|own| own["id"] == row["id"]).unwrap()["target_ids"]
                .as_array()
                .unwrap()
                .len()
                + 1
        };
        assert_eq!(
            rows.as_array().unwrap().iter().map(tokens).sum::<usize>(),
            trained as usize
        );
    }
    project
        .pipe("inspect tiny.toml train --update 21")
        .exits(2, &["updates 1 to 20"]);
    project
        .pipe("inspect tiny.toml batch --update 1")
        .exits(2, &["batch has no updates"]);
    let dropped = &inspect(&project, "batch --table dropped --row 0")[0];
    assert_eq!(
        [&dropped["reason"], &dropped["line"]],
        [&json!("too_long"), &json!(2)]
    );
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
        assert_eq!(
            [&row["file"], &row["line"]],
            [&json!(file), &json!(5)],
            "{table}"
        );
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
fn batch_shows_lengths_and_padding_and_bpe_shows_subwords_a_word() {
    let project = Project::with_train("a\na a a\n", "a a\na a\n");
    project.run("--until batch");
    // With EOS, sources of 2 and 4 and targets of 3 fill 12 of 14 cells.
    let batch = &inspect(&project, "batch")["statistics"];
    assert!((batch["padding_share"].as_f64().unwrap() - 2.0 / 14.0).abs() < 1e-9);
    let bins = batch["lengths"].as_array().unwrap();
    assert_eq!(
        [column(bins, "sources"), column(bins, "targets")],
        [[0, 1, 0, 1], [0, 0, 2, 0]]
    );
    assert!(
        project
            .pipe("inspect tiny.toml batch")
            .ok()
            .stdout
            .contains("14.3% padding")
    );

    project.write("train.de", "a, a,\na, a,\n");
    project.run("--until bpe");
    let sides = inspect(&project, "bpe")["statistics"]["sides"]
        .as_array()
        .unwrap()
        .clone();
    assert_eq!(column(&sides, "language"), ["en", "de"]);
    assert_eq!(column(&sides, "subwords_per_word"), [1.0, 2.0]);
}

//! Tests how `pipe inspect` shows and queries tables, including hostile text and damaged files.

use std::fs;

use pipe_hash::Random;
use serde_json::json;

use crate::harness::{ALL, Answer, Project, flip_a_bit};

/// Runs `pipe inspect` with `arguments` and a query.
fn query(project: &Project, arguments: &str, sql: &str) -> Answer {
    let mut command = project.command(&format!("inspect {arguments} --sql"));
    Answer::of(command.arg(sql))
}

#[test]
fn every_step_can_be_inspected() {
    let (project, _) = Project::trained();
    let expected_for_each_step = [
        "train: 50 rows",
        "tokenizer.json",
        "source_ids",
        "dev_perplexity",
        "model.safetensors",
        "hypothesis",
        "chrf",
    ];
    for (step, expected) in ALL.iter().zip(expected_for_each_step) {
        let command = format!("inspect tiny.toml {step}");
        let shown = project.pipe(&command).ok().stdout;
        assert!(shown.contains(expected), "{shown}");
    }

    let training = project.pipe("inspect tiny.toml train --format json");
    assert_eq!(
        training.ok().json()["tables"]["metrics"]["columns"][0],
        json!({"column": "update", "type": "i64", "nulls": 0, "min": 1, "mean": 10.5, "max": 20})
    );

    let join = "SELECT COUNT(*) AS n FROM dev JOIN test USING (id)";
    assert_eq!(project.sql("corpus", join), [json!({"n": 6})]);
    for sql in ["SELECT * FROM absent", "SELECT absent FROM train", "SELEC"] {
        query(&project, "tiny.toml corpus", sql).exits(2, &["the tables are `dev`"]);
    }
}

#[test]
fn text_stays_text_on_a_terminal_and_in_a_spreadsheet() {
    let project = Project::with_train("=1+1\n\x1b[31mred\nsay \"a, b\"\n", "1\n2\n3\n");
    let corpus = project.run("--until corpus").folder("corpus");
    // The brackets must not be taken for a pattern.
    fs::copy(corpus.join("train.parquet"), project.path("my[1].parquet")).unwrap();
    let sql = "SELECT id - 1 AS n, source FROM \"my[1]\"";

    let csv = query(&project, "my[1].parquet --format csv", sql).ok();
    assert_eq!(
        csv.stdout,
        "n,source\n-1,'=1+1\n0,\x1b[31mred\n1,\"say \"\"a, b\"\"\"\n"
    );
    let table = query(&project, "my[1].parquet --format table", sql).ok();
    assert_eq!(
        table.stdout,
        " n  source\n-1  =1+1\n 0  \\u{1b}[31mred\n 1  say \"a, b\"\n"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn no_control_character_of_a_corpus_reaches_a_terminal() {
    let project = Project::with_train("\x1b]0;title\x07 a\n\u{9b}31m b\n\x1b[2J\n", "1\n2\n\n");
    let pipe = env!("CARGO_BIN_EXE_pipe");
    let commands = [
        "init own --source en --target de --train train.en train.de --dev dev.en dev.de --test test.en test.de",
        "run tiny.toml --until batch >/dev/null 2>&1; true",
        "inspect tiny.toml corpus",
        "inspect tiny.toml corpus --format csv",
        "inspect tiny.toml corpus --json",
        "inspect tiny.toml train --update 1",
    ];
    let shell_line = commands
        .map(|command| format!("'{pipe}' {command}"))
        .join(" && ");
    // `script` runs the commands with a terminal as their output.
    let mut terminal = project.program("script");
    terminal.args(["-qec", &shell_line, "/dev/null"]);
    terminal.env("NO_COLOR", "1");
    let shown = Answer::of(&mut terminal).ok().stdout;
    assert_eq!(shown.matches("title").count(), 5, "{shown}");
    assert!(!shown.contains(['\x1b', '\x07', '\u{9b}']), "{shown:?}");
}

#[test]
fn a_damaged_table_is_named_and_never_crashes() {
    let project = Project::new();
    let batches = project.run("--until batch").folder("batch");
    let stored = batches.join("dev.parquet");
    let intact = fs::read(&stored).unwrap();

    for length in [0, 4, intact.len() / 2, intact.len() - 1] {
        project.write("cut.parquet", &intact[..length]);
        project
            .pipe("inspect cut.parquet")
            .exits(2, &["cut.parquet is damaged", "hint:"]);
    }

    // As a variable-length integer this is 2^31 - 1, which is an absurd length or offset.
    let huge_number = [0xff, 0xff, 0xff, 0xff, 0x07];
    let mut random = Random::keyed(&[1]);
    for _ in 0..60 {
        let offset = random.below(intact.len() - huge_number.len());
        let mut bytes = intact.clone();
        bytes[offset..offset + huge_number.len()].copy_from_slice(&huge_number);
        project.write("hit.parquet", bytes);
        let answer = project.pipe("inspect hit.parquet");
        let is_read = answer.code == Some(0);
        let is_refused_by_name = answer.code == Some(2) && answer.stderr.contains("hit.parquet");
        assert!(is_read || is_refused_by_name, "{offset}: {answer:?}");
    }

    flip_a_bit(&stored);
    project
        .pipe("inspect tiny.toml batch")
        .exits(2, &["dev.parquet is damaged", "pipe verify"]);
}

#[test]
fn a_query_on_which_polars_panics_is_an_ordinary_error() {
    let project = Project::new();
    project.run("--until corpus");
    let sql = "SELECT CAST(2147483647 AS DATE)";
    let answer = query(&project, "tiny.toml corpus", sql);
    answer.exits(2, &["the query failed: out-of-range date"]);
}

#[test]
fn a_query_without_a_step_joins_the_tables_of_the_whole_pipeline() {
    let (project, _) = Project::trained();
    let worst = "SELECT id, bleu, source FROM score_sentences JOIN decode_translations USING (id) \
                 ORDER BY bleu, id";
    let rows = project.sql("", worst);
    let sources = project.read("test.en");
    assert_eq!(rows.len(), 6);
    for row in &rows {
        let id = row["id"].as_u64().unwrap() as usize;
        assert_eq!(row["source"], sources.lines().nth(id).unwrap());
    }
    let files = project.sql(
        "",
        "SELECT DISTINCT file FROM batch_train JOIN corpus_train USING (id)",
    );
    assert_eq!(files[0]["file"], "train.en");

    assert!(
        project
            .pipe("inspect tiny.toml")
            .ok()
            .stdout
            .contains("train_metrics")
    );
    let unknown = project
        .command("inspect tiny.toml --sql")
        .arg("SELECT * FROM train")
        .output();
    assert!(String::from_utf8_lossy(&unknown.unwrap().stderr).contains("`corpus_train`"));
    project.pipe("inspect demo").exits(2, &["has no tables"]);
}

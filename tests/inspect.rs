use std::fs;

use pipe_hash::Random;
use serde_json::json;

use crate::harness::*;

#[test]
fn every_step_can_be_inspected() {
    let (project, _) = Project::trained();
    let expected = [
        "train: 50 rows",
        "tokenizer.json",
        "source_ids",
        "dev_perplexity",
        "model.safetensors",
        "hypothesis",
        "chrf",
    ];
    for (step, words) in ALL.iter().zip(expected) {
        let shown = project
            .pipe(&format!("inspect tiny.toml {step}"))
            .ok()
            .stdout;
        assert!(shown.contains(words), "{shown}");
    }
    let metrics = &project
        .pipe("inspect tiny.toml train --format json")
        .ok()
        .json()["tables"]["metrics"];
    assert_eq!(
        metrics["columns"][0],
        json!({"column": "update", "type": "i64", "nulls": 0, "min": 1, "mean": 10.5, "max": 20})
    );
    assert_eq!(
        project.sql(
            "corpus",
            "SELECT COUNT(*) AS n FROM dev JOIN test USING (id)"
        ),
        [json!({"n": 6})]
    );
    for query in ["SELECT * FROM absent", "SELECT absent FROM train", "SELEC"] {
        Answer::of(project.command("inspect tiny.toml corpus --sql").arg(query))
            .exits(2, &["the tables are `dev`"]);
    }
}

#[test]
fn text_stays_text_on_a_terminal_and_in_a_spreadsheet() {
    let project = Project::new();
    project.write("train.en", "=1+1\n\x1b[31mred\nsay \"a, b\"\n");
    project.write("train.de", "1\n2\n3\n");
    fs::copy(
        project
            .run("--until corpus")
            .folder("corpus")
            .join("train.parquet"),
        project.path("my[1].parquet"),
    )
    .unwrap();
    let query = |format| {
        let sql = "SELECT id - 1 AS n, source FROM \"my[1]\"";
        Answer::of(
            project
                .command(&format!("inspect my[1].parquet --format {format} --sql"))
                .arg(sql),
        )
        .ok()
        .stdout
    };
    assert_eq!(
        query("csv"),
        "n,source\n-1,'=1+1\n0,\x1b[31mred\n1,\"say \"\"a, b\"\"\"\n"
    );
    assert_eq!(
        query("table"),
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
    let line = commands
        .map(|command| format!("'{pipe}' {command}"))
        .join(" && ");
    let mut terminal = std::process::Command::new("script");
    terminal
        .args(["-qec", &line, "/dev/null"])
        .current_dir(project.path(""))
        .env("NO_COLOR", "1")
        .env_remove("PIPE_STORE");
    let shown = Answer::of(terminal.stdin(std::process::Stdio::null()))
        .ok()
        .stdout;
    assert_eq!(shown.matches("title").count(), 5, "{shown}");
    assert!(!shown.contains(['\x1b', '\x07', '\u{9b}']), "{shown:?}");
}

#[test]
fn a_damaged_table_is_named_and_never_crashes() {
    let (project, mut random) = (Project::new(), Random::keyed(&[1]));
    let stored = project
        .run("--until batch")
        .folder("batch")
        .join("dev.parquet");
    let whole = fs::read(&stored).unwrap();
    for length in [0, 4, whole.len() / 2, whole.len() - 1] {
        project.write("cut.parquet", &whole[..length]);
        project
            .pipe("inspect cut.parquet")
            .exits(2, &["cut.parquet is damaged", "hint:"]);
    }
    for _ in 0..60 {
        let (mut bytes, at) = (whole.clone(), random.below(whole.len() - 5));
        bytes[at..at + 5].copy_from_slice(&[0xff, 0xff, 0xff, 0xff, 0x07]);
        project.write("hit.parquet", bytes);
        let answer = project.pipe("inspect hit.parquet");
        assert!(
            answer.code == Some(0)
                || answer.code == Some(2) && answer.stderr.contains("hit.parquet"),
            "{at}: {answer:?}"
        );
    }
    flip_a_bit(&stored);
    project
        .pipe("inspect tiny.toml batch")
        .exits(2, &["dev.parquet is damaged", "pipe verify"]);
}

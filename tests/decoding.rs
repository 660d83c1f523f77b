//! `translate`, `rescore` and `score`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::Value;

use crate::harness::*;

/// A project with a trained model in `model`.
fn with_model() -> (Project, Report) {
    let (project, report) = Project::trained();
    copy_folder(&report.folder("average"), &project.path("model"));
    (project, report)
}

const TRANSLATE: &str = "translate --model model --max-length 6";

#[test]
fn there_is_one_line_for_each_line() {
    let (project, _) = with_model();
    let plain = project.feed(TRANSLATE, "a\n\n \nb\n").ok().stdout;
    assert_eq!(
        plain.split('\n').map(str::is_empty).collect::<Vec<_>>(),
        [false, true, true, false, true]
    );
    assert_eq!(
        project
            .feed(TRANSLATE, "\u{feff}a\r\n\r\n \r\nb")
            .ok()
            .stdout,
        plain
    );
    assert_eq!(project.feed(TRANSLATE, "").ok().stdout, "");
    let long = project
        .feed(TRANSLATE, format!("a\n{}\nb\n", "x ".repeat(2500)))
        .exits(0, &["line 2", "1,024"]);
    assert_eq!(
        (long.stdout.lines().count(), long.stderr.lines().count()),
        (3, 1)
    );
    assert_eq!(
        project
            .feed(TRANSLATE, b"a\n\xff\xfd\n")
            .exits(0, &["line 2", "not UTF-8"])
            .stdout
            .lines()
            .count(),
        2
    );
    assert!(
        project
            .feed(
                &format!("{TRANSLATE} --threads 1"),
                "a\n\n \nb\n".repeat(700)
            )
            .ok()
            .stdout
            == plain.repeat(700)
    );
}

#[test]
fn a_model_that_emits_newline_bytes_adds_no_line() {
    let (project, _) = with_model();
    // The last norm's bias and the row of the byte 0x0A are made to point the same way, and far.
    damage(&project.path("model/model.safetensors"), |bytes| {
        let start = 8 + u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
        let header: Value = serde_json::from_slice(&bytes[8..start]).unwrap();
        for (tensor, row) in [
            ("shared.weight", 3 + 0x0a),
            ("decoder.layers.0.final_layer_norm.bias", 0),
        ] {
            let at =
                start + header[tensor]["data_offsets"][0].as_u64().unwrap() as usize + row * 64;
            bytes[at..at + 64].copy_from_slice(&10f32.to_le_bytes().repeat(16));
        }
    });
    assert_eq!(
        project
            .feed(&format!("{TRANSLATE} --beam 1"), "a\nb\n")
            .ok()
            .stdout,
        "     \n     \n"
    );
}

#[test]
fn a_line_is_answered_before_the_next_is_typed() {
    let (project, _) = with_model();
    let mut child = project
        .command(TRANSLATE)
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut keyboard, mut screen) = (
        child.stdin.take().unwrap(),
        BufReader::new(child.stdout.take().unwrap()).lines(),
    );
    for line in ["The man.\n", "The woman.\n"] {
        keyboard.write_all(line.as_bytes()).unwrap();
        assert_eq!(
            screen.next().unwrap().unwrap() + "\n",
            project.feed(TRANSLATE, line).stdout
        );
    }
    drop(keyboard);
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_decode_step_agrees_with_translate_rescore_and_score() {
    let (project, _) = with_model();
    let report = project.run("decode.max_length=6");
    fs::copy(
        report.folder("decode").join("translations.txt"),
        project.path("found.de"),
    )
    .unwrap();
    for engine in ["fused", "portable"] {
        assert_eq!(
            project
                .feed(
                    &format!("{TRANSLATE} --engine {engine}"),
                    project.read("test.en")
                )
                .ok()
                .stdout,
            project.read("found.de")
        );
    }
    let rescored = project
        .pipe("rescore --model model test.en found.de")
        .ok()
        .stdout;
    let stored = project.sql(
        "decode decode.max_length=6",
        "SELECT log_prob FROM translations",
    );
    assert_eq!(stored.len(), rescored.lines().count());
    for (line, row) in rescored.lines().zip(stored) {
        assert!((line.parse::<f64>().unwrap() - row["log_prob"].as_f64().unwrap()).abs() < 1e-3);
    }
    let scores: Value =
        serde_json::from_slice(&fs::read(report.folder("score").join("scores.json")).unwrap())
            .unwrap();
    assert_eq!(
        project
            .pipe("score --ref test.de found.de --metric bleu --metric chrf --json")
            .ok()
            .json(),
        scores
    );
}

#[test]
fn score_follows_its_settings_and_checks_its_counts() {
    let project = Project::empty();
    project.write("reference", "Der Hund, die Katze und die Maus.\n");
    let bleu = |options: &str, text: &str| {
        project
            .feed(&format!("score --ref reference --json {options}"), text)
            .ok()
            .json()["bleu"]["score"]
            .as_f64()
            .unwrap()
    };
    // 8 of 9 words, 7 of 8 pairs, 6 of 7 triples and 5 of 6 quadruples match.
    assert!(
        (bleu("", "der Hund , die Katze und die Maus .") - 100.0 * (5f64 / 9.0).powf(0.25)).abs()
            < 1e-9
    );
    assert!(bleu("--lowercase", "der Hund , die Katze und die Maus .") > 99.999);
    assert!(bleu("--tokenize none", "Der Hund , die Katze und die Maus .") < 50.0);
    project.write("long", "a\n".repeat(3003));
    project
        .feed("score --ref long", "a\n".repeat(2737))
        .exits(2, &["long", "2737", "3003"]);
    project
        .feed("score --ref reference", "a\nb\n")
        .exits(2, &["2 hypotheses against 1 references"]);
    project
        .feed("score --ref reference --tokenize zh", "a\n")
        .exits(2, &["13a"]);
    project
        .pipe("score --ref absent")
        .exits(2, &["absent does not exist"]);
    project
        .pipe("rescore --model model reference long")
        .exits(2, &["reference has 1 line", "long has 3"]);
}

#[test]
fn a_tokenizer_of_the_same_size_in_another_order_is_refused() {
    let (project, _) = with_model();
    let mut tokenizer: Value = serde_json::from_str(&project.read("model/tokenizer.json")).unwrap();
    project.write("model/tokenizer.json", tokenizer.to_string());
    project.feed(TRANSLATE, "a\n").ok();
    let vocabulary = &mut tokenizer["model"]["vocab"];
    (vocabulary["a"], vocabulary["e"]) = (vocabulary["e"].clone(), vocabulary["a"].clone());
    project.write("model/tokenizer.json", tokenizer.to_string());
    project.feed(TRANSLATE, "a\n").exits(
        2,
        &[
            "tokenizer.json is not the tokenizer of these weights",
            "digest",
        ],
    );
}

#[test]
fn a_damaged_model_folder_is_named_with_a_remedy() {
    let (project, report) = with_model();
    let refused = |words: &[&str]| {
        project
            .feed(TRANSLATE, "a\n")
            .exits(2, &[words, &["hint:"]].concat());
        copy_folder(&report.folder("average"), &project.path("model"));
    };
    for file in ["model.safetensors", "config.json", "tokenizer.json"] {
        damage(&project.path("model").join(file), |bytes| {
            bytes.truncate(bytes.len() / 2)
        });
        refused(&[file]);
        fs::remove_file(project.path("model").join(file)).unwrap();
        refused(&[file]);
    }
    for (from, to, says) in [
        ("\"d_model\": 16", "\"d_model\": 65536", "does not fit"),
        ("\"layers\": 1", "\"layers\": 99999999999", "layers"),
        ("\"heads\": 2", "\"heads\": 0", "heads"),
        ("\"eos_id\": 2", "\"eos_id\": 400", "eos_id"),
        (
            "\"heads\"",
            "\"rotary\": true, \"heads\"",
            "unknown field `rotary`",
        ),
        (
            "\"format_version\": 1",
            "\"format_version\": 2",
            "upgrade pipe",
        ),
    ] {
        project.edit("model/config.json", from, to);
        refused(&["config.json", says]);
    }
    project
        .feed("translate --model model --beam 0", "")
        .exits(2, &["--beam"]);
    Answer::of(project.command(TRANSLATE).env("PIPE_CPU_PATH", "fast"))
        .exits(2, &["PIPE_CPU_PATH", "`plain`"]);
}

#[test]
fn translates_flags_are_decodes_settings() {
    let project = Project::new();
    project.edit("tiny.toml", "updates = 20", "updates = 120");
    let report = project.run("");
    let translate = |flags: &str| {
        let line = format!(
            "translate --model {} --max-length 60 --alpha 2 {flags}",
            report.folder("average").display()
        );
        project.feed(&line, project.read("test.en")).ok().stdout
    };
    let mut outputs = std::collections::BTreeSet::new();
    for (penalty, stop) in [("gnmt", "exact"), ("power", "exact"), ("power", "beam")] {
        let settings = format!(
            "decode.max_length=60 decode.alpha=2 decode.length_penalty={penalty} decode.stop={stop}"
        );
        let decoded = std::fs::read_to_string(
            project
                .run(&settings)
                .folder("decode")
                .join("translations.txt"),
        )
        .unwrap();
        assert_eq!(
            translate(&format!("--length-penalty {penalty} --stop {stop}")),
            decoded
        );
        outputs.insert(decoded);
    }
    assert!(outputs.len() > 1);
}

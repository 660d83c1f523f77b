//! The commands `translate`, `rescore` and `score`.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::Value;

use crate::harness::{Answer, Project, Report, copy_folder, damage};

const TRANSLATE: &str = "translate --model model --max-length 6";

/// Returns a project with a trained model in the folder `model`, and the run that trained it.
fn with_model() -> (Project, Report) {
    let (project, report) = Project::trained();
    copy_folder(&report.folder("average"), &project.path("model"));
    (project, report)
}

/// Returns what [`TRANSLATE`] with some more flags prints for `input`.
#[track_caller]
fn translate(project: &Project, flags: &str, input: &str) -> String {
    project
        .pipe_with_stdin(&format!("{TRANSLATE} {flags}"), input)
        .ok()
        .stdout
}

/// Returns the text that a run's decode step wrote.
fn decoded(report: &Report) -> String {
    fs::read_to_string(report.folder("decode").join("translations.txt")).unwrap()
}

#[test]
fn there_is_one_line_for_each_line() {
    let (project, _) = with_model();
    let input = "a\n\n \nb\n";
    let output = translate(&project, "", input);
    let is_empty: Vec<_> = output.split('\n').map(str::is_empty).collect();
    assert_eq!(is_empty, [false, true, true, false, true]);
    assert_eq!(translate(&project, "", "\u{feff}a\r\n\r\n \r\nb"), output);
    assert_eq!(translate(&project, "", ""), "");

    let too_long = format!("a\n{}\nb\n", "x ".repeat(2500));
    let answer = project
        .pipe_with_stdin(TRANSLATE, too_long)
        .exits(0, &["line 2", "1,024"]);
    assert_eq!(answer.stdout.lines().count(), 3);
    assert_eq!(answer.stderr.matches("1,024").count(), 1);

    let answer = project
        .pipe_with_stdin(TRANSLATE, b"a\n\xff\xfd\n")
        .exits(0, &["line 2", "not UTF-8"]);
    assert_eq!(answer.stdout.lines().count(), 2);

    assert!(translate(&project, "--threads 1", &input.repeat(700)) == output.repeat(700));
}

/// Sets every value in one row of a tensor of the tiny model, given the bytes of its safetensors
/// file.
fn fill_row(file: &mut [u8], tensor: &str, row: usize, value: f32) {
    const D_MODEL: usize = 16;
    let header_size = u64::from_le_bytes(file[..8].try_into().unwrap()) as usize;
    let data_start = 8 + header_size;
    let header: Value = serde_json::from_slice(&file[8..data_start]).unwrap();
    let tensor_offset = header[tensor]["data_offsets"][0].as_u64().unwrap() as usize;
    let row_bytes = value.to_le_bytes().repeat(D_MODEL);
    let row_start = data_start + tensor_offset + row * row_bytes.len();
    file[row_start..][..row_bytes.len()].copy_from_slice(&row_bytes);
}

#[test]
fn a_model_that_emits_newline_bytes_adds_no_line() {
    let (project, _) = with_model();
    // The tokens of single bytes follow the three control tokens.
    let newline_token = 3 + usize::from(b'\n');
    // The last norm's bias and the newline's embedding are made to point the same way, and far.
    damage(&project.path("model/model.safetensors"), |file| {
        fill_row(file, "shared.weight", newline_token, 10.0);
        fill_row(file, "decoder.layers.0.final_layer_norm.bias", 0, 10.0);
    });
    assert_eq!(translate(&project, "--beam 1", "a\nb\n"), "     \n     \n");
}

#[test]
fn a_line_is_answered_before_the_next_is_typed() {
    let (project, _) = with_model();
    let mut child = project
        .command(TRANSLATE)
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for line in ["The man.\n", "The woman.\n"] {
        stdin.write_all(line.as_bytes()).unwrap();
        let answer = answers.next().unwrap().unwrap();
        assert_eq!(answer + "\n", translate(&project, "", line));
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_decode_step_agrees_with_translate_rescore_and_score() {
    let (project, _) = with_model();
    let report = project.run("decode.max_length=6");
    let translations = decoded(&report);
    project.write("found.de", &translations);
    for flags in ["--engine fused", "--engine portable"] {
        assert_eq!(
            translate(&project, flags, &project.read("test.en")),
            translations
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
        let log_prob: f64 = line.parse().unwrap();
        assert!((log_prob - row["log_prob"].as_f64().unwrap()).abs() < 1e-3);
    }

    let scores_file = fs::read(report.folder("score").join("scores.json")).unwrap();
    let stored_scores: Value = serde_json::from_slice(&scores_file).unwrap();
    let score = "score --ref test.de found.de --metric bleu --metric chrf --json";
    assert_eq!(project.pipe(score).ok().json(), stored_scores);
}

#[test]
fn a_table_of_several_chunks_is_decoded_in_order_whatever_the_size_of_its_parts() {
    let project = Project::new();
    let options = "--until decode decode.beam=1 decode.max_length=4";
    let once = decoded(&project.run(options));
    // Tables are read and written in chunks of 8,192 rows.
    let copies = 9000 / once.lines().count() + 1;
    for file in ["test.en", "test.de"] {
        project.write(file, project.read(file).repeat(copies));
    }

    let mut tables = BTreeSet::new();
    for part_rows in [700, 100_000] {
        let options = format!("{options} decode.save_every={part_rows} --force decode");
        let report = project.run(&options);
        assert_eq!(decoded(&report), once.repeat(copies));
        tables.insert(fs::read(report.folder("decode").join("translations.parquet")).unwrap());
    }
    assert_eq!(tables.len(), 1);
}

#[test]
fn score_follows_its_settings_and_checks_its_counts() {
    let project = Project::empty();
    project.write("reference", "Der Hund, die Katze und die Maus.\n");
    let bleu = |flags: &str, hypothesis: &str| {
        let command = format!("score --ref reference --json {flags}");
        let scores = project.pipe_with_stdin(&command, hypothesis).ok().json();
        scores["bleu"]["score"].as_f64().unwrap()
    };
    // 8 of 9 words, 7 of 8 pairs, 6 of 7 triples and 5 of 6 quadruples match.
    let expected = 100.0 * (5f64 / 9.0).powf(0.25);
    assert!((bleu("", "der Hund , die Katze und die Maus .") - expected).abs() < 1e-9);
    assert!(bleu("--lowercase", "der Hund , die Katze und die Maus .") > 99.999);
    assert!(bleu("--tokenize none", "Der Hund , die Katze und die Maus .") < 50.0);

    project.write("long", "a\n".repeat(3003));
    project
        .pipe_with_stdin("score --ref long", "a\n".repeat(2737))
        .exits(2, &["long", "2737", "3003"]);
    project
        .pipe_with_stdin("score --ref reference", "a\nb\n")
        .exits(2, &["2 hypotheses against 1 references"]);
    project
        .pipe_with_stdin("score --ref reference --tokenize ja-mecab", "a\n")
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
    // The same vocabulary in other bytes is accepted.
    let mut tokenizer: Value = serde_json::from_str(&project.read("model/tokenizer.json")).unwrap();
    project.write("model/tokenizer.json", tokenizer.to_string());
    project.pipe_with_stdin(TRANSLATE, "a\n").ok();

    let ids = &mut tokenizer["model"]["vocab"];
    let id_of_a = ids["a"].clone();
    ids["a"] = ids["e"].clone();
    ids["e"] = id_of_a;
    project.write("model/tokenizer.json", tokenizer.to_string());
    let problem = "tokenizer.json is not the tokenizer of these weights";
    project
        .pipe_with_stdin(TRANSLATE, "a\n")
        .exits(2, &[problem, "digest"]);
}

#[test]
fn a_damaged_model_folder_is_named_with_a_remedy() {
    let (project, report) = with_model();
    let assert_refused = |words: &[&str]| {
        let words = [words, &["hint:"]].concat();
        project.pipe_with_stdin(TRANSLATE, "a\n").exits(2, &words);
    };
    let restore = || copy_folder(&report.folder("average"), &project.path("model"));

    for file in ["model.safetensors", "config.json", "tokenizer.json"] {
        let path = project.path("model").join(file);
        damage(&path, |bytes| bytes.truncate(bytes.len() / 2));
        assert_refused(&[file]);
        fs::remove_file(&path).unwrap();
        assert_refused(&[file]);
        restore();
    }
    for (from, to, message) in [
        (r#""d_model": 16"#, r#""d_model": 65536"#, "does not fit"),
        (r#""layers": 1"#, r#""layers": 99999999999"#, "layers"),
        (r#""heads": 2"#, r#""heads": 0"#, "heads"),
        (r#""eos_id": 2"#, r#""eos_id": 400"#, "eos_id"),
        (
            r#""heads""#,
            r#""rotary": true, "heads""#,
            "unknown field `rotary`",
        ),
        (
            r#""format_version": 1"#,
            r#""format_version": 2"#,
            "upgrade pipe",
        ),
    ] {
        project.edit("model/config.json", from, to);
        assert_refused(&["config.json", message]);
        restore();
    }

    project
        .pipe_with_stdin("translate --model model --beam 0", "")
        .exits(2, &["--beam"]);
    Answer::of(project.command(TRANSLATE).env("PIPE_CPU_PATH", "fast"))
        .exits(2, &["PIPE_CPU_PATH", "`plain`"]);
}

#[test]
fn translates_flags_are_decodes_settings() {
    let project = Project::new();
    project.edit("tiny.toml", "updates = 20", "updates = 120");
    let model = project.run("").folder("average");
    let mut distinct_outputs = BTreeSet::new();
    for (penalty, stop) in [("gnmt", "exact"), ("power", "exact"), ("power", "beam")] {
        let settings = format!(
            "decode.max_length=60 decode.alpha=2 decode.length_penalty={penalty} decode.stop={stop}"
        );
        let from_step = decoded(&project.run(&settings));

        let flags = format!("--max-length 60 --alpha 2 --length-penalty {penalty} --stop {stop}");
        let command = format!("translate --model {} {flags}", model.display());
        let from_command = project
            .pipe_with_stdin(&command, project.read("test.en"))
            .ok()
            .stdout;
        assert_eq!(from_command, from_step);
        distinct_outputs.insert(from_step);
    }
    assert!(distinct_outputs.len() > 1);
}

//! Oversized and malformed input is handled or refused within 3 GB, and faults in decoding are told.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Answer, Project, damage};

/// Runs `pipe` with its address space limited to 3 GB. `line` is read by a shell.
fn within_3_gb(project: &Project, line: &str) -> Answer {
    let script = format!(r#"ulimit -v 3145728; exec "$0" {line}"#);
    let mut shell = project.program("sh");
    // Each thread reserves address space, and a test machine may have many cores.
    shell.envs([
        ("MALLOC_ARENA_MAX", "2"),
        ("RAYON_NUM_THREADS", "2"),
        ("POLARS_MAX_THREADS", "2"),
    ]);
    Answer::of(shell.args(["-c", &script, env!("CARGO_BIN_EXE_pipe")]))
}

/// Returns a project with a trained model in the folder `model`.
fn with_exported_model() -> Project {
    let (project, _) = Project::trained();
    project.pipe("export tiny.toml model").ok();
    project
}

#[test]
fn a_line_of_30_mb_is_cut_for_translation_and_refused_for_scoring() {
    let project = with_exported_model();
    project.write("long", "The dog runs. ".repeat(2_200_000));
    let translate = "translate --model model --threads 1 --beam 1 --max-length 3 < long";
    within_3_gb(&project, translate).exits(0, &["line 1 has over", "the first 1,024"]);
    within_3_gb(&project, "score --ref long long").exits(2, &["a line of over 1.0 MB"]);
}

/// Returns a Parquet file without rows, whose one column lies in `depth` nested groups.
fn deep_parquet(depth: usize) -> Vec<u8> {
    let elements = depth + 2;
    assert!((128..128 * 128).contains(&elements));
    let mut footer = b"\x15\x02\x19\xfc".to_vec();
    footer.extend([elements as u8 | 128, (elements >> 7) as u8]);
    footer.extend(b"\x48\x01s\x15\x02\x00");
    footer.extend(b"\x35\x00\x18\x01a\x15\x02\x00".repeat(depth));
    footer.extend(b"\x15\x0c\x25\x00\x18\x02en\x00\x16\x00\x19\x0c\x00");
    let length = (footer.len() as u32).to_le_bytes();
    [b"PAR1", &footer[..], &length, b"PAR1"].concat()
}

#[test]
fn a_deep_parquet_schema_is_refused() {
    let project = Project::new();
    project.write("deep.parquet", deep_parquet(16_000));
    let refusal = ["deep.parquet", "nested over 64 levels"];
    within_3_gb(&project, "inspect deep.parquet").exits(2, &refusal);
    let answer = project.try_run("corpus.train.own.files=['deep.parquet']");
    answer.exits(2, &refusal);
}

#[test]
fn a_query_of_hundreds_of_terms_works_and_one_of_thousands_is_refused() {
    let project = Project::new();
    project.run("--until corpus");
    let count_where = |condition: String| {
        let query = format!("SELECT count(*) AS n FROM dev WHERE {condition}");
        within_3_gb(
            &project,
            &format!("inspect tiny.toml corpus --json --sql '{query}'"),
        )
    };
    let alternatives: Vec<String> = (2..300).map(|id| format!("id = {id}")).collect();
    let answer = count_where(alternatives.join(" OR "));
    assert_eq!(answer.ok().json(), json!([{"n": 4}]));
    count_where(format!("id = 0{}", "+1".repeat(5000))).exits(2, &["operators"]);
}

#[test]
fn a_tokenizer_on_which_the_library_panics_is_refused() {
    let project = with_exported_model();
    let mut tokenizer: Value = serde_json::from_str(&project.read("model/tokenizer.json")).unwrap();
    tokenizer["normalizer"] = json!({"type": "Precompiled", "precompiled_charsmap": null});
    fs::remove_file(project.path("model/tokenizer.json")).unwrap();
    project.write("model/tokenizer.json", tokenizer.to_string());
    let answer = project.pipe_with_stdin("translate --model model", "A dog.\n");
    answer.exits(2, &["tokenizer.json is not a tokenizer"]);
}

#[test]
fn a_model_beyond_the_processs_memory_is_refused() {
    let project = Project::new();
    // The first has too many parameters, and the second too many activations.
    for setting in ["d_model=8192", "d_ff=1000000"] {
        let line = format!("run tiny.toml --threads 1 --set train.model.{setting}");
        within_3_gb(&project, &line).exits(2, &["this model needs at least", "`ulimit` allows"]);
    }
}

#[test]
fn scores_that_overflow_are_an_error_in_every_command() {
    let project = with_exported_model();
    damage(&project.path("model/model.safetensors"), |bytes| {
        let header_length = u64::from_le_bytes(bytes[..8].try_into().unwrap());
        for value in bytes[8 + header_length as usize..].chunks_mut(4) {
            value.copy_from_slice(&3e38_f32.to_le_bytes());
        }
    });
    let answer = project.pipe_with_stdin("translate --model model", "A dog.\n");
    assert_eq!(answer.exits(1, &["NaN or infinite"]).stdout, "");
    let answer = project.pipe("rescore --model model dev.en dev.de");
    answer.exits(1, &["NaN or infinite"]);
}

#[test]
fn translations_that_are_cut_or_broken_get_a_warning() {
    let project = with_exported_model();
    let forced_length = "translate --model model --min-length 4 --max-length 4";
    let answer = project.pipe_with_stdin(forced_length, "\nA dog.\n");
    assert!(!answer.stderr.contains("line 1"), "{answer:?}");
    answer.exits(
        0,
        &["line 2 has a translation that was cut at the length cap"],
    );

    // An untrained model that samples bytes seldom completes a character.
    let random_bytes = "train.updates=1 average.last=1 bpe.vocab_size=260 decode.min_length=30 \
                        decode.max_length=30 decode.sample={temperature=5.0}";
    let report = project.run(random_bytes);
    assert_eq!(report.metric("decode", "cut"), 6.0);
    assert_eq!(report.metric("decode", "broken"), 6.0);
    for warning in [
        "the length cap cut 6 translations",
        "U+FFFD in 6 translations",
    ] {
        assert!(report.stderr.contains(warning), "{}", report.stderr);
    }
}

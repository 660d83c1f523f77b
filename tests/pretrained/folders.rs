//! Hugging Face folders as models and as parents. Our own export stands in for `transformers`.

use std::fs;

use pipe_hash::Random;

use super::{LIKE_T5, export_for_transformers, rescore};
use crate::harness::{NONE, Project, TINY, contents, expand, list};

const LIKE_BART: &str = "train.model.positions=learned train.model.embedding_norm=true \
    train.model.activation=gelu train.model.output_bias=true train.model.forced_ids=[7]";
const LIKE_NLLB: &str = "train.model.positions=sinusoidal_fairseq train.model.position_offset=1 train.model.pre_norm=true";

#[test]
fn a_model_scores_the_same_after_a_round_trip_through_each_family() {
    let project = Project::new();
    let like_mbart = format!("{LIKE_BART} train.model.pre_norm=true");
    for (family, options) in [
        (
            "marian",
            "train.model.activation=silu train.model.tied_output=false",
        ),
        ("m2m_100", LIKE_NLLB),
        ("bart", LIKE_BART),
        ("mbart", &like_mbart),
        ("t5", LIKE_T5),
    ] {
        export_for_transformers(&project, family, options);
        let config = project.read(&format!("{family}/config.json"));
        assert!(
            config.contains(&format!("\"model_type\": \"{family}\"")),
            "{config}"
        );

        let own_folder = project.run(options).folder("average");
        let expected = rescore(&project, &format!("--model {}", own_folder.display()));
        let found = rescore(&project, &format!("--model {family}"));
        assert_eq!(found.len(), 6);
        for (found, expected) in found.iter().zip(expected) {
            assert!(
                (found - expected).abs() < 1e-3,
                "{family}: {found} against {expected}"
            );
        }
    }
}

#[test]
fn a_prefix_is_read_before_every_source_and_stays_with_the_imported_model() {
    let project = Project::new();
    export_for_transformers(&project, "t5", LIKE_T5);
    let without_prefix = rescore(&project, "--model t5");
    let with_prefix = rescore(&project, "--model t5 --prefix the");
    assert_ne!(with_prefix, without_prefix);

    project.write("in.toml", "[pretrained]\nfolder = 't5'\nprefix = 'the '");
    let imported = project
        .pipe("run in.toml --json")
        .ok()
        .report()
        .folder("pretrained");
    assert_eq!(
        rescore(&project, &format!("--model {}", imported.display())),
        with_prefix
    );

    let prefixed: String = project
        .read("test.en")
        .lines()
        .map(|line| format!("the {line}\n"))
        .collect();
    project.write("test.en", prefixed);
    assert_eq!(rescore(&project, "--model t5"), with_prefix);
    project
        .pipe("rescore test.en test.de --model t5 --target-language de")
        .exits(2, &["takes no target language"]);
}

#[test]
fn what_cannot_be_imported_or_exported_is_refused_by_name() {
    let project = Project::new();
    export_for_transformers(&project, "model", "");
    let config = project.read("model/config.json");
    for (from, to, words) in [
        (
            "\"marian\"",
            "\"gpt2\"",
            ["`gpt2`", "`marian`, `m2m_100`, `mbart`, `bart`, `t5`"],
        ),
        ("\"relu\"", "\"mish\"", ["config.json", "mish"]),
        (
            "\"d_model\": 16",
            "\"d_model\": 8",
            ["does not fit", "shared.weight"],
        ),
        (
            "\"encoder_layers\": 1",
            "\"encoder_layers\": 2",
            ["has no", "encoder.layers.1"],
        ),
        (
            "\"eos_token_id\": 2",
            "\"eos_token_id\": 9999",
            ["config.json", "beyond the vocabulary"],
        ),
    ] {
        project.edit("model/config.json", from, to);
        project.pipe("translate --model model").exits(2, &words);
        project.write("model/config.json", &config);
    }

    fs::remove_file(project.path("model/model.safetensors")).unwrap();
    project
        .pipe("translate --model model")
        .exits(2, &["has no model.safetensors"]);
    project.write("model/pytorch_model.bin", "no archive");
    project
        .pipe("translate --model model")
        .exits(2, &["pytorch_model.bin"]);
    let index = r#"{"weight_map": {"a": "../model-1-of-1.safetensors"}}"#;
    project.write("model/model.safetensors.index.json", index);
    project
        .pipe("translate --model model")
        .exits(2, &["not the name of a shard"]);

    project.run("train.model.norm=rms");
    project
        .pipe(&expand(
            "export tiny.toml out --format transformers train.model.norm=rms",
        ))
        .exits(2, &["`norm`"]);
    assert!(!project.path("out").exists());
}

#[test]
fn a_changed_byte_in_any_file_of_settings_gives_a_result_or_a_clear_error() {
    let project = Project::new();
    export_for_transformers(&project, "model", LIKE_T5);
    let mut random = Random::keyed(&[18]);
    for name in [
        "config.json",
        "generation_config.json",
        "tokenizer_config.json",
    ] {
        let path = format!("model/{name}");
        let whole = project.read(&path).into_bytes();
        for _ in 0..25 {
            let mut damaged = whole.clone();
            damaged[random.below(whole.len())] = *random.pick(b"0019-[\"");
            project.write(&path, damaged);
            let answer = project.pipe("rescore test.en test.de --model model");
            assert!(matches!(answer.code, Some(0 | 2)), "{answer:?}");
        }
        project.write(&path, whole);
    }
}

#[test]
fn init_writes_a_fine_tuning_with_a_variant_for_the_untouched_model() {
    let project = Project::new();
    export_for_transformers(&project, "t5", LIKE_T5);
    project.write(
        "t5/README.md",
        "---\nlanguage: en\nlicense: cc-by-4.0\n---\n",
    );
    let init = "--source en --target de --train train.en train.de";
    project
        .pipe(&format!("init new {init}"))
        .exits(0, &["50 pairs", "--from"]);
    let answer = project.pipe(&format!("init tuned {init} --from t5")).ok();
    assert!(answer.stdout.contains("licence cc-by-4.0"), "{answer:?}");
    assert!(!answer.stderr.contains("--from"), "{answer:?}");
    let prefix = "prefix = \"translate English to German: \"";
    assert!(project.read("pipelines/tuned.toml").contains(prefix));

    project.pipe("run tuned").ok();
    project.pipe("compare tuned:untouched tuned").ok();
    project.pipe("export tuned out --format transformers").ok();
    let model_card = project.read("out/README.md");
    for part in [
        "cc-by-4.0",
        "translate English to German: A dog runs.",
        "num_beams=4",
    ] {
        assert!(model_card.contains(part), "{part} is not in {model_card}");
    }
}

#[test]
fn a_step_is_keyed_by_the_files_that_the_import_reads() {
    let project = Project::new();
    export_for_transformers(&project, "model", "");
    project.write("in.toml", "[pretrained]\nfolder = 'model'");
    let run = || project.pipe("run in.toml --json").ok().report();
    let first = contents(&run().folder("pretrained"));
    project.write("model/notes.txt", "anything");
    assert_eq!(run().ran(), NONE);

    project.edit(
        "model/generation_config.json",
        "start_token_id\": 1",
        "start_token_id\": 5",
    );
    let second = run();
    assert_eq!(second.ran(), ["pretrained"]);
    assert_ne!(contents(&second.folder("pretrained")), first);
    assert_eq!(list(&second.folder("pretrained")).len(), 3);
}

#[test]
fn a_model_card_has_our_search_and_neither_an_inherited_description_nor_an_absolute_path() {
    let project = Project::new();
    project.write(
        "tiny.toml",
        format!("[pipeline]\ndescription = 'The parent'\n{TINY}"),
    );
    let [source, target] = ["train.en", "train.de"].map(|name| project.path(name));
    let child = format!(
        "[pipeline]\nextends = 'tiny.toml'\n[corpus]\ntrain.own.files = [{source:?}, {target:?}]\n\
         [decode]\nbeam = 3\nalpha = 1.0"
    );
    project.write("child.toml", child);
    project.pipe("run child.toml").ok();
    for (format, call) in [
        ("pipe", "--beam 3 --alpha 1"),
        ("ctranslate2", "beam_size=3, length_penalty=1.0"),
        ("transformers", "num_beams=3, length_penalty=1.0"),
    ] {
        project
            .pipe(&format!("export child.toml {format} --format {format}"))
            .ok();
        let model_card = project.read(&format!("{format}/README.md"));
        assert!(
            model_card.contains(call) && model_card.contains("train.en"),
            "{model_card}"
        );
        let folder = source
            .parent()
            .unwrap()
            .file_name()
            .unwrap()
            .to_str()
            .unwrap();
        assert!(
            !model_card.contains(folder) && !model_card.contains("The parent"),
            "{model_card}"
        );
    }
}

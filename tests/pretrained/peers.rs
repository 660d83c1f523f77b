//! Compares imported and exported models with `transformers` and CTranslate2.

use std::collections::BTreeSet;

use super::LIKE_T5;
use crate::harness::{Answer, Project, expand, in_repository, python, shared};

fn check_families(families: &[&str]) {
    for family in families {
        let project = Project::empty();
        let mut check = python(&project);
        check.arg(in_repository("tests/pretrained/check_family.py"));
        check.args([env!("CARGO_BIN_EXE_pipe"), family]);
        check.arg(shared("data"));
        Answer::of(&mut check).ok();
    }
}

#[test]
#[ignore = "needs ../shared, and Python with transformers and CTranslate2"]
fn random_models_with_sentence_piece_equal_transformers_on_real_data() {
    check_families(&["marian", "marian-bytes", "m2m_100"]);
}

#[test]
#[ignore = "needs ../shared, the Hub, and Python with transformers and CTranslate2"]
fn random_models_with_a_tokenizer_json_equal_transformers_on_real_data() {
    check_families(&["nllb", "mbart-25", "mbart-50", "bart"]);
}

#[test]
#[ignore = "needs ../shared, the Hub, and Python with transformers and CTranslate2"]
fn t5_and_flan_t5_equal_transformers_on_real_data() {
    check_families(&["google-t5/t5-small", "google/flan-t5-small"]);
}

#[test]
#[ignore = "needs Python with transformers and CTranslate2"]
fn the_model_cards_of_our_own_models_give_our_greedy_output() {
    let project = Project::new();
    let pre_norm = "train.model.pre_norm=true train.model.decoder_layers=2";
    let untied = "train.model.tied_output=false train.model.output_bias=true";
    for (name, settings) in [
        ("post", ""),
        ("pre", pre_norm),
        ("untied", untied),
        ("t5", LIKE_T5),
    ] {
        let options = format!(
            "{settings} train.updates=300 train.checkpoint_every=100 train.dropout=0 \
             decode.beam=1 decode.max_length=60"
        );
        let model = project.run(&options).folder("average");
        let greedy = format!(
            "translate --beam 1 --max-length 60 --model {}",
            model.display()
        );
        let ours = project
            .pipe_with_stdin(&greedy, project.read("train.en"))
            .ok()
            .stdout;
        // Agreement would prove little if the model wrote the same for every source.
        assert!(ours.lines().collect::<BTreeSet<_>>().len() > 25, "{ours}");

        for format in ["transformers", "ctranslate2"] {
            let folder = format!("{name}-{format}");
            let export = format!("export tiny.toml {folder} --format {format} {options}");
            project.pipe(&expand(&export)).ok();
            let mut theirs = python(&project);
            theirs.arg(in_repository("tests/pretrained/model_card.py"));
            theirs.args([&folder, "train.en"]);
            assert_eq!(Answer::of(&mut theirs).ok().stdout, ours, "{folder}");
        }
    }
}

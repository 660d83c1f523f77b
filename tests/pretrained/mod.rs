//! Tests models from Hugging Face: importing, fetching, fine-tuning and exporting them.

mod folders;
mod hub;
mod peers;

use crate::harness::{Project, expand};

/// The settings that give `tiny.toml` the layers of Flan-T5.
const LIKE_T5: &str = "train.model.positions=relative train.model.pre_norm=true train.model.norm=rms \
    train.model.biases=false train.model.scale_attention=false train.model.scale_embeddings=false \
    train.model.gated=true train.model.activation=gelu_tanh train.model.tied_output=false";

/// Trains `tiny.toml` with the `options`, and exports it to `folder` for `transformers`.
fn export_for_transformers(project: &Project, folder: &str, options: &str) {
    project.run(options);
    let export = format!("export tiny.toml {folder} --format transformers {options}");
    project.pipe(&expand(&export)).ok();
}

/// Returns the log-probabilities that `pipe rescore` with `options` gives the test set.
fn rescore(project: &Project, options: &str) -> Vec<f64> {
    let answer = project
        .pipe(&format!("rescore test.en test.de {options}"))
        .ok();
    answer
        .stdout
        .lines()
        .map(|line| line.parse().unwrap())
        .collect()
}

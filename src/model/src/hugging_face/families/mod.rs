//! The kinds of model that `transformers` has and that our layers can run.
//!
//! To add one, give it a file here, and list it in [`IMPORTED`].

mod bart;
mod fairseq_config;
mod m2m_100;
mod marian;
mod mbart;
mod pegasus;
mod t5;

use pipe_ops::Activation;
use serde_json::Value;

use crate::Config;

/// The families whose folders can be read. An export takes the first that fits the model.
pub const IMPORTED: [&Family; 5] = [
    &marian::FAMILY,
    &m2m_100::FAMILY,
    &mbart::FAMILY,
    &bart::FAMILY,
    &t5::FAMILY,
];

/// The families that only an export uses.
pub const ONLY_EXPORTED: [&Family; 1] = [&pegasus::FAMILY];

/// How one of `transformers`' kinds of model relates to ours.
pub struct Family {
    /// The `model_type` of its `config.json`.
    pub model_type: &'static str,
    /// The name of its class in Python.
    pub class: &'static str,
    /// Turns the fields of a `config.json` into our config, or says what is wrong with them.
    pub read_config: fn(&Value) -> Result<Config, String>,
    /// Does the reverse, as nearly as this family allows.
    pub write_config: fn(&Config) -> Value,
    /// Returns its name for one of our tensors.
    pub tensor_name: fn(&str) -> String,
    /// The rows at the start of a learned table of positions that no position uses.
    pub unused_positions: usize,
    /// Whether its output layer can have a bias.
    pub has_output_bias: bool,
    pub framing: DefaultFraming,
}

/// Which tokens a family's tokenizers put around a sentence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DefaultFraming {
    /// Only sources have any besides EOS.
    SourceOnly,
    /// Translations start with the same tokens as sources.
    BothSides,
    /// Both sides name their language.
    Languages,
}

impl Family {
    /// Returns the shape in which it stores one of our tensors.
    pub fn stored_shape(&self, name: &str, shape: &[usize]) -> Vec<usize> {
        match shape {
            [rows, width] if name.contains("embed_positions") => {
                vec![rows + self.unused_positions, *width]
            }
            [length] if name == OUTPUT_BIAS => vec![1, *length],
            _ => shape.to_vec(),
        }
    }
}

// Our names of the tensors that a family may share, or lack.
pub const EMBEDDINGS: &str = "shared.weight";
pub const OUTPUT_WEIGHT: &str = "lm_head.weight";
pub const OUTPUT_BIAS: &str = "lm_head.bias";
/// The names, in our style, under which `transformers` may store copies of the embeddings.
pub const EMBEDDING_COPIES: [&str; 2] =
    ["encoder.embed_tokens.weight", "decoder.embed_tokens.weight"];

/// The names that `transformers` has for our activations. An export uses the first of each.
const ACTIVATIONS: [(&str, Activation); 7] = [
    ("relu", Activation::Relu),
    ("gelu", Activation::Gelu),
    ("gelu_new", Activation::GeluTanh),
    ("gelu_fast", Activation::GeluTanh),
    ("gelu_pytorch_tanh", Activation::GeluTanh),
    ("swish", Activation::Silu),
    ("silu", Activation::Silu),
];

fn activation_named(name: &str) -> Result<Activation, String> {
    match ACTIVATIONS.iter().find(|(known, _)| *known == name) {
        Some((_, activation)) => Ok(*activation),
        None => Err(format!("the activation {name:?} is not supported")),
    }
}

fn name_of(activation: Activation) -> &'static str {
    let entry = ACTIVATIONS.iter().find(|(_, known)| *known == activation);
    entry.map_or("unknown", |(name, _)| name)
}

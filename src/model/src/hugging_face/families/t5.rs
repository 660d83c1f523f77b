//! T5 and Flan-T5: pre-norm with RMS norms, relative positions, no biases and no scaling.

use pipe_ops::Activation;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{DefaultFraming, Family, activation_named, name_of};
use crate::{Config, NormKind, Positions};

pub const FAMILY: Family = Family {
    model_type: "t5",
    class: "T5ForConditionalGeneration",
    read_config,
    write_config,
    tensor_name,
    unused_positions: 0,
    has_output_bias: false,
    framing: DefaultFraming::SourceOnly,
};

#[derive(Deserialize)]
struct Fields {
    vocab_size: usize,
    d_model: usize,
    d_kv: usize,
    d_ff: usize,
    num_layers: usize,
    num_decoder_layers: Option<usize>,
    num_heads: usize,
    relative_attention_num_buckets: Option<usize>,
    relative_attention_max_distance: Option<usize>,
    layer_norm_epsilon: f64,
    feed_forward_proj: Option<String>,
    tie_word_embeddings: Option<bool>,
    scale_decoder_outputs: Option<bool>,
    pad_token_id: u32,
    eos_token_id: u32,
    decoder_start_token_id: Option<u32>,
}

fn read_config(fields: &Value) -> Result<Config, String> {
    let fields = Fields::deserialize(fields).map_err(|cause| cause.to_string())?;
    let block = fields.feed_forward_proj.as_deref().unwrap_or("relu");
    let activation = match block {
        "gated-gelu" => Activation::GeluTanh,
        _ => activation_named(block.trim_start_matches("gated-"))?,
    };
    // Before version 5, `transformers` scaled the output exactly when it tied the weights.
    let is_tied = fields.tie_word_embeddings.unwrap_or(true);
    let is_scaled = fields.scale_decoder_outputs.unwrap_or(is_tied);
    Ok(Config {
        vocab_size: fields.vocab_size,
        layers: fields.num_layers,
        decoder_layers: fields.num_decoder_layers,
        d_model: fields.d_model,
        d_ff: fields.d_ff,
        heads: fields.num_heads,
        d_k: Some(fields.d_kv),
        d_v: Some(fields.d_kv),
        positions: Some(Positions::Relative),
        relative_buckets: fields.relative_attention_num_buckets,
        relative_max_distance: fields.relative_attention_max_distance,
        scale_attention: Some(false),
        pre_norm: Some(true),
        norm: Some(NormKind::Rms),
        norm_epsilon: Some(fields.layer_norm_epsilon),
        activation: Some(activation),
        gated: Some(block.starts_with("gated-")),
        biases: Some(false),
        scale_embeddings: Some(false),
        scale_output: Some(is_scaled),
        pad_id: fields.pad_token_id,
        bos_id: fields.decoder_start_token_id.unwrap_or(fields.pad_token_id),
        eos_id: fields.eos_token_id,
        ..Config::default()
    })
}

fn write_config(config: &Config) -> Value {
    let block = match (config.is_gated(), config.activation()) {
        (true, Activation::GeluTanh) => "gated-gelu".to_owned(),
        (true, other) => format!("gated-{}", name_of(other)),
        (false, other) => name_of(other).to_owned(),
    };
    let is_scaled = config.scale_output == Some(true);
    json!({
        "vocab_size": config.vocab_size,
        "d_model": config.d_model,
        "d_kv": config.attention_heads().d_k,
        "d_ff": config.d_ff,
        "num_layers": config.layers,
        "num_decoder_layers": config.decoder_depth(),
        "num_heads": config.heads,
        "relative_attention_num_buckets": config.bucket_count(),
        "relative_attention_max_distance": config.max_distance(),
        "layer_norm_epsilon": config.epsilon(),
        "feed_forward_proj": block,
        "tie_word_embeddings": is_scaled,
        "scale_decoder_outputs": is_scaled,
        "pad_token_id": config.pad_id,
        "eos_token_id": config.eos_id,
        "decoder_start_token_id": config.bos_id,
    })
}

fn tensor_name(name: &str) -> String {
    let parts: Vec<&str> = name.split('.').collect();
    match parts.as_slice() {
        [side, "layer_norm", _] => format!("{side}.final_layer_norm.weight"),
        [side, "relative_positions", _] => {
            format!("{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight")
        }
        [side, "layers", layer, within @ .., _] => {
            format!(
                "{side}.block.{layer}.layer.{}.weight",
                name_in_layer(side, within)
            )
        }
        _ => name.to_owned(),
    }
}

/// T5 numbers a layer's sub-layers, and the feed-forward block is the last.
fn name_in_layer(side: &str, parts: &[&str]) -> String {
    let last = if side == "encoder" { 1 } else { 2 };
    match parts {
        ["self_attn", projection] => format!("0.SelfAttention.{}", &projection[..1]),
        ["self_attn_layer_norm"] => "0.layer_norm".to_owned(),
        ["encoder_attn", projection] => format!("1.EncDecAttention.{}", &projection[..1]),
        ["encoder_attn_layer_norm"] => "1.layer_norm".to_owned(),
        ["fc1"] => format!("{last}.DenseReluDense.wi"),
        ["fc_gate"] => format!("{last}.DenseReluDense.wi_0"),
        ["fc_up"] => format!("{last}.DenseReluDense.wi_1"),
        ["fc2"] => format!("{last}.DenseReluDense.wo"),
        _ => format!("{last}.layer_norm"),
    }
}

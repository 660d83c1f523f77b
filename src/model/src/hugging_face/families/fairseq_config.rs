//! The fields and the names of tensors that BART and the families derived from it share.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{OUTPUT_BIAS, OUTPUT_WEIGHT, activation_named, name_of};
use crate::{Config, Positions, Translator};

#[derive(Deserialize)]
struct Fields {
    vocab_size: usize,
    d_model: usize,
    encoder_layers: usize,
    decoder_layers: usize,
    encoder_attention_heads: usize,
    decoder_attention_heads: usize,
    encoder_ffn_dim: usize,
    decoder_ffn_dim: usize,
    activation_function: String,
    scale_embedding: bool,
    pad_token_id: u32,
    eos_token_id: u32,
    decoder_start_token_id: Option<u32>,
}

/// Returns a post-norm model with the paper's positions, which each family then adjusts.
pub fn read(fields: &Value) -> Result<Config, String> {
    let fields = Fields::deserialize(fields).map_err(|cause| cause.to_string())?;
    if fields.encoder_attention_heads != fields.decoder_attention_heads
        || fields.encoder_ffn_dim != fields.decoder_ffn_dim
    {
        return Err(
            "the encoder and the decoder must have the same heads and `ffn_dim`".to_owned(),
        );
    }
    Ok(Config {
        vocab_size: fields.vocab_size,
        layers: fields.encoder_layers,
        decoder_layers: Some(fields.decoder_layers),
        d_model: fields.d_model,
        d_ff: fields.encoder_ffn_dim,
        heads: fields.encoder_attention_heads,
        activation: Some(activation_named(&fields.activation_function)?),
        scale_embeddings: Some(fields.scale_embedding),
        pad_id: fields.pad_token_id,
        bos_id: fields.decoder_start_token_id.unwrap_or(fields.eos_token_id),
        eos_id: fields.eos_token_id,
        ..Config::default()
    })
}

/// Does the reverse of [`read`].
pub fn write(config: &Config) -> Value {
    let positions = match config.position_kind() {
        Positions::Learned => config.learned_positions(),
        _ => Translator::EXPORTED_POSITIONS,
    };
    json!({
        "vocab_size": config.vocab_size,
        "d_model": config.d_model,
        "encoder_layers": config.layers,
        "decoder_layers": config.decoder_depth(),
        "encoder_attention_heads": config.heads,
        "decoder_attention_heads": config.heads,
        "encoder_ffn_dim": config.d_ff,
        "decoder_ffn_dim": config.d_ff,
        "encoder_layerdrop": 0.0,
        "decoder_layerdrop": 0.0,
        "activation_function": name_of(config.activation()),
        "scale_embedding": config.scales_embeddings(),
        "max_position_embeddings": positions,
        "tie_word_embeddings": config.has_tied_output(),
        "pad_token_id": config.pad_id,
        "eos_token_id": config.eos_id,
        "decoder_start_token_id": config.bos_id,
        // Some classes would otherwise assume ids of their own.
        "bos_token_id": config.bos_id,
        "forced_eos_token_id": null,
    })
}

/// Our own tensors are named as theirs are, but for a prefix.
pub fn tensor_name(name: &str) -> String {
    match name {
        OUTPUT_WEIGHT => name.to_owned(),
        OUTPUT_BIAS => "final_logits_bias".to_owned(),
        _ => format!("model.{name}"),
    }
}

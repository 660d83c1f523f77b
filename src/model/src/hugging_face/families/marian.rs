//! OPUS-MT's models: the paper's Transformer, with the sines and the cosines in halves.

use serde_json::Value;

use super::{DefaultFraming, Family, fairseq_config};
use crate::{Config, Positions};

pub const FAMILY: Family = Family {
    model_type: "marian",
    class: "MarianMTModel",
    read_config,
    write_config: fairseq_config::write,
    tensor_name: fairseq_config::tensor_name,
    unused_positions: 0,
    has_output_bias: true,
    framing: DefaultFraming::SourceOnly,
};

fn read_config(fields: &Value) -> Result<Config, String> {
    if fields["share_encoder_decoder_embeddings"] == false {
        return Err("a Marian model with a vocabulary for each side is not supported".to_owned());
    }
    Ok(Config {
        positions: Some(Positions::SinusoidalHalves),
        ..fairseq_config::read(fields)?
    })
}

//! BART: post-norm, with learned positions and a norm of the embeddings.

use serde_json::Value;

use super::{DefaultFraming, Family, fairseq_config};
use crate::{Config, Positions};

pub const FAMILY: Family = Family {
    model_type: "bart",
    class: "BartForConditionalGeneration",
    read_config,
    write_config: fairseq_config::write,
    tensor_name: fairseq_config::tensor_name,
    unused_positions: 2,
    has_output_bias: true,
    framing: DefaultFraming::BothSides,
};

fn read_config(fields: &Value) -> Result<Config, String> {
    let positions = fields["max_position_embeddings"].as_u64();
    let positions = positions.ok_or("`max_position_embeddings` is not a whole number")?;
    Ok(Config {
        positions: Some(Positions::Learned),
        max_positions: Some(positions as usize),
        embedding_norm: Some(true),
        ..fairseq_config::read(fields)?
    })
}

//! Pegasus has the layers of our own pre-norm models, which are therefore exported as one.

use serde_json::Value;

use super::{DefaultFraming, Family, fairseq_config};
use crate::{Config, Positions};

pub const FAMILY: Family = Family {
    model_type: "pegasus",
    class: "PegasusForConditionalGeneration",
    read_config,
    write_config: fairseq_config::write,
    tensor_name: fairseq_config::tensor_name,
    unused_positions: 0,
    has_output_bias: true,
    framing: DefaultFraming::SourceOnly,
};

fn read_config(fields: &Value) -> Result<Config, String> {
    Ok(Config {
        pre_norm: Some(true),
        positions: Some(Positions::SinusoidalHalves),
        ..fairseq_config::read(fields)?
    })
}

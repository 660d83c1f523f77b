//! M2M100 and NLLB: pre-norm, with fairseq's sinusoids, which count from the id after padding.

use serde_json::Value;

use super::{DefaultFraming, Family, fairseq_config};
use crate::{Config, Positions};

pub const FAMILY: Family = Family {
    model_type: "m2m_100",
    class: "M2M100ForConditionalGeneration",
    read_config,
    write_config: fairseq_config::write,
    tensor_name: fairseq_config::tensor_name,
    unused_positions: 0,
    has_output_bias: false,
    framing: DefaultFraming::Languages,
};

fn read_config(fields: &Value) -> Result<Config, String> {
    let config = fairseq_config::read(fields)?;
    Ok(Config {
        pre_norm: Some(true),
        positions: Some(Positions::SinusoidalFairseq),
        position_offset: Some(config.pad_id as usize + 1),
        ..config
    })
}

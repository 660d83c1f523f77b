//! mBART: BART with pre-norm, and with a token for each language.

use serde_json::Value;

use super::{DefaultFraming, Family, bart};
use crate::Config;

pub const FAMILY: Family = Family {
    model_type: "mbart",
    class: "MBartForConditionalGeneration",
    read_config,
    framing: DefaultFraming::Languages,
    ..bart::FAMILY
};

fn read_config(fields: &Value) -> Result<Config, String> {
    Ok(Config {
        pre_norm: Some(true),
        ..(bart::FAMILY.read_config)(fields)?
    })
}

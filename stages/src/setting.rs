//! Checks the value of a single setting, for any stage.

use std::fmt::Display;

use pipe_messages::SettingError;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

/// Fails unless `value`, the value of `setting`, is at least `minimum`.
pub fn at_least<T: PartialOrd + Display>(
    minimum: T,
    value: T,
    setting: &str,
) -> Result<(), SettingError> {
    let problem = format!("must be at least {minimum}, not {value}");
    SettingError::unless(value >= minimum, setting, problem)
}

/// Returns whether a setting has its type's default value.
///
/// Give it to `#[serde(skip_serializing_if)]` on a setting that you add to an existing stage. The
/// setting then stays out of the key until it is used, so that cached results remain valid.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Reads `false` as `None`. TOML has no null, so that is how a pipeline turns an inherited setting
/// off.
pub fn none_if_false<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    match Value::deserialize(deserializer)? {
        Value::Bool(false) => Ok(None),
        value => T::deserialize(value).map(Some).map_err(de::Error::custom),
    }
}

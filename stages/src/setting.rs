//! Checks the value of a single setting, for any stage.

use std::fmt::Display;

use pipe_messages::SettingError;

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

//! The form in which settings enter a key.

use serde::Serialize;
use serde_json::Value;

/// Returns settings as JSON, in the form in which they enter a key. Unset ones are left out, so
/// that adding an optional setting to a stage changes no existing key.
pub fn keyed(settings: &impl Serialize) -> Value {
    let mut value =
        serde_json::to_value(settings).expect("settings are plain data with string keys");
    remove_unset(&mut value);
    value
}

fn remove_unset(value: &mut Value) {
    if let Value::Object(table) = value {
        table.retain(|_, value| !value.is_null());
        for value in table.values_mut() {
            remove_unset(value);
        }
    }
}

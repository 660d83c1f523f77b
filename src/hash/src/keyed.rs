use serde::Serialize;
use serde_json::Value;

/// Settings as they enter a key. Unset ones are left out, so that adding an optional setting changes no key.
pub fn keyed(settings: &impl Serialize) -> Value {
    fn drop_unset(value: &mut Value) {
        if let Value::Object(table) = value {
            table.retain(|_, value| !value.is_null());
            table.values_mut().for_each(drop_unset);
        }
    }
    let mut value =
        serde_json::to_value(settings).expect("settings are plain data with string keys");
    drop_unset(&mut value);
    value
}

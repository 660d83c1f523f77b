use std::fmt::Display;

use schemars::JsonSchema;
use serde::de::{self, DeserializeOwned, Visitor};
use serde::{Serialize, forward_to_deserialize_any};
use serde_json::{Map, Value};

use crate::words::suggest;

// Only tells the schema of a setting that `false` turns off.
#[derive(JsonSchema)]
#[serde(untagged)]
pub enum OrOff<T> {
    On(T),
    Off(bool),
}

/// A mistake in one setting. The runner adds the step, the file and the line.
#[derive(Debug)]
pub struct SettingError {
    /// The setting's place below its step, such as `["model", "heads"]`.
    pub path: Vec<String>,
    pub problem: String,
    pub remedy: Option<String>,
}

impl SettingError {
    pub fn new(dotted_path: &str, problem: impl Display) -> Self {
        Self { path: dotted_path.split('.').map(str::to_owned).collect(), problem: problem.to_string(), remedy: None }
    }

    pub fn remedy(self, remedy: impl Display) -> Self {
        Self { remedy: Some(remedy.to_string()), ..self }
    }

    pub fn unless(holds: bool, dotted_path: &str, problem: impl Display) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::new(dotted_path, problem)) }
    }

    /// Rewords serde's message, which speaks of fields, variants and Rust's types.
    fn from_serde(error: &serde_path_to_error::Error<serde_json::Error>) -> Self {
        let message = error.inner().to_string();
        let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        let path = error.path().to_string();
        let at = |problem: &str| Self::new(&path, problem);
        match quoted.as_slice() {
            [wrong, known @ ..] if message.starts_with("unknown field") => {
                at("unknown setting").remedy(suggest(wrong, known))
            }
            [wrong, known @ ..] if message.starts_with("unknown variant") => {
                at(&format!("unknown value `{wrong}`")).remedy(suggest(wrong, known))
            }
            [name] if message.starts_with("missing field") => at(&format!("`{name}` is missing")),
            _ => match message.strip_prefix("invalid ").and_then(|rest| rest.split_once(": ")) {
                Some((_, rest)) => {
                    let (found, expected) = rest.rsplit_once(", expected ").unwrap_or((rest, "another kind of value"));
                    at(&format!("expected {}, found {}", plain_type(expected), plain_type(found)))
                }
                None => at(&message),
            },
        }
    }
}

fn plain_type(rust: &str) -> &str {
    match rust {
        "usize" | "u32" | "u64" => "a whole number that is not negative",
        "f32" | "f64" => "a number",
        "a sequence" | "sequence" => "a list",
        "a map" | "map" => "a table",
        "string or map" => "a string",
        _ if rust.starts_with("struct ") => "a table",
        _ => rust,
    }
}

/// A step's table, from which its stage takes one struct for each kind of setting.
pub struct Settings {
    table: Map<String, Value>,
    known: Vec<&'static str>,
    /// The keys of the step's `inputs`, for a stage that takes any.
    pub input_names: Vec<String>,
}

impl Settings {
    pub fn new(table: Map<String, Value>) -> Self {
        Self { table, known: Vec::new(), input_names: Vec::new() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.table.contains_key(name)
    }

    /// Removes the settings that are fields of the struct `T`.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<T, SettingError> {
        let mut names = FieldNames(&[]);
        let _ = T::deserialize(&mut names);
        self.known.extend(names.0);
        let own = names.0.iter().filter_map(|name| self.table.remove_entry(*name)).collect();
        serde_path_to_error::deserialize(Value::Object(own)).map_err(|error| SettingError::from_serde(&error))
    }

    /// Takes the last struct, and refuses whatever no struct took.
    pub fn finish<T: DeserializeOwned>(mut self) -> Result<T, SettingError> {
        let last = self.take();
        match self.table.keys().next() {
            Some(name) => Err(SettingError::new(name, "unknown setting").remedy(suggest(name, &self.known))),
            None => last,
        }
    }
}

/// Settings as they enter a key. Unset ones are left out, so that adding an optional setting changes no key.
pub fn keyed(settings: &impl Serialize) -> Value {
    fn drop_unset(value: &mut Value) {
        if let Value::Object(table) = value {
            table.retain(|_, value| !value.is_null());
            table.values_mut().for_each(drop_unset);
        }
    }
    let mut value = serde_json::to_value(settings).expect("settings are plain data with string keys");
    drop_unset(&mut value);
    value
}

/// A deserializer that only notes which fields a struct asks for.
struct FieldNames(&'static [&'static str]);

impl<'de> de::Deserializer<'de> for &mut FieldNames {
    type Error = de::value::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _visitor: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("only the names are read"))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

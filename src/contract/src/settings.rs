//! Reads a step's table into the structs that hold its stage's settings.

use pipe_messages::SettingError;
use pipe_messages::words::suggest;
use schemars::JsonSchema;
use serde::de::{self, DeserializeOwned, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::{Map, Value};

// Describes, for the schema only, a setting that `false` turns off. This is no doc comment,
// because that would become the description of every such setting.
#[derive(JsonSchema)]
#[serde(untagged)]
pub enum OrOff<T> {
    On(T),
    Off(bool),
}

/// The settings of one step, as they were written.
///
/// Most stages read them into one struct, with [`Self::finish`]. A stage that keeps some settings
/// out of its key can first [`take`](Self::take) those into a struct of their own.
pub struct Settings {
    /// The settings that no struct has taken yet.
    table: Map<String, Value>,
    /// The fields of the structs taken so far, for suggestions.
    known_names: Vec<&'static str>,
    /// The names in the step's `inputs` table, for a stage that lets the user choose them.
    pub input_names: Vec<String>,
}

impl Settings {
    /// Wraps a step's table.
    pub fn new(table: Map<String, Value>) -> Self {
        Self {
            table,
            known_names: Vec::new(),
            input_names: Vec::new(),
        }
    }

    /// Returns whether the user wrote the setting `name`, and no struct has taken it yet.
    pub fn has(&self, name: &str) -> bool {
        self.table.contains_key(name)
    }

    /// Removes the settings that are fields of the struct `T`, and returns them as a `T`.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<T, SettingError> {
        let mut taken = Map::new();
        for &name in field_names::<T>() {
            self.known_names.push(name);
            if let Some(value) = self.table.remove(name) {
                taken.insert(name.to_owned(), value);
            }
        }
        serde_path_to_error::deserialize(Value::Object(taken))
            .map_err(|error| SettingError::from_serde(&error))
    }

    /// Takes the last struct, and fails if any setting is then left over.
    pub fn finish<T: DeserializeOwned>(mut self) -> Result<T, SettingError> {
        let last = self.take();
        // An unknown setting is reported first, since a misspelt name also looks like a missing
        // one.
        if let Some(name) = self.table.keys().next() {
            let remedy = suggest(name, &self.known_names);
            return Err(SettingError::new(name, SettingError::UNKNOWN).remedy(remedy));
        }
        last
    }
}

/// Returns the names of a struct's fields, as serde knows them.
fn field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut names = FieldNames(&[]);
    // This always fails, after it has noted the names.
    let _ = T::deserialize(&mut names);
    names.0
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
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

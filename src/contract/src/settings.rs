use schemars::JsonSchema;
use serde::de::{self, DeserializeOwned, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::{Map, Value};

use pipe_messages::SettingError;
use pipe_messages::words::suggest;

// Only tells the schema of a setting that `false` turns off.
#[derive(JsonSchema)]
#[serde(untagged)]
pub enum OrOff<T> {
    On(T),
    Off(bool),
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
        Self {
            table,
            known: Vec::new(),
            input_names: Vec::new(),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.table.contains_key(name)
    }

    /// Removes the settings that are fields of the struct `T`.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<T, SettingError> {
        let mut names = FieldNames(&[]);
        let _ = T::deserialize(&mut names);
        self.known.extend(names.0);
        let own = names
            .0
            .iter()
            .filter_map(|name| self.table.remove_entry(*name))
            .collect();
        serde_path_to_error::deserialize(Value::Object(own))
            .map_err(|error| SettingError::from_serde(&error))
    }

    /// Takes the last struct, and refuses whatever no struct took.
    pub fn finish<T: DeserializeOwned>(mut self) -> Result<T, SettingError> {
        let last = self.take();
        match self.table.keys().next() {
            Some(name) => {
                Err(SettingError::new(name, "unknown setting").remedy(suggest(name, &self.known)))
            }
            None => last,
        }
    }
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

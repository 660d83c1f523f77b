//! The `[pipeline]` table of a pipeline file.

use std::collections::BTreeMap;

use pipe_contract::Settings;
use pipe_messages::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::tree::{Definition, HEADER_TABLE};

/// Settings of the pipeline as a whole. This table is optional, and is not a step.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Header {
    /// One line that says what the pipeline does, which `pipe list` shows.
    pub description: String,
    /// The name or file of a pipeline to start from. This file's tables are merged into that
    /// pipeline's: a value or an array replaces the inherited one, and `false` removes a table.
    pub extends: Option<String>,
    /// A message to show before every run, such as where the data comes from.
    pub notice: Option<String>,
    /// How many example translations to print at the end of a run.
    pub examples: usize,
    /// The scores that a paper reports for exactly these settings, such as `{ bleu = 27.3 }`, to
    /// show beside the run's own. They are dropped by `extends`, a variant, `--set` and `--smoke`.
    pub published: BTreeMap<String, f64>,
}

impl Header {
    /// Checks and returns a definition's `[pipeline]` table, or the defaults if it has none.
    pub fn read(definition: &Definition) -> Result<Self> {
        match definition.tables.get(HEADER_TABLE) {
            None => Ok(Self::default()),
            Some(Value::Object(table)) => Settings::new(table.clone())
                .finish()
                .map_err(|mistake| definition.setting_error(HEADER_TABLE, mistake)),
            Some(_) => Err(definition.error(HEADER_TABLE, "expected a table")),
        }
    }
}

//! The settings with which a user overrules the readers' guesses.

use encoding_rs::Encoding;
use pipe_messages::SettingError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the user has stated about a set's files. Whatever is unset is guessed from their content.
#[derive(Clone, Default, Serialize)]
pub struct Hints {
    /// Whether a file is one side's text or a table.
    pub format: Option<TextFormat>,
    /// The encoding of those files that are not plainly Unicode.
    pub encoding: Option<String>,
    /// The character between a table's cells.
    pub delimiter: Option<char>,
    /// Whether a table's first row names its columns.
    pub header: Option<bool>,
    /// The columns of the source, the target, and any further references.
    pub columns: Option<Vec<Column>>,
    /// The sheet to read from a spreadsheet.
    pub sheet: Option<String>,
}

/// A format that cannot always be told from a file's content.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TextFormat {
    Text,
    Tsv,
    Csv,
}

/// A column of a table, by its number or its name.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a column's name, or its number")]
pub enum Column {
    /// Columns are numbered from 1.
    Number(usize),
    Name(String),
}

impl Hints {
    /// Refuses values that no file could be read with.
    pub fn check(&self) -> Result<(), SettingError> {
        if self.encoding.is_some() && self.encoding().is_none() {
            let problem = "expected a name such as utf-8, windows-1250, koi8-r or shift_jis";
            return Err(SettingError::new("encoding", problem));
        }
        if let Some(delimiter) = self.delimiter
            && (!delimiter.is_ascii() || matches!(delimiter, '"' | '\r' | '\n'))
        {
            let problem = "must be one ASCII character, and no quote or line break";
            return Err(SettingError::new("delimiter", problem));
        }
        if let Some(columns) = &self.columns {
            let is_zero = |column: &Column| matches!(column, Column::Number(0));
            if columns.len() < 2 || columns.iter().any(is_zero) {
                let problem = "must have the source's column and then the target's, each a name \
                               or a number from 1";
                return Err(SettingError::new("columns", problem));
            }
        }
        Ok(())
    }

    /// Returns the encoding that the setting `encoding` names.
    pub(crate) fn encoding(&self) -> Option<&'static Encoding> {
        let label = self.encoding.as_ref()?;
        Encoding::for_label_no_replacement(label.as_bytes())
    }

    /// Returns whether any setting is given that suggests a table.
    pub(crate) fn describe_a_table(&self) -> bool {
        self.format.is_some()
            || self.delimiter.is_some()
            || self.header.is_some()
            || self.columns.is_some()
    }
}

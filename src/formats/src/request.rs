//! What the caller wants from a set of files.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs::Encoding;
use pipe_messages::{Error, Progress, Result, SettingError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Language;

/// The target "language" of a corpus that has only sources.
pub const NO_TARGET: &str = "none";

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Source, then target.
    pub languages: &'a [Language; 2],
    pub hints: &'a Hints,
    /// Dev and test sets cannot spare a damaged row, and may have several references.
    pub for_scoring: bool,
    /// Where archives are unpacked.
    pub scratch: &'a Path,
    pub progress: &'a dyn Progress,
    pub stop: &'a AtomicBool,
}

impl Request<'_> {
    pub(crate) fn stop_if_requested(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) {
            Err(Error::interrupted("interrupted"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn wants_trees(&self) -> bool {
        self.languages[1].to_string() == crate::TREE
    }

    pub(crate) fn is_monolingual(&self) -> bool {
        self.languages[1].to_string() == NO_TARGET
    }

    /// `en and de`
    pub(crate) fn both_languages(&self) -> String {
        format!("{} and {}", self.languages[0], self.languages[1])
    }
}

/// Settings that overrule what the content suggests.
#[derive(Clone, Default, Serialize)]
pub struct Hints {
    pub format: Option<TextFormat>,
    /// Of files that are not plainly Unicode.
    pub encoding: Option<String>,
    pub delimiter: Option<char>,
    pub header: Option<bool>,
    /// The source's, the target's, and those of further references.
    pub columns: Option<Vec<Column>>,
    pub sheet: Option<String>,
}

/// The formats that have no signature.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TextFormat {
    Text,
    Tsv,
    Csv,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a column's name, or its number")]
pub enum Column {
    /// From 1.
    Number(usize),
    Name(String),
}

impl Hints {
    pub fn check(&self) -> Result<(), SettingError> {
        let known = self.encoding.is_none() || self.encoding().is_some();
        SettingError::unless(
            known,
            "encoding",
            "expected a name such as utf-8, windows-1250, koi8-r or shift_jis",
        )?;
        let usable = self
            .delimiter
            .is_none_or(|mark| mark.is_ascii() && !"\"\r\n".contains(mark));
        SettingError::unless(
            usable,
            "delimiter",
            "must be one ASCII character, and no quote or line break",
        )?;
        let counted = |columns: &Vec<Column>| {
            columns.len() >= 2
                && !columns
                    .iter()
                    .any(|column| matches!(column, Column::Number(0)))
        };
        let problem =
            "must have the source's column and then the target's, each a name or a number from 1";
        SettingError::unless(
            self.columns.as_ref().is_none_or(counted),
            "columns",
            problem,
        )
    }

    pub(crate) fn encoding(&self) -> Option<&'static Encoding> {
        Encoding::for_label_no_replacement(self.encoding.as_ref()?.as_bytes())
    }

    pub(crate) fn describe_a_table(&self) -> bool {
        self.format.is_some()
            || self.delimiter.is_some()
            || self.header.is_some()
            || self.columns.is_some()
    }
}

//! The two languages of a model.

use std::fs;
use std::path::Path;
use std::str::FromStr;

use pipe_messages::{Error, OnPath, Result};
use pipe_runner::Pipeline;
use pipe_stages::stage;
use serde::{Deserialize, Serialize};

use crate::results::nearest_step;

/// The file in which an exported model names its languages.
const FILE: &str = "languages.json";

/// The codes of the language that a model reads, and of the one that it writes.
#[derive(Clone, Serialize, Deserialize)]
pub struct LanguagePair {
    pub source: String,
    pub target: String,
}

impl LanguagePair {
    /// Returns the languages of the corpus on which a pipeline's model is scored.
    pub(crate) fn of_pipeline(pipeline: &Pipeline) -> Option<Self> {
        let corpus = nearest_step(pipeline, &stage::CORPUS)?;
        serde_json::from_value(corpus.stage.keyed_settings()).ok()
    }

    /// Reads the languages of an exported model. Other model folders name none.
    pub(crate) fn of_folder(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        if !path.is_file() {
            return Ok(None);
        }
        let bytes = fs::read(&path).reading(&path)?;
        let damaged = |cause| Error::usage(format!("{}: {cause}", path.display()));
        serde_json::from_slice(&bytes).map_err(damaged)
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(FILE);
        fs::write(&path, format!("{:#}\n", serde_json::json!(self))).writing(&path)
    }
}

impl FromStr for LanguagePair {
    type Err = &'static str;

    /// Reads `SOURCE:TARGET`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_code = |code: &str| {
            !code.is_empty()
                && code
                    .chars()
                    .all(|one| one.is_ascii_alphanumeric() || "-_".contains(one))
        };
        match text.split_once(':') {
            Some((source, target)) if is_code(source) && is_code(target) => Ok(Self {
                source: source.to_owned(),
                target: target.to_owned(),
            }),
            _ => Err("expected two language codes, as in en:de"),
        }
    }
}

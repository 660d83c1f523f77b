//! What the user tells `init` about a corpus.

use std::fmt::{self, Display};

use pipe_formats::Hints;
use pipe_messages::{Error, Result};

use super::TimeLimit;

/// The folder, in the working directory, that the pipeline file is written to.
pub(super) const PIPELINES_FOLDER: &str = "pipelines";

/// The name and the corpus of a new pipeline.
pub struct InitOptions {
    /// The pipeline's name, which is also that of its file.
    pub name: String,
    /// The code of the language to translate from.
    pub source: String,
    /// The code of the language to translate into.
    pub target: String,
    /// The files, folders or patterns of the training data.
    pub train: Vec<String>,
    /// Those of the dev data. If there are none, it is held out of the training data.
    pub dev: Vec<String>,
    /// Those of the test data. If there are none, it is held out of the training data.
    pub test: Vec<String>,
    /// The folder or the Hub name of a model to fine-tune. If it is unset, a new model is trained.
    pub from: Option<String>,
    /// The time that a new model must be trained in. If it is unset, the corpus alone decides.
    pub time_limit: Option<TimeLimit>,
    /// How to read the files, where their content should not decide it.
    pub hints: Hints,
}

/// What a part of a corpus is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    Train,
    Dev,
    Test,
}

impl Split {
    pub const ALL: [Self; 3] = [Self::Train, Self::Dev, Self::Test];
}

impl Display for Split {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Train => "train",
            Self::Dev => "dev",
            Self::Test => "test",
        })
    }
}

impl InitOptions {
    /// Returns the files, folders or patterns that were given for a split.
    pub(super) fn arguments(&self, split: Split) -> &[String] {
        match split {
            Split::Train => &self.train,
            Split::Dev => &self.dev,
            Split::Test => &self.test,
        }
    }

    /// Checks all that can be checked without reading a file.
    pub(super) fn check(&self) -> Result<()> {
        require_plain_word("NAME", &self.name)?;
        require_plain_word("--source", &self.source)?;
        require_plain_word("--target", &self.target)?;
        self.hints
            .check()
            .map_err(|error| Error::usage(format!("--{}: {}", error.path[0], error.problem)))
    }
}

/// Fails unless `word` is safe both as a file's name and inside a TOML string.
fn require_plain_word(argument: &str, word: &str) -> Result<()> {
    let is_plain = |character: char| character.is_alphanumeric() || "-_".contains(character);
    if word.starts_with(char::is_alphanumeric) && word.chars().all(is_plain) {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{argument} `{word}` must have only letters, digits, `_` and `-`"
    )))
}

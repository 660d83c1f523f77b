//! What the caller wants from a set of files.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use pipe_messages::{Error, Progress, Result};

use crate::hints::Hints;
use crate::language::Language;

/// The target "language" of a corpus that has only sources.
pub const NO_TARGET: &str = "none";
/// The target "language" of a corpus of trees.
pub const TREE: &str = "tree";

/// Says what to read from a set of files, and gives the readers what they need to do so.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The source language and the target language.
    pub languages: &'a [Language; 2],
    pub hints: &'a Hints,
    /// Whether this is a dev or test set. There, a damaged row is an error, and further files are
    /// further references.
    pub for_scoring: bool,
    /// The folder where archives are unpacked.
    pub scratch: &'a Path,
    /// Is told what was guessed or left out.
    pub progress: &'a dyn Progress,
    /// Is set when the user interrupts the program.
    pub stop: &'a AtomicBool,
}

impl Request<'_> {
    /// Warns of each of the `labels` that was read as a side whose script it may not have.
    pub(crate) fn warn_of_scripts<'l>(
        &self,
        labels: impl IntoIterator<Item = &'l str>,
        file: &str,
    ) {
        for label in labels {
            if let Some((side, _)) = Language::side_of(self.languages, label)
                && let Some(warning) = self.languages[side.index()].script_warning(label, file)
            {
                self.progress.warn(&warning);
            }
        }
    }

    /// Fails if the user has interrupted the program.
    pub(crate) fn stop_if_requested(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) {
            return Err(Error::interrupted("interrupted"));
        }
        Ok(())
    }

    pub(crate) fn wants_trees(&self) -> bool {
        self.languages[1].to_string() == TREE
    }

    pub(crate) fn is_monolingual(&self) -> bool {
        self.languages[1].to_string() == NO_TARGET
    }

    /// Names the languages for a message, as in `en and de`.
    pub(crate) fn both_languages(&self) -> String {
        let [source, target] = self.languages;
        format!("{source} and {target}")
    }
}

//! A set together with its split and its name, which its inputs and its errors are named after.

use std::slice;

use pipe_contract::{Input, LocalFile};
use pipe_messages::SettingError;
use pipe_text::grammar::Split;

use super::set::Set;

/// The three splits of a corpus.
pub const SPLITS: [Split; 3] = [Split::Train, Split::Dev, Split::Test];

/// Returns the name of a split, which is also that of its setting, its output and its table.
pub fn split_name(split: Split) -> &'static str {
    match split {
        Split::Train => "train",
        Split::Dev => "dev",
        Split::Test => "test",
    }
}

/// One set of a corpus, such as `train.europarl`.
#[derive(Clone, Copy)]
pub struct NamedSet<'a> {
    pub split: Split,
    pub name: &'a str,
    pub settings: &'a Set,
}

impl NamedSet<'_> {
    /// Returns the dotted path of the set among the step's settings, such as `train.europarl`.
    pub fn path(&self) -> String {
        format!("{}.{}", split_name(self.split), self.name)
    }

    /// Returns an input for each reference in the setting `step`.
    pub fn step_inputs(&self) -> Vec<Input> {
        let setting = format!("{}.step", self.path());
        let mut inputs = Vec::new();
        for (number, step) in (1..).zip(self.settings.steps()) {
            let name = format!("{setting}_{number}");
            inputs.push(Input::named_by(&setting, step, &name, Input::ANY));
        }
        inputs
    }

    /// Returns the user's own files that the set reads.
    pub fn local_files(&self) -> Vec<LocalFile> {
        let settings = self.settings;
        if let Some(archive) = &settings.archive {
            self.local_files_of("archive", slice::from_ref(archive))
        } else if settings.download.is_some() {
            Vec::new()
        } else {
            self.local_files_of("files", settings.files.as_deref().unwrap_or_default())
        }
    }

    fn local_files_of(&self, setting: &str, paths: &[String]) -> Vec<LocalFile> {
        let files = paths.iter().map(|written| LocalFile {
            setting: format!("{}.{setting}", self.path()),
            written: written.clone(),
            if_missing: self.settings.if_missing.clone(),
            is_optional: false,
        });
        files.collect()
    }

    /// Checks the set's settings.
    pub fn check(&self) -> Result<(), SettingError> {
        if let Err(error) = self.settings.check_values(self.split) {
            let setting = format!("{}.{}", self.path(), error.path[0]);
            return Err(SettingError::new(&setting, error.problem));
        }
        if let Some(problem) = self.settings.origin_problem() {
            return Err(SettingError::new(&self.path(), problem).remedy(
                "write { files = [FILE] } or { files = [SOURCE, TARGET] }, with `download` or \
                 `archive` if they lie in one, or { download = [SOURCE, TARGET] }",
            ));
        }
        Ok(())
    }
}

//! What the runner hands to a stage for one run of a step.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use pipe_machine::Machine;
use pipe_messages::{Error, OnPath, Progress, Result, words};
use serde_json::Value;

use crate::{HostedFiles, SavedState};

/// Everything that a step may use while it runs: the argument of [`Stage::run`](crate::Stage::run).
///
/// The runner has already checked the inputs for damage, and it publishes the output afterwards.
/// So a simple stage only reads, computes and writes:
///
/// ```ignore
/// fn run(&self, job: &Job) -> Result<Outcome> {
///     let path = job.input("text");
///     let lines = fs::read_to_string(path).reading(path)?.lines().count();
///     job.write("lines.txt", lines.to_string())?;
///     Ok(Outcome::new(words::count(lines, "line")).metric("lines", lines))
/// }
/// ```
pub struct Job<'a> {
    /// The path of each input, by [`Input::name`](crate::Input::name). See [`Self::input`].
    pub inputs: BTreeMap<String, PathBuf>,
    /// A JSON object with the digest of each input and local file, as they appear in the key. With
    /// it, a stage can tell whether saved state was made from the same inputs.
    pub key_inputs: Value,
    /// The user's files, by the setting and the text that declared them, and then by each file's
    /// name. See [`Self::local_files()`].
    pub local_files: BTreeMap<(String, String), BTreeMap<String, PathBuf>>,
    /// What the step's [hosted source](crate::Stage::hosted_source) stands for in the key.
    pub hosted_files: Option<&'a HostedFiles>,
    /// An empty folder for the step's result. It is published to the store if the step succeeds,
    /// and discarded if it fails.
    pub output: &'a Path,
    /// Where to keep work that should outlive an interruption, such as checkpoints. It holds
    /// whatever earlier attempts saved.
    pub saved_state: &'a dyn SavedState,
    /// The device, the threads and the other options of this run. None of them is in the key.
    pub machine: &'a Machine,
    /// Where progress, notes and warnings go. A stage never prints.
    pub progress: &'a dyn Progress,
    /// Set once a signal has asked the program to stop. See [`Self::stop_requested`].
    pub stop: &'a AtomicBool,
    /// The free space on the store's disk when the step began, if it is known. See
    /// [`Self::require_space`].
    pub free_bytes: Option<u64>,
}

impl Job<'_> {
    /// Returns the path of an input. It is a read-only file or folder in the store, as the
    /// [`Output`](crate::Output) that feeds it declares.
    ///
    /// # Panics
    ///
    /// Panics if [`Stage::inputs`](crate::Stage::inputs) declared no input of this name.
    pub fn input(&self, name: &str) -> &Path {
        &self.inputs[name]
    }

    /// Returns the path of an [optional](crate::Input::optional) input, if the step has it.
    pub fn optional_input(&self, name: &str) -> Option<&Path> {
        self.inputs.get(name).map(PathBuf::as_path)
    }

    /// Returns the paths of the files that one [`LocalFile`](crate::LocalFile) stands for, by
    /// name. A folder or a pattern can stand for many.
    ///
    /// # Panics
    ///
    /// Panics if [`Stage::local_files`](crate::Stage::local_files) declared no file with this
    /// `setting` and `written` text.
    pub fn local_files(&self, setting: &str, written: &str) -> &BTreeMap<String, PathBuf> {
        &self.local_files[&(setting.to_owned(), written.to_owned())]
    }

    /// Returns the path of a declared local file, and fails if the user gave a folder or a pattern.
    pub fn one_local_file(&self, setting: &str, written: &str) -> Result<&Path> {
        match self.local_files(setting, written).get(written) {
            Some(path) => Ok(path),
            None => Err(Error::usage(format!(
                "{setting}: {written} is a folder or a pattern, and not one file"
            ))),
        }
    }

    /// Writes a whole file of the given name into the output folder.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.output.join(name);
        fs::write(&path, contents).writing(&path)
    }

    /// Returns whether a signal has asked the program to stop. The stage should then save its
    /// state and return [`Error::interrupted`].
    pub fn stop_requested(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Fails if a signal has asked the program to stop. Call it in long loops that have nothing
    /// to save.
    pub fn stop_if_requested(&self) -> Result<()> {
        if self.stop_requested() {
            return Err(Error::interrupted("interrupted"));
        }
        Ok(())
    }

    /// Fails if the store's disk has less than `bytes` free. Call it before work that writes much.
    ///
    /// `further_remedy` is appended to the usual remedies. It is empty, or like `", or lower
    /// keep"`.
    pub fn require_space(&self, bytes: u64, further_remedy: &str) -> Result<()> {
        if let Some(free_bytes) = self.free_bytes
            && free_bytes < bytes
        {
            let message = format!(
                "needs at least {} on the store's disk, which has {} free",
                words::size(bytes),
                words::size(free_bytes)
            );
            let remedy = format!(
                "free space with `pipe gc`, use a --store on a larger disk{further_remedy}"
            );
            return Err(Error::failure(message).remedy(remedy));
        }
        Ok(())
    }
}

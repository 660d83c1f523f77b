//! Work that a step saves while it runs, so that a later attempt can resume it.

use std::fs;
use std::path::{Path, PathBuf};

use pipe_messages::{OnPath, Result};
use serde_json::Value;

/// A step's saved work, such as checkpoints, finished downloads or translated parts.
///
/// It consists of *entries*, each a named folder. An entry appears whole or not at all, and never
/// changes. To save one, fill a [`draft`](Self::draft) and [`publish`](Self::publish) it. To
/// resume, [`open`](Self::open) it.
///
/// While a step is only planned, every method but `names` and `peek` fails.
pub trait SavedState: Sync {
    /// Returns the names of the entries, sorted.
    fn names(&self) -> Result<Vec<String>>;

    /// Returns the entry's folder if all its files are there and have the right sizes. This is
    /// quick, because it does not check their contents.
    fn peek(&self, name: &str) -> Option<PathBuf>;

    /// Checks the entry's contents, and returns a copy that the caller may move or remove.
    ///
    /// Returns `None` if the entry is missing or damaged. A damaged one is reported to the user
    /// and set aside.
    fn open(&self, name: &str) -> Result<Option<PathBuf>>;

    /// Returns a new, empty folder to fill and then publish.
    fn draft(&self) -> Result<PathBuf>;

    /// Turns a draft into the entry `name`. If that entry already exists and is undamaged, it
    /// stays. Either way the draft's folder is gone afterwards.
    fn publish(&self, draft: &Path, name: &str) -> Result<()>;

    /// Removes an entry, if it exists.
    fn remove(&self, name: &str) -> Result<()>;
}

/// The part of a step's key that its saved state depends on.
pub struct SavedStateKey {
    /// The settings that decide the saved state.
    pub settings: Value,
    /// The names of the inputs that decide it.
    pub inputs: &'static [&'static str],
}

/// What a step would make of its saved state if it ran now.
#[derive(Default)]
pub struct Forecast {
    /// Tells the user which saved work would be used, if any would.
    pub resumes: Option<String>,
    /// Tells the user why the saved work cannot be used, if there is some that cannot.
    pub restarts: Option<String>,
    /// The work that is left, in the unit of [`Outcome::work`](crate::Outcome::work).
    pub work: Option<u64>,
    /// The name of the entry that `pipe path` and `pipe inspect` show while the step is unfinished.
    pub preview: Option<String>,
}

/// Makes the file `from` also available at `to`, and makes the folders above `to`. It uses a hard
/// link, which costs nothing, and copies only where the file system has none.
pub fn link_or_copy(from: &Path, to: &Path) -> Result<()> {
    if let Some(folder) = to.parent() {
        fs::create_dir_all(folder).writing(folder)?;
    }
    if fs::hard_link(from, to).is_err() {
        fs::copy(from, to).writing(to)?;
    }
    Ok(())
}

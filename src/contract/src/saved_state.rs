use std::fs;
use std::path::{Path, PathBuf};

use pipe_messages::{OnPath, Result};

/// Saved work that outlives a process: checkpoints, finished downloads, translated parts.
///
/// An entry is a named folder. It appears whole or not at all, and never changes.
pub trait SavedState: Sync {
    fn names(&self) -> Result<Vec<String>>;

    /// The entry's folder, if its files are there at their sizes.
    fn peek(&self, name: &str) -> Option<PathBuf>;

    /// A rehashed copy of the entry, the caller's to move or remove. A damaged entry is reported and set aside.
    fn open(&self, name: &str) -> Result<Option<PathBuf>>;

    /// An empty folder to fill and then publish.
    fn draft(&self) -> Result<PathBuf>;

    /// Takes the draft away. The first writer of a name wins.
    fn publish(&self, draft: &Path, name: &str) -> Result<()>;

    fn remove(&self, name: &str) -> Result<()>;
}

/// Gives a stored file a second name, at no cost where the file system has hard links.
pub fn link_or_copy(from: &Path, to: &Path) -> Result<()> {
    if let Some(folder) = to.parent() {
        fs::create_dir_all(folder).writing(folder)?;
    }
    fs::hard_link(from, to)
        .or_else(|_| fs::copy(from, to).map(drop))
        .writing(to)
}

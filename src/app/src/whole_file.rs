//! Writes a file whole or not at all.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use pipe_messages::{OnPath, Result};

/// Writes `text` to `path`. If that fails, an earlier file there is left as it was.
pub fn write_whole_file(path: &Path, text: &str) -> Result<()> {
    // A device or a pipe must not be replaced, and has no earlier file to lose.
    if path.exists() && !path.is_file() {
        return fs::write(path, text).writing(path);
    }
    // A symbolic link stays, and the file that it leads to is replaced.
    let target = fs::canonicalize(path).unwrap_or_else(|_| Path::new(".").join(path));
    let folder = target.parent().unwrap_or(Path::new("."));
    let permissions = match fs::metadata(&target) {
        Ok(earlier) => earlier.permissions(),
        Err(_) => Permissions::from_mode(0o666),
    };
    let mut builder = tempfile::Builder::new();
    builder.permissions(permissions);
    let mut draft = builder.tempfile_in(folder).writing(path)?;
    draft.write_all(text.as_bytes()).writing(path)?;
    draft.as_file().sync_all().writing(path)?;
    fs::rename(draft.path(), &target).writing(path)
}

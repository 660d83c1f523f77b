//! Describes the files that only the network has, so that a user can bring them by other means.

use pipe_contract::Job;
use pipe_messages::{Error, words};

use super::Remote;

/// A file that is neither in the store nor in the mirror.
pub struct Missing<'a> {
    pub name: &'a str,
    pub remote: &'a Remote,
    /// What the mirror has instead.
    pub remark: Option<String>,
}

/// Returns the size of all the files, if each has its `bytes`.
pub fn total_bytes(files: &[Missing]) -> Option<u64> {
    files.iter().try_fold(0, |total: u64, file| {
        Some(total.saturating_add(file.remote.bytes?))
    })
}

/// Returns words such as `4 files (1.7 GB)`.
pub fn summary(files: &[Missing]) -> String {
    let count = words::count(files.len(), "file");
    match total_bytes(files) {
        Some(bytes) => format!("{count} ({})", words::size(bytes)),
        None => count,
    }
}

/// Returns the error for files that are needed while the network is forbidden.
pub fn offline_error(job: &Job, files: &[Missing]) -> Error {
    Error::usage(format!(
        "cannot fetch {} while offline:{}",
        summary(files),
        list(files)
    ))
    .remedy(format!("{}; or run without --offline", where_to_put(job)))
}

/// Adds the files that are still needed to the error of a server that cannot be reached.
pub fn unreachable_error(job: &Job, files: &[Missing], cause: &Error) -> Error {
    Error::failure(format!(
        "{cause}; still to fetch, {}:{}",
        summary(files),
        list(files)
    ))
    .remedy(format!("run again to go on; or {}", where_to_put(job)))
}

/// Returns a list item for each file. An error shows each item on a line of its own.
fn list(files: &[Missing]) -> String {
    let mut text = String::new();
    for Missing {
        name,
        remote,
        remark,
    } in files
    {
        let size = remote.bytes.map_or("size unknown".to_owned(), words::size);
        text += &format!("\n  - {}: {size}, {}", remote.label(name), remote.url);
        if let Some(remark) = remark {
            text += &format!(" ({remark})");
        }
    }
    text
}

fn where_to_put(job: &Job) -> String {
    let folder = match &job.machine.mirror {
        Some(mirror) => format!("the mirror, {}", mirror.display()),
        None => "a folder that you then name with --mirror or PIPE_MIRROR".to_owned(),
    };
    format!(
        "fetch each file elsewhere, keep the name that its URL ends with, and put it in {folder}"
    )
}

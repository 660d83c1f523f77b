//! Describes the files that only the network has, so that a user can bring them by other means.

use pipe_contract::Job;
use pipe_messages::{Error, words};

use super::settings::RemoteFile;

/// A file that is neither in the store nor in the mirror.
pub struct MissingFile<'a> {
    /// Its name in the setting `files`.
    pub name: &'a str,
    pub remote: &'a RemoteFile,
    /// What the mirror has instead, if there is a mirror.
    pub remark: Option<String>,
}

/// Returns the size of all the files, if each has its `bytes`.
pub fn total_bytes(files: &[MissingFile]) -> Option<u64> {
    let mut total: u64 = 0;
    for file in files {
        total = total.saturating_add(file.remote.bytes?);
    }
    Some(total)
}

/// Returns words such as `4 files (1.7 GB)`.
pub fn summary(files: &[MissingFile]) -> String {
    let count = words::count(files.len(), "file");
    match total_bytes(files) {
        Some(bytes) => format!("{count} ({})", words::size(bytes)),
        None => count,
    }
}

/// Returns the error for files that are needed while the network is forbidden.
pub fn offline_error(job: &Job, files: &[MissingFile]) -> Error {
    let problem = format!(
        "cannot fetch {} while offline:{}",
        summary(files),
        list(files)
    );
    let remedy = format!("{}; or run without --offline", how_to_fetch_by_hand(job));
    Error::usage(problem).remedy(remedy)
}

/// Adds the files that are still needed to the error of a server that cannot be reached.
pub fn unreachable_error(job: &Job, files: &[MissingFile], cause: &Error) -> Error {
    let problem = format!(
        "{cause}; still to fetch, {}:{}",
        summary(files),
        list(files)
    );
    let remedy = format!("run again to go on; or {}", how_to_fetch_by_hand(job));
    Error::failure(problem).remedy(remedy)
}

/// Returns a list with one line for each file.
fn list(files: &[MissingFile]) -> String {
    let mut text = String::new();
    for file in files {
        let remote = file.remote;
        let size = remote.bytes.map_or("size unknown".to_owned(), words::size);
        text += &format!("\n  - {}: {size}, {}", remote.label(file.name), remote.url);
        if let Some(remark) = &file.remark {
            text += &format!(" ({remark})");
        }
    }
    text
}

fn how_to_fetch_by_hand(job: &Job) -> String {
    let folder = match &job.machine.mirror {
        Some(mirror) => format!("the mirror, {}", mirror.display()),
        None => "a folder that you then name with --mirror or PIPE_MIRROR".to_owned(),
    };
    format!(
        "fetch each file elsewhere, keep the name that its URL ends with, and put it in {folder}"
    )
}

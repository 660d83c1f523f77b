//! Takes each file from the first source that has it: the store, the mirror or the network.
//!
//! A file that has been fetched once is an entry of the saved state, named by its checksum.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use pipe_contract::{Job, link_or_copy};
use pipe_hash::Digest;
use pipe_messages::{Error, ErrorKind, OnPath, Result};

use super::http::{StepProgress, Transfer};
use super::mirror::{Lookup, Mirror};
use super::missing::{self, MissingFile};
use super::partial::{ENTRY_FILE, PartialFile};
use super::retry::{self, Fetched};
use super::settings::{RemoteFile, Timeouts};

/// Where the files of one step come from.
pub struct Sources<'a> {
    job: &'a Job<'a>,
    timeouts: Timeouts,
    /// The mirror, which is listed only when the first file turns out not to be in the store.
    mirror: Option<Mirror>,
    /// The files that the network has yet to bring.
    missing: Vec<MissingFile<'a>>,
    /// The size of the files that the network has brought.
    fetched_bytes: u64,
}

impl<'a> Sources<'a> {
    /// Finds out which files need the network, and copies nothing. Offline, it fails if any does.
    pub fn find(
        job: &'a Job<'a>,
        files: &'a BTreeMap<String, RemoteFile>,
        timeouts: Timeouts,
    ) -> Result<Self> {
        let mut sources = Self {
            job,
            timeouts,
            mirror: None,
            missing: Vec::new(),
            fetched_bytes: 0,
        };
        for (name, remote) in files {
            if is_stored(job, remote) {
                continue;
            }
            let lookup = sources
                .mirror()?
                .check(job, remote)
                .map_err(|error| error.within(remote.label(name)))?;
            if let Lookup::Absent { remark } = lookup {
                sources.missing.push(MissingFile {
                    name,
                    remote,
                    remark,
                });
            }
        }
        if !sources.missing.is_empty() {
            sources.require_network()?;
            let summary = missing::summary(&sources.missing);
            job.progress.note(&format!("fetching {summary}"));
        }
        Ok(sources)
    }

    /// Puts the file at `destination` and in the store, and returns its digest.
    pub fn provide(
        &mut self,
        name: &'a str,
        remote: &'a RemoteFile,
        destination: &Path,
    ) -> Result<Digest> {
        let found = self
            .copy_or_fetch(name, remote, destination)
            .map_err(|error| error.within(remote.label(name)))?;
        self.missing.retain(|file| file.name != name);
        Ok(found)
    }

    fn copy_or_fetch(
        &mut self,
        name: &'a str,
        remote: &'a RemoteFile,
        destination: &Path,
    ) -> Result<Digest> {
        let job = self.job;
        if let Some(pinned) = remote.sha256
            && let Some(saved) = job.saved_state.open(&pinned.to_string())?
        {
            link_or_copy(&saved.join(ENTRY_FILE), destination)?;
            return Ok(pinned);
        }
        let draft = job.saved_state.draft()?;
        let content = draft.join(ENTRY_FILE);
        let found = match self.mirror()?.copy(job, remote, &content)? {
            Lookup::Found(found) => found,
            Lookup::Absent { remark } => {
                // The file moves to the front of the list. It is new there if its stored copy has
                // turned out to be damaged.
                let file = MissingFile {
                    name,
                    remote,
                    remark,
                };
                self.missing.retain(|other| other.name != name);
                self.missing.insert(0, file);
                self.fetch_first_missing(&content)?
            }
        };
        link_or_copy(&content, destination)?;
        job.saved_state.publish(&draft, &found.to_string())?;
        Ok(found)
    }

    fn mirror(&mut self) -> Result<&Mirror> {
        if self.mirror.is_none()
            && let Some(folder) = &self.job.machine.mirror
        {
            self.mirror = Some(Mirror::open(folder)?);
        }
        Ok(self.mirror.get_or_insert_default())
    }

    fn require_network(&self) -> Result<()> {
        if self.job.machine.offline {
            Err(missing::offline_error(self.job, &self.missing))
        } else {
            Ok(())
        }
    }

    /// Downloads the first file of `self.missing` to `path`, and returns its digest.
    fn fetch_first_missing(&mut self, path: &Path) -> Result<Digest> {
        self.require_network()?;
        let remote = self.missing[0].remote;
        let step_progress = StepProgress {
            bytes_before: self.fetched_bytes,
            stated_bytes: remote.bytes,
            bytes_after: missing::total_bytes(&self.missing[1..]),
        };
        let file = PartialFile::open(self.job.saved_state, path, remote.sha256)?;
        let mut transfer = Transfer::new(self.job, file, self.timeouts.stall, step_progress)?;
        let error = match retry::fetch(&mut transfer, remote, self.timeouts.retry) {
            Ok(Fetched::Whole(found)) => {
                transfer.file.remove_segments()?;
                self.fetched_bytes += fs::metadata(path).reading(path)?.len();
                return Ok(found);
            }
            Ok(Fetched::Unavailable(cause)) => self.explain(cause),
            Err(error) => error,
        };
        // A failure to save what has arrived must not hide the cause.
        let _ = transfer.file.save_segment();
        Err(error)
    }

    /// Adds what a user needs to know to the error of the first missing file's servers.
    fn explain(&self, cause: Error) -> Error {
        // A wrong URL or checksum is a usage error, and fetching by hand would not help with it.
        let is_unreachable = cause.kind == ErrorKind::Failure;
        if is_unreachable {
            return missing::unreachable_error(self.job, &self.missing, &cause);
        }
        match &self.missing[0].remark {
            Some(remark) => Error {
                message: format!("{cause}; {remark}"),
                ..cause
            },
            None => cause,
        }
    }
}

fn is_stored(job: &Job, remote: &RemoteFile) -> bool {
    let Some(pinned) = remote.sha256 else {
        return false;
    };
    job.saved_state.peek(&pinned.to_string()).is_some()
}

//! Takes each file from the first source that has it: the store, the mirror or the network.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use pipe_contract::{Job, link_or_copy};
use pipe_hash::Digest;
use pipe_messages::{Error, ErrorKind, OnPath, Result};

use super::http::{Position, Transfer};
use super::mirror::{Lookup, Mirror};
use super::missing::{self, Missing};
use super::partial::Partial;
use super::retry::{self, Fetched};
use super::{CONTENT, Remote, Timeouts};

/// Where the files of one step come from.
pub struct Sources<'a> {
    job: &'a Job<'a>,
    timeouts: Timeouts,
    /// It is listed only once a file is not in the store.
    mirror: Option<Mirror>,
    /// The files that the network has yet to bring.
    missing: Vec<Missing<'a>>,
    /// The size of the files that the network has brought.
    fetched_bytes: u64,
}

impl<'a> Sources<'a> {
    /// Finds out which files need the network, and copies nothing. Offline, it fails if any does.
    pub fn find(
        job: &'a Job<'a>,
        files: &'a BTreeMap<String, Remote>,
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
            let is_stored = remote
                .sha256
                .is_some_and(|pinned| job.saved_state.peek(&pinned.to_string()).is_some());
            if is_stored {
                continue;
            }
            let lookup = sources
                .mirror()?
                .check(job, remote)
                .map_err(|error| error.within(remote.label(name)))?;
            if let Lookup::Absent { remark } = lookup {
                sources.missing.push(Missing {
                    name,
                    remote,
                    remark,
                });
            }
        }
        if !sources.missing.is_empty() {
            sources.require_network()?;
            job.progress
                .note(&format!("fetching {}", missing::summary(&sources.missing)));
        }
        Ok(sources)
    }

    /// Puts the file at `destination` and in the store, and returns its digest.
    pub fn provide(
        &mut self,
        name: &'a str,
        remote: &'a Remote,
        destination: &Path,
    ) -> Result<Digest> {
        let found = self
            .take(name, remote, destination)
            .map_err(|error| error.within(remote.label(name)))?;
        self.missing.retain(|file| file.name != name);
        Ok(found)
    }

    fn take(&mut self, name: &'a str, remote: &'a Remote, destination: &Path) -> Result<Digest> {
        let job = self.job;
        if let Some(pinned) = remote.sha256
            && let Some(saved) = job.saved_state.open(&pinned.to_string())?
        {
            link_or_copy(&saved.join(CONTENT), destination)?;
            return Ok(pinned);
        }
        let draft = job.saved_state.draft()?;
        let content = draft.join(CONTENT);
        let found = match self.mirror()?.copy(job, remote, &content)? {
            Lookup::Found(found) => found,
            Lookup::Absent { remark } => {
                // The file goes first in the list. It is new there if its stored copy has turned out to be damaged.
                self.missing.retain(|file| file.name != name);
                self.missing.insert(
                    0,
                    Missing {
                        name,
                        remote,
                        remark,
                    },
                );
                self.fetch_first_missing(&content)?
            }
        };
        link_or_copy(&content, destination)?;
        job.saved_state.publish(&draft, &found.to_string())?;
        Ok(found)
    }

    fn mirror(&mut self) -> Result<&Mirror> {
        if let (None, Some(folder)) = (&self.mirror, &self.job.machine.mirror) {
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

    fn fetch_first_missing(&mut self, path: &Path) -> Result<Digest> {
        self.require_network()?;
        let remote = self.missing[0].remote;
        let position = Position {
            bytes_before: self.fetched_bytes,
            own_bytes: remote.bytes,
            bytes_after: missing::total_bytes(&self.missing[1..]),
        };
        let file = Partial::open(self.job.saved_state, path, remote.sha256)?;
        let mut transfer = Transfer::new(self.job, file, self.timeouts.stall, position)?;
        let error = match retry::fetch(&mut transfer, remote, self.timeouts.retry) {
            Ok(Fetched::Whole(found)) => {
                transfer.file.remove_pieces()?;
                self.fetched_bytes += fs::metadata(path).reading(path)?.len();
                return Ok(found);
            }
            Ok(Fetched::Unavailable(cause)) => self.explain(cause),
            Err(error) => error,
        };
        // A failure to save what has arrived must not hide the cause.
        drop(transfer.file.save());
        Err(error)
    }

    /// Adds what a user needs to know to the error of the first missing file's servers.
    fn explain(&self, cause: Error) -> Error {
        if cause.kind == ErrorKind::Failure {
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

//! Copies outputs and saved state from a remote into a store.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use pipe_hash::Digest;
use pipe_messages::{OnPath, Progress, Result, words};
use pipe_store::{Checksum, Incoming, Lease, Manifest, Record};

use crate::documents::Remote;
use crate::parts::{PART_BYTES, PARTS_AT_ONCE, Part, Transferred, folder_of, parts_of};

/// Whether the remote had what was asked for.
#[must_use]
pub enum Fetched {
    /// It is in the store now.
    Whole,
    /// The remote lacks the file that this sentence names, so nothing has entered the store.
    Missing(String),
    /// That file has the wrong bytes on the remote, so nothing has entered the store.
    Damaged(String),
}

/// Fetches what a store lacks.
pub struct Download<'a> {
    remote: &'a Remote,
    incoming: Incoming<'a>,
    progress: &'a dyn Progress,
    pub transferred: Transferred,
}

impl<'a> Download<'a> {
    /// Waits until no other process is downloading into the store.
    pub fn new(
        remote: &'a Remote,
        lease: &'a Lease<'a>,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let incoming = lease.incoming(|| remote.bucket.require_no_signal())?;
        progress.begin(0, None, "bytes");
        Ok(Self {
            remote,
            incoming,
            progress,
            transferred: Transferred::default(),
        })
    }

    pub fn remote(&self) -> &'a Remote {
        self.remote
    }

    /// Brings a record and its output into the store, unless they are there.
    pub fn output(&mut self, record: &Record) -> Result<Fetched> {
        if self.incoming.has_output(record)? {
            return Ok(Fetched::Whole);
        }
        let fetched = self.files(&record.files)?;
        match fetched {
            Fetched::Whole => self.incoming.publish_output(record)?,
            Fetched::Missing(_) | Fetched::Damaged(_) => self.remote.mark_unusable(record.output),
        }
        Ok(fetched)
    }

    /// Brings in the entries of some saved state that the store lacks. One that is unusable does not
    /// keep out the others.
    pub fn saved_state(&mut self, key: Digest) -> Result<Fetched> {
        let mut outcome = Fetched::Whole;
        for listed in self.remote.saved_entries(key)? {
            for (name, files) in &listed.entries {
                if self.incoming.has_entry(key, name) {
                    continue;
                }
                match self.files(files)? {
                    Fetched::Whole => self.incoming.publish_entry(key, &listed, name)?,
                    unusable => outcome = unusable,
                }
            }
        }
        Ok(outcome)
    }

    /// Completes and checks each of the files, in the store's folder for incoming ones.
    fn files(&mut self, files: &Manifest) -> Result<Fetched> {
        for (name, checksum) in files.checksums() {
            if self.incoming.has_file(checksum)? {
                continue;
            }
            let path = self.incoming.partial_path(checksum);
            let name = words::printable(name);
            let place = format!("{}/{}", self.remote.name(), folder_of(checksum));
            if !self.complete(&path, checksum)? {
                return Ok(Fetched::Missing(format!("{name} is missing at {place}")));
            }
            if !self.incoming.accept(checksum)? {
                return Ok(Fetched::Damaged(format!("{name} is damaged at {place}")));
            }
            self.transferred.files += 1;
        }
        Ok(Fetched::Whole)
    }

    /// Appends the parts that the file at `path` lacks. Returns whether the remote has them all.
    fn complete(&mut self, path: &Path, checksum: Checksum) -> Result<bool> {
        let opened = File::options().create(true).append(true).open(path);
        let mut file = opened.writing(path)?;
        let whole_parts = file.metadata().reading(path)?.len() / PART_BYTES;
        file.set_len(whole_parts * PART_BYTES).writing(path)?;

        let path_of = |part: Part| format!("{}/{}", folder_of(checksum), part.number);
        let mut missing = parts_of(checksum, whole_parts).map(path_of).peekable();
        while missing.peek().is_some() {
            let paths: Vec<String> = missing.by_ref().take(PARTS_AT_ONCE).collect();
            for part in self.remote.bucket.get_all(&paths)? {
                let Some(bytes) = part else {
                    fs::remove_file(path).writing(path)?;
                    return Ok(false);
                };
                file.write_all(&bytes).writing(path)?;
                self.transferred.bytes += bytes.len() as u64;
            }
            self.progress.advance(self.transferred.bytes, "");
        }
        Ok(true)
    }
}

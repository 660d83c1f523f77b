//! Holds a file while it arrives, and saves it in segments, so that a kill loses at most the last.
//!
//! Each segment is an entry of the saved state. The first is named `SHA256.partial`, and each later
//! one `SHA256.partial-OFFSET`.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use pipe_contract::SavedState;
use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};

/// The one file of each entry in the saved state, whether that holds a segment or a whole download.
pub const ENTRY_FILE: &str = "content";

// A segment is saved when it has this many bytes, or after this long.
const SEGMENT_BYTES: u64 = 32 << 20;
const SEGMENT_TIME: Duration = Duration::from_secs(30);

/// The beginning of a file that is being downloaded.
pub struct PartialFile<'a> {
    saved_state: &'a dyn SavedState,
    path: &'a Path,
    file: File,
    /// The start of its segments' names. A file without a checksum has none and is not saved, since
    /// a later run could not tell whether the server still has the same file.
    segment_prefix: Option<String>,
    length: u64,
    /// How many of the bytes are in saved segments.
    saved_length: u64,
    last_save: Instant,
}

impl<'a> PartialFile<'a> {
    /// Creates the file at `path`, with the segments that earlier runs saved under `checksum`.
    pub fn open(
        saved_state: &'a dyn SavedState,
        path: &'a Path,
        checksum: Option<Digest>,
    ) -> Result<Self> {
        // A file cannot be opened both to append and to truncate, so it is emptied first.
        File::create(path).writing(path)?;
        let file = File::options()
            .read(true)
            .append(true)
            .open(path)
            .writing(path)?;
        let mut partial = Self {
            saved_state,
            path,
            file,
            segment_prefix: checksum.map(|digest| format!("{digest}.partial")),
            length: 0,
            saved_length: 0,
            last_save: Instant::now(),
        };
        partial.load_segments()?;
        Ok(partial)
    }

    fn load_segments(&mut self) -> Result<()> {
        while let Some(name) = self.next_segment_name()
            && let Some(folder) = self.saved_state.open(&name)?
        {
            let segment_path = folder.join(ENTRY_FILE);
            let mut segment = File::open(&segment_path).reading(&segment_path)?;
            self.length += io::copy(&mut segment, &mut self.file).writing(self.path)?;
            self.saved_length = self.length;
            fs::remove_dir_all(&folder).writing(&folder)?;
        }
        Ok(())
    }

    /// Returns the name of the segment that starts where the saved ones end.
    fn next_segment_name(&self) -> Option<String> {
        let prefix = self.segment_prefix.as_ref()?;
        match self.saved_length {
            0 => Some(prefix.clone()),
            offset => Some(format!("{prefix}-{offset}")),
        }
    }

    /// Returns how many bytes have arrived.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Returns the SHA-256 of the bytes that have arrived.
    pub fn digest(&self) -> Result<Digest> {
        Digest::of_file(self.path).reading(self.path)
    }

    /// Appends `bytes`, and saves a segment if one is due.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).writing(self.path)?;
        self.length += bytes.len() as u64;
        let unsaved_bytes = self.length - self.saved_length;
        if unsaved_bytes >= SEGMENT_BYTES || self.last_save.elapsed() >= SEGMENT_TIME {
            self.save_segment()?;
        }
        Ok(())
    }

    /// Saves the bytes after the last segment as a new one.
    pub fn save_segment(&mut self) -> Result<()> {
        if self.length == self.saved_length {
            return Ok(());
        }
        let Some(name) = self.next_segment_name() else {
            return Ok(());
        };
        let draft = self.saved_state.draft()?;
        let mut segment = File::create(draft.join(ENTRY_FILE)).writing(&draft)?;
        let first_unsaved = SeekFrom::Start(self.saved_length);
        self.file.seek(first_unsaved).reading(self.path)?;
        io::copy(&mut self.file, &mut segment).writing(&draft)?;
        drop(segment);
        self.saved_state.publish(&draft, &name)?;
        self.saved_length = self.length;
        self.last_save = Instant::now();
        Ok(())
    }

    /// Empties the file, and removes its segments.
    pub fn restart(&mut self) -> Result<()> {
        self.length = 0;
        self.saved_length = 0;
        self.file.set_len(0).writing(self.path)?;
        self.remove_segments()
    }

    /// Removes the file's segments from the saved state.
    pub fn remove_segments(&self) -> Result<()> {
        let Some(prefix) = &self.segment_prefix else {
            return Ok(());
        };
        for name in self.saved_state.names()? {
            if name.starts_with(prefix) {
                self.saved_state.remove(&name)?;
            }
        }
        Ok(())
    }
}

//! A file in transit. It goes onto the shelf piece by piece, so that not even a kill costs more than the last piece.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use pipe_contract::SavedState;
use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};

use super::CONTENT;

const PIECE_BYTES: u64 = 32 << 20;
const PIECE_TIME: Duration = Duration::from_secs(30);

pub struct Partial<'a> {
    saved_state: &'a dyn SavedState,
    path: &'a Path,
    file: File,
    /// Of its pieces' names. Unset without a checksum, since nothing could tell that a later run gets the same file.
    prefix: Option<String>,
    length: u64,
    saved: u64,
    last_save: Instant,
}

impl<'a> Partial<'a> {
    /// Starts with the pieces that earlier runs saved.
    pub fn open(
        saved_state: &'a dyn SavedState,
        path: &'a Path,
        expected: Option<Digest>,
    ) -> Result<Self> {
        File::create(path).writing(path)?;
        let file = File::options()
            .read(true)
            .append(true)
            .open(path)
            .writing(path)?;
        let prefix = expected.map(|digest| format!("{digest}.partial"));
        let mut partial = Self {
            saved_state,
            path,
            file,
            prefix,
            length: 0,
            saved: 0,
            last_save: Instant::now(),
        };
        while let Some(folder) = partial
            .next_piece()
            .map(|name| saved_state.open(&name))
            .transpose()?
            .flatten()
        {
            let piece = folder.join(CONTENT);
            partial.length += io::copy(&mut File::open(&piece).reading(&piece)?, &mut partial.file)
                .writing(path)?;
            partial.saved = partial.length;
            std::fs::remove_dir_all(&folder).writing(&folder)?;
        }
        Ok(partial)
    }

    fn next_piece(&self) -> Option<String> {
        self.prefix.as_ref().map(|prefix| {
            if self.saved == 0 {
                prefix.clone()
            } else {
                format!("{prefix}-{}", self.saved)
            }
        })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn digest(&self) -> Result<Digest> {
        Digest::of_file(self.path).reading(self.path)
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).writing(self.path)?;
        self.length += bytes.len() as u64;
        if self.length - self.saved >= PIECE_BYTES || self.last_save.elapsed() >= PIECE_TIME {
            self.save()
        } else {
            Ok(())
        }
    }

    pub fn save(&mut self) -> Result<()> {
        let Some(name) = self.next_piece().filter(|_| self.length > self.saved) else {
            return Ok(());
        };
        let draft = self.saved_state.draft()?;
        self.file
            .seek(SeekFrom::Start(self.saved))
            .reading(self.path)?;
        io::copy(
            &mut self.file,
            &mut File::create(draft.join(CONTENT)).writing(&draft)?,
        )
        .writing(&draft)?;
        self.saved_state.publish(&draft, &name)?;
        (self.saved, self.last_save) = (self.length, Instant::now());
        Ok(())
    }

    pub fn restart(&mut self) -> Result<()> {
        (self.length, self.saved) = (0, 0);
        self.file.set_len(0).writing(self.path)?;
        self.remove_pieces()
    }

    pub fn remove_pieces(&self) -> Result<()> {
        let is_piece = |name: &&String| {
            self.prefix
                .as_ref()
                .is_some_and(|prefix| name.starts_with(prefix))
        };
        self.saved_state
            .names()?
            .iter()
            .filter(is_piece)
            .try_for_each(|name| self.saved_state.remove(name))
    }
}

//! What can be wrong with a stored file.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use pipe_messages::{Error, Result};

/// A stored file that could not be shown to be as it was published.
#[derive(Clone, Debug)]
pub struct Damage {
    /// The path of the file.
    pub path: PathBuf,
    pub(crate) problem: Problem,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Problem {
    Missing,
    OtherSize,
    OtherBytes,
    /// One of the store's own JSON files does not parse, or does not match its checksum.
    Malformed,
    /// The system would not let the file be read, for this reason. The file may well be whole.
    Unreadable(String),
}

impl Problem {
    pub fn of_io_error(cause: &io::Error) -> Self {
        match cause.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Self::Missing,
            _ => Self::Unreadable(cause.to_string()),
        }
    }
}

impl Damage {
    /// Returns whether the file is known to be bad, and was not merely unreadable.
    pub fn is_proven(&self) -> bool {
        !matches!(self.problem, Problem::Unreadable(_))
    }

    /// Fails if the file was merely unreadable. Call this before anything is moved or rebuilt.
    pub fn proven(self) -> Result<Self> {
        if self.is_proven() {
            return Ok(self);
        }
        Err(Error::failure(self).remedy("check its permissions and its disk; nothing was moved"))
    }
}

impl Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        match &self.problem {
            Problem::Missing => write!(formatter, "{path} is missing"),
            Problem::OtherSize => write!(formatter, "{path} is damaged: its size has changed"),
            Problem::OtherBytes => write!(formatter, "{path} is damaged: its bytes have changed"),
            Problem::Malformed => write!(formatter, "{path} is damaged"),
            Problem::Unreadable(cause) => write!(formatter, "cannot read {path}: {cause}"),
        }
    }
}

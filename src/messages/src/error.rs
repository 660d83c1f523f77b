use std::fmt::{self, Display};
use std::io;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The user's call, settings or data are wrong.
    Usage,
    /// A signal stopped the work, and the same command goes on with it.
    Interrupted,
    /// A GPU is full. Smaller pieces of the same work may fit.
    OutOfMemory,
    Failure,
}

/// A cause, and where one is known, its remedy.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub remedy: Option<String>,
}

impl Error {
    /// `EX_TEMPFAIL`: run the same command again.
    pub const INTERRUPTED: u8 = 75;

    pub fn usage(message: impl Display) -> Self {
        Self {
            kind: ErrorKind::Usage,
            message: message.to_string(),
            remedy: None,
        }
    }

    pub fn failure(message: impl Display) -> Self {
        Self {
            kind: ErrorKind::Failure,
            ..Self::usage(message)
        }
    }

    pub fn out_of_memory(message: impl Display) -> Self {
        Self {
            kind: ErrorKind::OutOfMemory,
            ..Self::usage(message)
        }
        .remedy("stop other programs on the GPU, make the model smaller, or use --device cpu")
    }

    pub fn interrupted(message: impl Display) -> Self {
        Self {
            kind: ErrorKind::Interrupted,
            ..Self::usage(message)
        }
        .remedy("run the same command to go on")
    }

    /// For a panic.
    pub fn own_fault() -> Self {
        Self::failure("stopped by a fault in pipe itself").remedy("please report it")
    }

    pub fn exit_code(&self) -> u8 {
        match self.kind {
            ErrorKind::Usage => 2,
            ErrorKind::Interrupted => Self::INTERRUPTED,
            ErrorKind::OutOfMemory | ErrorKind::Failure => 1,
        }
    }

    /// A file that was written by a later release.
    pub fn newer_format(path: &Path, found: u64, known: u64) -> Self {
        Self::usage(format!(
            "{} has format version {found}, and this pipe reads up to {known}",
            path.display()
        ))
        .remedy("upgrade pipe")
    }

    pub fn remedy(self, remedy: impl Display) -> Self {
        Self {
            remedy: Some(remedy.to_string()),
            ..self
        }
    }

    /// Says where it happened: a step, a set or a file.
    pub fn within(self, place: impl Display) -> Self {
        Self {
            message: format!("{place}: {}", self.message),
            ..self
        }
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Names the file in an I/O error.
pub trait OnPath<T> {
    fn reading(self, path: &Path) -> Result<T>;
    fn writing(self, path: &Path) -> Result<T>;
}

impl<T> OnPath<T> for io::Result<T> {
    fn reading(self, path: &Path) -> Result<T> {
        use io::ErrorKind::*;
        self.map_err(|cause| {
            let message = format!("cannot read {}: {cause}", path.display());
            match cause.kind() {
                NotFound => Error::usage(format!("{} does not exist", path.display()))
                    .remedy("check the path"),
                PermissionDenied | IsADirectory | NotADirectory => Error::usage(message),
                InvalidData | InvalidInput | UnexpectedEof => {
                    Error::usage(message).remedy("the file is damaged or cut short; replace it")
                }
                _ => Error::failure(message),
            }
        })
    }

    fn writing(self, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            let error = Error::failure(format!("cannot write {}: {cause}", path.display()));
            match cause.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => error.remedy(
                    "free some space, with `pipe gc` for one, and run the same command to go on",
                ),
                _ => error,
            }
        })
    }
}

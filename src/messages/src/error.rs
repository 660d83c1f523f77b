//! The error type of the whole program, and the wording of I/O errors.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

/// A result whose error is an [`Error`], unless another type is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an error, which decides the program's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The user's command, settings or data are wrong.
    Usage,
    /// A signal stopped the work, and the same command resumes it.
    Interrupted,
    /// A GPU's memory is full. The same work may fit in smaller batches.
    OutOfMemory,
    /// Anything else went wrong, such as a disk, the network or the program itself.
    Failure,
}

/// An error as the user reads it: what went wrong and, where that is known, what to do about it.
#[derive(Clone, Debug)]
pub struct Error {
    /// The class of the error.
    pub kind: ErrorKind,
    /// What went wrong.
    pub message: String,
    /// What the user can do about it.
    pub remedy: Option<String>,
}

impl Error {
    /// The exit code after an interruption. It is `EX_TEMPFAIL`, which asks for the same command
    /// to be run again.
    pub const INTERRUPTED: u8 = 75;

    /// Returns an error of the given kind, without a remedy.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            remedy: None,
        }
    }

    /// Returns an error for a mistake in the user's command, settings or data.
    pub fn usage(message: impl Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    /// Returns an error for a failure that is not the user's mistake.
    pub fn failure(message: impl Display) -> Self {
        Self::new(ErrorKind::Failure, message)
    }

    /// Returns an error for a GPU whose memory is full.
    pub fn out_of_memory(message: impl Display) -> Self {
        Self::new(ErrorKind::OutOfMemory, message)
            .remedy("stop other programs on the GPU, make the model smaller, or use --device cpu")
    }

    /// Returns an error for work that a signal stopped.
    pub fn interrupted(message: impl Display) -> Self {
        Self::new(ErrorKind::Interrupted, message).remedy("run the same command to resume")
    }

    /// Returns the error that stands for a caught panic.
    pub fn own_fault() -> Self {
        Self::failure("stopped by a fault in pipe itself").remedy("please report it")
    }

    /// Returns an error for a file that a later release wrote, in format version `found`. This
    /// release reads versions up to `known`.
    pub fn newer_format(path: &Path, found: u64, known: u64) -> Self {
        let message = format!(
            "{} has format version {found}, and this pipe reads up to {known}",
            path.display()
        );
        Self::usage(message).remedy("upgrade pipe")
    }

    /// Returns the code that the program exits with after this error.
    pub fn exit_code(&self) -> u8 {
        match self.kind {
            ErrorKind::Usage => 2,
            ErrorKind::Interrupted => Self::INTERRUPTED,
            ErrorKind::OutOfMemory | ErrorKind::Failure => 1,
        }
    }

    /// Sets what the user can do about the error, and replaces any earlier remedy.
    pub fn remedy(self, remedy: impl Display) -> Self {
        Self {
            remedy: Some(remedy.to_string()),
            ..self
        }
    }

    /// Prefixes the message with where the error happened, such as a step, a data set or a file.
    pub fn within(self, context: impl Display) -> Self {
        Self {
            message: format!("{context}: {}", self.message),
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

/// Turns an I/O error into an [`Error`] that names the file, as in `fs::read(path).reading(path)`.
pub trait OnPath<T> {
    /// Reports the error as a failure to read `path`.
    fn reading(self, path: &Path) -> Result<T>;

    /// Reports the error as a failure to write `path`.
    fn writing(self, path: &Path) -> Result<T>;
}

impl<T> OnPath<T> for io::Result<T> {
    fn reading(self, path: &Path) -> Result<T> {
        self.map_err(|cause| read_error(path, &cause))
    }

    fn writing(self, path: &Path) -> Result<T> {
        self.map_err(|cause| write_error(path, &cause))
    }
}

fn read_error(path: &Path, cause: &io::Error) -> Error {
    let message = format!("cannot read {}: {cause}", path.display());
    match cause.kind() {
        io::ErrorKind::NotFound => {
            Error::usage(format!("{} does not exist", path.display())).remedy("check the path")
        }
        io::ErrorKind::PermissionDenied
        | io::ErrorKind::IsADirectory
        | io::ErrorKind::NotADirectory => Error::usage(message),
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof => {
            Error::usage(message).remedy("the file is damaged or cut short; replace it")
        }
        _ => Error::failure(message),
    }
}

fn write_error(path: &Path, cause: &io::Error) -> Error {
    let error = Error::failure(format!("cannot write {}: {cause}", path.display()));
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => error.remedy(
            "free some space, for example with `pipe gc`, and run the same command to resume",
        ),
        _ => error,
    }
}

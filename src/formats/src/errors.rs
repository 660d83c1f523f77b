//! The errors that every reader can meet.

use std::fmt::Display;
use std::io;
use std::path::Path;

use pipe_messages::{Error, OnPath, Result, catch_panic};

/// Returns the error for a file that a decompressor or a parser cannot make sense of.
pub fn damaged(file: &str, cause: impl Display) -> Error {
    Error::usage(format!("cannot read {file}: {cause}"))
        .remedy("the file is damaged or cut short; replace it")
}

/// Converts the error of a stream, which may come from this crate, the system or a decompressor.
pub fn read_error(file: &str, cause: io::Error) -> Error {
    let inner = cause.get_ref();
    if let Some(own) = inner.and_then(|inner| inner.downcast_ref::<Error>()) {
        return own.clone();
    }
    if cause.raw_os_error().is_some() {
        return Err::<(), _>(cause).reading(Path::new(file)).unwrap_err();
    }
    damaged(file, cause)
}

/// Returns the error for a line that cannot be decoded, and cannot be left out either.
pub fn not_utf8(file: &str, line: u64) -> Error {
    Error::usage(format!("{file}:{line}: this line is not UTF-8")).remedy(
        "mend the line, or save the file as UTF-8; a set of a corpus can also name its `encoding`",
    )
}

/// Calls a library that reads `file`, and reports its error or its panic as damage to the file.
pub fn catch_damage<T, E: Display>(file: &str, call: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let result = catch_panic(call).map_err(|message| damaged(file, message))?;
    result.map_err(|cause| damaged(file, cause))
}

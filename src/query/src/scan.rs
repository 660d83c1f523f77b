//! Opens a Parquet file for polars, and names the file if it cannot be read.

use std::path::Path;

use pipe_messages::{Error, Result};
use polars::prelude::{LazyFrame, PlRefPath, PolarsResult, ScanArgsParquet};

use crate::failure::{Failure, attempt};

/// Opens a table. Only its schema is read, so damage to its rows shows later.
pub fn scan(path: &Path) -> Result<LazyFrame> {
    attempt(|| read_schema(path)).map_err(|failure| damaged(path, &failure))
}

fn read_schema(path: &Path) -> PolarsResult<LazyFrame> {
    // A file's name may hold `*` or `[`, which must not be taken for a pattern.
    let arguments = ScanArgsParquet {
        glob: false,
        ..ScanArgsParquet::default()
    };
    let mut frame = LazyFrame::scan_parquet(PlRefPath::try_from_path(path)?, arguments)?;
    frame.collect_schema()?;
    Ok(frame)
}

/// Returns the error for a file that polars failed to read.
pub fn damaged(path: &Path, failure: &Failure) -> Error {
    Error::usage(format!(
        "{} is damaged, or not a Parquet table: {failure}",
        path.display()
    ))
    .remedy("copy it again; if it lies in a store, `pipe verify` and then `pipe run` rebuild it")
}

//! Gives one form to the two ways in which polars fails.

use pipe_messages::catch_panic;
use polars::prelude::PolarsResult;

/// What polars said about a file or a query that it could not handle.
pub type Failure = String;

/// Runs some work of polars. It reports most bad input as an error, but panics on some, such as a
/// date that is out of range or a damaged page header.
pub fn attempt<T>(work: impl FnOnce() -> PolarsResult<T>) -> Result<T, Failure> {
    catch_panic(work)?.map_err(|cause| cause.to_string())
}

//! probe
use polars::prelude::PolarsResult;
use std::panic::{self, AssertUnwindSafe};
pub type Failure = String;
pub fn attempt<T>(work: impl FnOnce() -> PolarsResult<T>) -> Result<T, Failure> {
    match panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|cause| cause.to_string()),
        Err(_) => Err("PANIC".to_owned()),
    }
}

//! Runs SQL over Parquet files and summarises them, for `pipe inspect`.
//!
//! No other crate uses polars, and none of its types leave this one.

mod failure;
mod rows;
mod scan;
mod sql;
mod summary;

pub use rows::Rows;
pub use sql::query;
pub use summary::{Summary, summarise};

//! Reads the formats that have rows and columns.
//!
//! Each format gives `Record`s of cells, and `Columns` says which cells are the source and the
//! target. JSON objects and Parquet name their columns. In a spreadsheet or a delimited file, the
//! names must first be found among the rows, which `grid` and `header` do.

mod column_names;
mod columns;
mod content;
pub mod delimited;
mod grid;
mod header;
pub mod json;
mod labels;
pub mod parquet;
pub mod parquet_depth;
mod record;
pub mod xlsx;

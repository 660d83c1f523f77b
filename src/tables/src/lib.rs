//! The Parquet tables of the stages: their columns, a writer and a reader. Both stream.

mod reader;
pub mod schemas;
mod writer;

pub use reader::{Chunk, TableReader};
pub use writer::{Cell, TableWriter};

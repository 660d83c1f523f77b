//! The Parquet tables that stages write and read: their columns, a writer and a reader.
//!
//! Both work a chunk of rows at a time, so a table need not fit in memory.

mod chunk;
mod column_builder;
mod reader;
pub mod schemas;
mod writer;

pub use chunk::Chunk;
pub use column_builder::Cell;
pub use reader::TableReader;
pub use writer::TableWriter;

//! A pipeline's settings as they were written, before any stage has checked them.

mod header;
mod parse;
mod tree;

pub use header::Header;
pub use parse::{parse_file, parse_override};
pub use tree::{Definition, HEADER_TABLE, VARIANTS_TABLE};

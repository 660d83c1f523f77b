//! Reads sentence pairs from corpus files of any common format.
//!
//! A caller wraps each file in a [`Source`], groups the files with [`Part::find`], and reads each
//! group with [`Part::read`]. That gives a [`Row`] for every record, with a [`Fault`] if the record
//! is no usable pair. Nothing is dropped here; the caller decides that.
//!
//! On the way, `bytes` unpacks and decodes a file, `detect` tells its format, and `part` finds the
//! files that belong together. The readers are in `aligned`, `table`, `xml` and `treebank`.

mod aligned;
mod bytes;
mod detect;
mod document_kind;
mod errors;
mod format;
mod hints;
mod language;
mod limits;
mod lines;
mod part;
mod request;
mod row;
mod sgml;
mod side;
mod table;
#[cfg(test)]
mod tests;
mod treebank;
mod unsupported;
mod xml;

pub use aligned::{read_all, sides_differ};
pub use bytes::{Source, Volume};
pub use document_kind::DocumentKind;
pub use hints::{Column, Hints, TextFormat};
pub use language::Language;
pub use lines::{Line, Lines};
pub use part::Part;
pub use request::{NO_TARGET, Request, TREE};
pub use row::{Fault, Row};
pub use table::parquet_depth::check_parquet_depth;
pub use treebank::join_trees;

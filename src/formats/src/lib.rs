//! Reads sentence pairs from the files that people have.
//!
//! `bytes` unpacks and decodes, `format` tells a file by its content, and `part` finds which files belong together.
//! `aligned`, `table`, `xml` and `treebank` then give a [`Row`] for every record, with a [`Fault`] if it is unusable.

mod aligned;
mod bytes;
mod format;
mod language;
mod limits;
mod lines;
mod panics;
mod part;
mod request;
mod row;
mod sgml;
mod table;
#[cfg(test)]
mod tests;
mod treebank;
mod xml;

pub use aligned::{read_all, sides_differ};
pub use bytes::{Source, Volume};
pub use language::Language;
pub use lines::{Line, Lines};
pub use part::Part;
pub use request::{Column, Hints, NO_TARGET, Request, TextFormat};
pub use row::{Fault, Row};
pub use treebank::{TREE, join_trees};

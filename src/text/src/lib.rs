//! Text: reading corpora, subwords, and scores.

mod bpe;
pub mod grammar;
mod lines;
mod metrics;
mod open;
mod sgml;
mod subwords;

pub use bpe::WordCounts;
pub use lines::{Line, Lines};
pub use metrics::{Metric, Score, Scorer, Tokenize};
pub use open::{Segments, read_all};
pub use subwords::Subwords;

//! Text: subwords, scores, and the demo's grammar.

mod bpe;
pub mod grammar;
mod metrics;
mod subwords;

pub use bpe::WordCounts;
pub use metrics::{Counts, Metric, Resampled, Score, Scorer, Tokenize};
pub use subwords::Subwords;

//! Text: subwords, trees, scores, and the demo's grammar.

mod bpe;
pub mod grammar;
mod metrics;
mod subwords;
mod trees;

pub use bpe::{Algorithm, Boundary, Scheme, WordCounts};
pub use metrics::{Counts, Evalb, Metric, Resampled, Score, Scorer, Tokenize};
pub use subwords::Subwords;
pub use trees::{Symbol, Tree, TreeSymbols, treebank_words};

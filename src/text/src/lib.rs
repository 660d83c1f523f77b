//! Text: subwords, trees, scores, and the demo's grammar.

mod bpe;
pub mod grammar;
mod metrics;
mod normalization;
mod sentence_piece;
mod subwords;
mod trees;

pub use bpe::{Algorithm, Boundary, Scheme, WordCounts};
pub use metrics::{Counts, Evalb, Metric, Resampled, Score, Scorer, Tokenize};
pub use normalization::{Normalization, first_hidden_character, has_broken_characters, is_blank};
pub use sentence_piece::SentencePieceFiles;
pub use subwords::Subwords;
pub use trees::{Symbol, Tree, TreeSymbols, treebank_words};

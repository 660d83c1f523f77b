//! Learns and applies a vocabulary of subwords, under which any text survives a round trip.
//!
//! A *word* is a run of characters between spaces. It is split into *pre-tokens*, at punctuation
//! for example, and no subword reaches across the end of a pre-token.

mod encoder;
mod merges;
mod scheme;
mod segmenter;
#[cfg(test)]
mod tests;
mod vocabulary;
mod word_counts;

pub use encoder::Encoder;
pub use scheme::{Algorithm, Boundary, Scheme};
pub use word_counts::WordCounts;

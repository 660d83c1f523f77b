//! Scores translations by BLEU, chrF and TER, and trees by their brackets.

mod bootstrap;
mod brackets;
mod cautions;
mod chinese;
mod counts;
mod metric;
mod paper;
mod scorer;

pub use bootstrap::Resampled;
pub use brackets::Evalb;
pub use counts::Counts;
pub use metric::{Metric, Score, Tokenize};
pub use scorer::Scorer;

//! Works out, from the stages' files, the figures that `inspect` and `report` show.

mod batches;
mod curves;
mod origins;
mod pick;
mod subwords;

pub use batches::{BatchStatistics, LengthBin, batch_statistics, ids_of_update, training_flops};
pub use curves::{Curve, Curves, curves};
pub use origins::{Origin, origins};
pub use subwords::{SubwordCounts, WordCount, subword_counts};

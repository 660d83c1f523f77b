//! Trains a model: computes the gradient of a batch, and takes the optimiser's step.

mod accumulators;
mod assignment;
mod interface;
mod local;
mod metrics;

pub use accumulators::accumulator_count;
pub use interface::{Origin, RankTrainer, Trainer};
pub use local::LocalTrainer;
pub use metrics::Measured;

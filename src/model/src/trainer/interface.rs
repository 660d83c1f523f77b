//! What a training loop needs of a trainer, whichever back end it runs on.

use std::path::Path;
use std::sync::Arc;

use pipe_machine::Ranks;
use pipe_messages::Result;
use pipe_ops::OptimiserStep;

use super::metrics::Measured;
use crate::{Batch, Config, Network, Regularisation, State};

/// Where a training gets its first weights and its optimiser from.
pub enum Origin<'a> {
    /// Random weights that follow from the seed, with a fresh optimiser.
    Fresh { config: Config, seed: u64 },
    /// Weights of zero, which take no time to make. They serve to count an update's work.
    Zeros(Config),
    /// The weights of a model folder, with a fresh optimiser.
    Parent(&'a Path),
    /// A model folder that also holds the optimiser, from which a training resumes.
    Saved(&'a Path),
    /// The weights and the optimiser that rank 0 is about to broadcast.
    Broadcast {
        config: Config,
        ranks: &'a dyn Ranks,
    },
}

/// A model with its optimiser, on some back end.
pub trait Trainer {
    /// Returns the model with its current weights, for validation.
    fn network(&self) -> &dyn Network;

    /// Computes the batch's gradient, and takes one step of the optimiser. On a GPU this only queues the
    /// work.
    fn update(
        &mut self,
        batch: &Batch,
        regularisation: Regularisation,
        step: OptimiserStep,
    ) -> Result<()>;

    /// Waits for the updates since the last call, and returns the metrics of each.
    fn measurements(&mut self) -> Result<Vec<Measured>>;

    /// Returns the most tokens that now go through the network at once, if a lack of memory has
    /// forced such a limit.
    fn split_tokens(&self) -> Option<usize>;

    /// Returns the weights and the optimiser in the host's memory.
    fn state(&self) -> Result<State<'_>>;
}

/// A trainer that can be one rank of a data-parallel training.
pub trait RankTrainer: Trainer {
    /// Makes all later updates sum their gradients and losses over the `ranks`, each of which must
    /// call this too.
    ///
    /// Returns the name of the collective that sums the gradients, such as `nccl`.
    fn join(&mut self, ranks: &Arc<dyn Ranks>) -> Result<&'static str>;
}

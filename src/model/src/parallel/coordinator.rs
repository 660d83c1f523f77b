//! Rank 0's side of a data-parallel training.

use std::sync::{MutexGuard, PoisonError};

use pipe_machine::{RankGroup, Ranks};
use pipe_messages::Result;
use pipe_ops::OptimiserStep;

use super::protocol::{Command, TrainingSetup, abort_on_failure, broadcast, broadcast_end};
use crate::state_transfer::broadcast_vector;
use crate::trainer::RankTrainer;
use crate::{Batch, Measured, Network, Origin, Regularisation, Runtime, State, Trainer};

/// Rank 0's trainer. It broadcasts each call, and the workers repeat it on their own shares of the
/// batch.
pub struct DataParallelTrainer<'a> {
    ranks: &'a dyn Ranks,
    local: Box<dyn RankTrainer>,
    /// The name of the collective that sums the gradients, such as `nccl`.
    pub collective: &'static str,
    /// Keeps other steps from using the ranks during this training.
    _lock: MutexGuard<'a, ()>,
}

impl<'a> DataParallelTrainer<'a> {
    /// Waits until the ranks are free, loads the model, and starts the same training on every
    /// worker.
    pub fn new(
        rank_group: &'a RankGroup,
        runtime: &Runtime,
        origin: Origin,
        frozen: &[String],
    ) -> Result<Self> {
        let ranks = &*rank_group.ranks;
        let lock = rank_group
            .turn
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let mut local = runtime.rank_trainer(origin, frozen)?;
        let collective = abort_on_failure(ranks, || {
            let State {
                config,
                values,
                moments: [means, squares],
                ..
            } = local.state()?;
            let setup = TrainingSetup {
                config,
                precision: runtime.precision,
                frozen: frozen.to_vec(),
            };
            broadcast(ranks, &setup, &[]);
            for vector in [values, means, squares] {
                broadcast_vector(ranks, &vector);
            }
            local.join(&rank_group.ranks)
        });
        Ok(Self {
            ranks,
            local,
            collective,
            _lock: lock,
        })
    }
}

impl Trainer for DataParallelTrainer<'_> {
    fn network(&self) -> &dyn Network {
        self.local.network()
    }

    fn update(
        &mut self,
        batch: &Batch,
        regularisation: Regularisation,
        step: OptimiserStep,
    ) -> Result<()> {
        let command = Command::Update(regularisation, step);
        broadcast(self.ranks, &command, batch.payload());
        abort_on_failure(self.ranks, || {
            self.local.update(batch, regularisation, step)
        });
        Ok(())
    }

    fn measurements(&mut self) -> Result<Vec<Measured>> {
        broadcast(self.ranks, &Command::Measure, &[]);
        Ok(abort_on_failure(self.ranks, || self.local.measurements()))
    }

    fn split_tokens(&self) -> Option<usize> {
        self.local.split_tokens()
    }

    fn state(&self) -> Result<State<'_>> {
        self.local.state()
    }
}

impl Drop for DataParallelTrainer<'_> {
    /// Ends the training on the workers, which then wait for the next one.
    fn drop(&mut self) {
        broadcast_end(self.ranks);
    }
}

/// Tells the workers that no more trainings follow. Rank 0 calls it when no training is running.
pub fn stop_workers(ranks: &dyn Ranks) {
    broadcast_end(ranks);
}

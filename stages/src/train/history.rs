//! The metrics of every update so far, which are stored as `metrics.parquet`.

use std::path::Path;

use pipe_messages::Result;
use pipe_model::Measured;
use pipe_tables::{Cell, TableReader, TableWriter, schemas};

use super::learning_rates::LearningRates;
use super::validation::Validation;

const FILE: &str = "metrics.parquet";

/// One update's loss is noisy, so the loss that is reported is the mean of this many.
const RECENT_UPDATES: usize = 20;

/// The loss and the gradient's norm of each update, starting with update 1.
#[derive(Clone, Default)]
pub struct History(Vec<Measured>);

impl History {
    /// Reads the history from a snapshot's folder.
    pub fn read(folder: &Path) -> Result<Self> {
        let mut history = Self::default();
        for chunk in TableReader::open(&folder.join(FILE), &["loss", "nll", "grad_norm"])? {
            let chunk = chunk?;
            let losses = chunk.reals("loss")?;
            let nlls = chunk.reals("nll")?;
            let grad_norms = chunk.reals("grad_norm")?;
            for row in 0..chunk.rows() {
                history.push(Measured {
                    loss: losses[row],
                    nll: nlls[row],
                    grad_norm: grad_norms[row],
                });
            }
        }
        Ok(history)
    }

    /// Writes the table into `folder`, with the learning rate and the dev metrics of each update.
    pub fn write(
        &self,
        folder: &Path,
        learning_rates: LearningRates,
        validation_at: impl Fn(u64) -> Validation,
    ) -> Result<()> {
        let mut table = TableWriter::create(&folder.join(FILE), schemas::METRICS)?;
        for (update, measured) in self.after(0) {
            let validation = validation_at(update);
            table.push(&[
                Cell::Whole(update),
                Cell::Real(measured.loss),
                Cell::Real(measured.nll),
                Cell::Real(learning_rates.at(update)),
                Cell::Real(measured.grad_norm),
                Cell::OptionalReal(validation.perplexity),
                Cell::OptionalReal(validation.bleu),
            ])?;
        }
        table.finish()?;
        Ok(())
    }

    /// Appends the metrics of the next update.
    pub fn push(&mut self, measured: Measured) {
        self.0.push(measured);
    }

    /// Forgets the updates after `last_update`.
    pub fn truncate(&mut self, last_update: u64) {
        self.0.truncate(last_update as usize);
    }

    /// Returns the number of the newest update, or 0 if there is none.
    pub fn last_update(&self) -> u64 {
        self.0.len() as u64
    }

    /// Returns the number and the metrics of each update after `update`.
    pub fn after(&self, update: u64) -> impl Iterator<Item = (u64, &Measured)> {
        (update + 1..).zip(self.0.iter().skip(update as usize))
    }

    /// Returns the mean loss of the last few updates.
    pub fn recent_loss(&self) -> f64 {
        let recent = &self.0[self.0.len().saturating_sub(RECENT_UPDATES)..];
        let sum: f64 = recent.iter().map(|measured| measured.loss).sum();
        sum / recent.len() as f64
    }
}

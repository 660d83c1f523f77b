//! `metrics.parquet`: a row for each update.

use std::path::Path;

use pipe_messages::Result;
use pipe_model::Measured;
use pipe_tables::{Cell, TableReader, TableWriter, schemas};

use super::settings::Recipe;
use super::validation::Validation;

const FILE: &str = "metrics.parquet";

/// Update 1 comes first.
#[derive(Clone, Default)]
pub struct History(pub Vec<Measured>);

impl History {
    pub fn read(folder: &Path) -> Result<Self> {
        let mut rows = Vec::new();
        for chunk in TableReader::open(&folder.join(FILE), &["loss", "nll", "grad_norm"])? {
            let chunk = chunk?;
            let columns = chunk
                .reals("loss")?
                .iter()
                .zip(chunk.reals("nll")?)
                .zip(chunk.reals("grad_norm")?);
            rows.extend(columns.map(|((&loss, &nll), &grad_norm)| Measured {
                loss,
                nll,
                grad_norm,
            }));
        }
        Ok(Self(rows))
    }

    pub fn write(
        &self,
        folder: &Path,
        recipe: &Recipe,
        validation: impl Fn(u64) -> Validation,
    ) -> Result<()> {
        let mut table = TableWriter::create(&folder.join(FILE), schemas::METRICS)?;
        for (update, row) in (1..).zip(&self.0) {
            let [loss, nll, rate, norm] = [
                row.loss,
                row.nll,
                recipe.learning_rate(update),
                row.grad_norm,
            ]
            .map(Cell::Real);
            let Validation { perplexity, bleu } = validation(update);
            table.push(&[
                Cell::Whole(update),
                loss,
                nll,
                rate,
                norm,
                Cell::OptionalReal(perplexity),
                Cell::OptionalReal(bleu),
            ])?;
        }
        table.finish().map(drop)
    }

    /// One update's loss is noisy.
    pub fn recent_loss(&self) -> f64 {
        let recent = &self.0[self.0.len().saturating_sub(20)..];
        recent.iter().map(|row| row.loss).sum::<f64>() / recent.len() as f64
    }
}

//! Replays the order in which a training reads a `batch` step's rows, to measure what its updates
//! hold.

use std::path::Path;

use pipe_messages::Result;
use pipe_model::ModelFolder;
use pipe_tables::TableReader;
use serde::Serialize;

use super::pick::pick_rows;
use crate::batching::Batching;
use crate::epochs::Epochs;

/// The table of training rows in a `batch` step's folder.
const TRAIN_TABLE: &str = "train.parquet";
const MOST_HISTOGRAM_BINS: usize = 16;

/// What the training batches of a `batch` step look like.
#[derive(Serialize)]
pub struct BatchStatistics {
    /// The share of padding on both sides, if each batch were padded to its longest source and its
    /// longest target.
    pub padding_share: f64,
    pub updates_per_epoch: u64,
    /// A histogram of the sentences' lengths, shortest first.
    pub lengths: Vec<LengthBin>,
}

/// How many sentences have a length in `from..=to`. A length counts subwords and EOS.
#[derive(Serialize)]
pub struct LengthBin {
    pub from: usize,
    pub to: usize,
    pub sources: u64,
    pub targets: u64,
}

/// The lengths of a sentence pair, in subwords and with EOS.
#[derive(Clone, Copy)]
struct PairLengths {
    source: u16,
    target: u16,
}

/// Returns the corpus's ids of the rows that an update trains on. `batches` is a `batch` step's
/// folder.
pub fn ids_of_update(batches: &Path, seed: u64, update: u64) -> Result<Vec<u32>> {
    let path = batches.join(TRAIN_TABLE);
    let batching = Batching::read(&batches.join(Batching::FILE))?;
    let table = TableReader::open(&path, &["id"])?;
    let mut epochs = Epochs::read(&path, &batching, seed)?;
    pick_rows(&table, epochs.rows(update), |chunk, rows| {
        let ids = chunk.wholes("id")?;
        Ok(rows.iter().map(|row| ids[*row] as u32).collect())
    })
}

/// Returns the floating-point operations of a training's matmuls, counted over the very rows that
/// its updates had.
pub fn training_flops(model: &Path, batches: &Path, seed: u64, updates: u64) -> Result<f64> {
    let config = ModelFolder::open(model)?.config;
    let (mut epochs, lengths) = epochs_and_lengths(batches, seed)?;
    let flops_of_row = |row: &u32| {
        let pair = lengths[*row as usize];
        config.training_flops(pair.source.into(), pair.target.into())
    };
    let flops_of_update = |update| epochs.rows(update).iter().map(flops_of_row).sum::<f64>();
    Ok((1..=updates).map(flops_of_update).sum())
}

/// Measures the first epoch, with seed 1, of the `batch` step whose folder is `batches`.
pub fn batch_statistics(batches: &Path) -> Result<BatchStatistics> {
    let (mut epochs, lengths) = epochs_and_lengths(batches, 1)?;
    let mut tokens = 0;
    let mut padded_tokens = 0;
    for update in 1..=epochs.updates_per_epoch() {
        let rows = epochs.rows(update);
        let mut longest_source = 0;
        let mut longest_target = 0;
        for row in rows {
            let pair = lengths[*row as usize];
            tokens += u64::from(pair.source) + u64::from(pair.target);
            longest_source = longest_source.max(u64::from(pair.source));
            longest_target = longest_target.max(u64::from(pair.target));
        }
        padded_tokens += (longest_source + longest_target) * rows.len() as u64;
    }
    Ok(BatchStatistics {
        padding_share: 1.0 - tokens as f64 / padded_tokens.max(1) as f64,
        updates_per_epoch: epochs.updates_per_epoch(),
        lengths: histogram(&lengths),
    })
}

/// Returns a `batch` step's epochs, and the lengths of each of its training rows.
fn epochs_and_lengths(batches: &Path, seed: u64) -> Result<(Epochs, Vec<PairLengths>)> {
    let table = batches.join(TRAIN_TABLE);
    let batching = Batching::read(&batches.join(Batching::FILE))?;
    let mut lengths = Vec::new();
    for chunk in TableReader::open(&table, &["source_ids", "target_ids"])? {
        let chunk = chunk?;
        let sources = chunk.ids("source_ids")?;
        let targets = chunk.ids("target_ids")?;
        for (source, target) in sources.into_iter().zip(targets) {
            lengths.push(PairLengths {
                source: source.len() as u16 + 1,
                target: target.len() as u16 + 1,
            });
        }
    }
    Ok((Epochs::read(&table, &batching, seed)?, lengths))
}

fn histogram(lengths: &[PairLengths]) -> Vec<LengthBin> {
    let longer_sides = lengths.iter().map(|pair| pair.source.max(pair.target));
    let longest = longer_sides.max().map_or(1, usize::from);
    let width = longest.div_ceil(MOST_HISTOGRAM_BINS);
    let empty_bin = |from: usize| LengthBin {
        from,
        to: from + width - 1,
        sources: 0,
        targets: 0,
    };
    let mut bins: Vec<_> = (1..=longest).step_by(width).map(empty_bin).collect();
    for pair in lengths {
        bins[usize::from(pair.source - 1) / width].sources += 1;
        bins[usize::from(pair.target - 1) / width].targets += 1;
    }
    bins
}

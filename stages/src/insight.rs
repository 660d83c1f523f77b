//! What `inspect` and `report` work out from the stages' files.

use std::collections::BTreeMap;
use std::path::Path;

use pipe_messages::Result;
use pipe_model::ModelFolder;
use pipe_tables::TableReader;
use pipe_text::Subwords;
use serde::Serialize;
use serde_json::{Value, json};

use crate::batching::Batching;
use crate::epochs::Epochs;

/// Subwords are counted on at most this many pairs, evenly spread.
const SAMPLE_ROWS: u64 = 50_000;
const HISTOGRAM_BINS: usize = 16;
const CURVE_POINTS: usize = 300;

pub const ORIGIN_COLUMNS: [&str; 6] = ["id", "set", "file", "line", "source", "target"];

/// The [`ORIGIN_COLUMNS`] of some rows of a `corpus` table, in the order of `ids`.
pub fn origins(table: &Path, ids: &[u32]) -> Result<Vec<Vec<Value>>> {
    picked(
        &TableReader::open(table, &ORIGIN_COLUMNS)?,
        ids,
        |chunk, places| {
            let (ids, lines) = (chunk.wholes("id")?, chunk.wholes("line")?);
            let [sets, files, sources, targets] =
                ["set", "file", "source", "target"].map(|name| chunk.texts(name));
            let (sets, files, sources, targets) = (sets?, files?, sources?, targets?);
            let row = |&at: &usize| {
                vec![
                    json!(ids[at]),
                    json!(sets[at]),
                    json!(files[at]),
                    json!(lines[at]),
                    json!(sources[at]),
                    json!(targets[at]),
                ]
            };
            Ok(places.iter().map(row).collect())
        },
    )
}

/// The corpus's ids of the rows that an update trains on, given a `batch` step's folder.
pub fn ids_of_update(batches: &Path, seed: u64, update: u64) -> Result<Vec<u32>> {
    let (table, batching) = (
        batches.join("train.parquet"),
        Batching::read(&batches.join(Batching::FILE))?,
    );
    picked(
        &TableReader::open(&table, &["id"])?,
        Epochs::read(&table, &batching, seed)?.rows(update),
        |chunk, places| {
            let ids = chunk.wholes("id")?;
            Ok(places.iter().map(|place| ids[*place] as u32).collect())
        },
    )
}

/// A value for each of `rows`, which may repeat and stand in any order.
fn picked<T: Clone + Send>(
    table: &TableReader,
    rows: &[u32],
    take: impl Fn(&pipe_tables::Chunk, &[usize]) -> Result<Vec<T>> + Sync,
) -> Result<Vec<T>> {
    let mut sorted = rows.to_vec();
    sorted.sort_unstable();
    sorted.dedup();
    let values = table.pick(&sorted, take)?.concat();
    Ok(rows
        .iter()
        .filter_map(|row| values.get(sorted.binary_search(row).ok()?).cloned())
        .collect())
}

#[derive(Serialize)]
pub struct BatchStatistics {
    /// Of both sides' cells, were each batch padded to its longest source and its longest target.
    pub padding_share: f64,
    pub updates_per_epoch: u64,
    pub lengths: Vec<LengthBin>,
}

/// Lengths count subwords and EOS.
#[derive(Serialize)]
pub struct LengthBin {
    pub from: usize,
    pub to: usize,
    pub sources: u64,
    pub targets: u64,
}

/// A `batch` step's epochs, and the lengths of its rows' sides with EOS.
fn epochs_and_lengths(batches: &Path, seed: u64) -> Result<(Epochs, Vec<[u16; 2]>)> {
    let (table, batching) = (
        batches.join("train.parquet"),
        Batching::read(&batches.join(Batching::FILE))?,
    );
    let mut lengths = Vec::<[u16; 2]>::new();
    for chunk in TableReader::open(&table, &["source_ids", "target_ids"])? {
        let chunk = chunk?;
        let sides = chunk
            .ids("source_ids")?
            .into_iter()
            .zip(chunk.ids("target_ids")?);
        lengths
            .extend(sides.map(|(source, target)| [source, target].map(|ids| ids.len() as u16 + 1)));
    }
    Ok((Epochs::read(&table, &batching, seed)?, lengths))
}

/// Over the very rows that the updates had.
pub fn training_flops(model: &Path, batches: &Path, seed: u64, updates: u64) -> Result<f64> {
    let (config, (mut epochs, lengths)) = (
        ModelFolder::open(model)?.config,
        epochs_and_lengths(batches, seed)?,
    );
    let of_row = |row: &u32| {
        config.training_flops(
            lengths[*row as usize][0].into(),
            lengths[*row as usize][1].into(),
        )
    };
    Ok((1..=updates)
        .map(|update| epochs.rows(update).iter().map(of_row).sum::<f64>())
        .sum())
}

/// By column of a training's metrics, updates and values. A long curve has the means of runs of updates.
pub fn curves(training: &Path) -> Result<BTreeMap<&'static str, Vec<(u64, f64)>>> {
    let columns = ["loss", "nll", "learning_rate", "dev_perplexity", "dev_bleu"];
    let mut values = columns.map(|_| Vec::new());
    for chunk in TableReader::open(&training.join("metrics.parquet"), &columns)? {
        let chunk = chunk?;
        for (name, values) in columns.iter().zip(&mut values) {
            values.extend(chunk.optional_reals(name)?);
        }
    }
    let thin = |values: Vec<Option<f64>>| {
        let points: Vec<(u64, f64)> = (1..)
            .zip(values)
            .filter_map(|(update, value)| Some((update, value?)))
            .collect();
        let mean = |run: &[(u64, f64)]| {
            (
                run[run.len() - 1].0,
                run.iter().map(|point| point.1).sum::<f64>() / run.len() as f64,
            )
        };
        points
            .chunks(points.len().div_ceil(CURVE_POINTS).max(1))
            .map(mean)
            .collect()
    };
    Ok(columns.into_iter().zip(values.map(thin)).collect())
}

/// Over the first epoch with seed 1.
pub fn batch_statistics(batches: &Path) -> Result<BatchStatistics> {
    let ((mut epochs, lengths), mut filled, mut cells) = (epochs_and_lengths(batches, 1)?, 0, 0);
    for (update, side) in
        (1..=epochs.updates_per_epoch()).flat_map(|update| [(update, 0), (update, 1)])
    {
        let rows = epochs.rows(update);
        let of_side = || {
            rows.iter()
                .map(|row| u64::from(lengths[*row as usize][side]))
        };
        filled += of_side().sum::<u64>();
        cells += of_side().max().unwrap_or(0) * rows.len() as u64;
    }
    let padding_share = 1.0 - filled as f64 / cells.max(1) as f64;
    Ok(BatchStatistics {
        padding_share,
        updates_per_epoch: epochs.updates_per_epoch(),
        lengths: histogram(&lengths),
    })
}

fn histogram(lengths: &[[u16; 2]]) -> Vec<LengthBin> {
    let longest = lengths
        .as_flattened()
        .iter()
        .max()
        .map_or(1, |longest| usize::from(*longest));
    let width = longest.div_ceil(HISTOGRAM_BINS);
    let bin = |from: usize| LengthBin {
        from,
        to: from + width - 1,
        sources: 0,
        targets: 0,
    };
    let mut bins: Vec<_> = (1..=longest).step_by(width).map(bin).collect();
    for [source, target] in lengths {
        bins[usize::from(source - 1) / width].sources += 1;
        bins[usize::from(target - 1) / width].targets += 1;
    }
    bins
}

/// For the sources and the targets of a `corpus` table: their words between spaces, and their subwords.
pub fn words_and_subwords(tokenizer_folder: &Path, table: &Path) -> Result<[[usize; 2]; 2]> {
    let (mut subwords, table) = (
        Subwords::read(&tokenizer_folder.join(Subwords::FILE))?,
        TableReader::open(table, &["source", "target"])?,
    );
    let rows: Vec<_> = (0..table.rows() as u32)
        .step_by(table.rows().div_ceil(SAMPLE_ROWS).max(1) as usize)
        .collect();
    let pairs = picked(&table, &rows, |chunk, places| {
        let sides = [chunk.texts("source")?, chunk.texts("target")?];
        Ok(places
            .iter()
            .map(|place| sides.each_ref().map(|texts| texts[*place].to_owned()))
            .collect())
    })?;
    let mut count = |side: usize| -> Result<[usize; 2]> {
        let lines: Vec<&str> = pairs.iter().map(|pair| pair[side].as_str()).collect();
        let words = lines
            .iter()
            .map(|line| line.split_whitespace().count())
            .sum();
        Ok([
            words,
            subwords.encode_all(&lines)?.iter().map(Vec::len).sum(),
        ])
    };
    Ok([count(0)?, count(1)?])
}

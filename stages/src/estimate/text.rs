//! The sizes of tables of text and of ids.

use std::iter::Sum;
use std::ops::Add;
use std::path::Path;

use pipe_contract::EstimateRequest;
use pipe_messages::Result;
use pipe_tables::{Chunk, TableReader};

/// A stored table is measured on this many rows, evenly spread.
const SAMPLE_ROWS: u64 = 2000;

/// The sample comes from this many first rows. One from all over a large table would read all of
/// it.
const SAMPLED_SPAN: u64 = 1 << 20;

/// Describes a table of pairs, or of translations.
#[derive(Clone, Copy, Default)]
pub struct TextSize {
    pub pairs: f64,
    /// The bytes of both sides.
    pub bytes: f64,
}

impl TextSize {
    /// The bytes of a pair of news sentences.
    pub const USUAL_PAIR_BYTES: f64 = 280.0;

    /// Describes a stored table, from a sample of its sources.
    pub fn measure(path: &Path) -> Result<Self> {
        let table = TableReader::open(path, &["source"])?;
        let side_bytes = mean_length(&table, source_lengths)?;
        Ok(Self::of_pairs(table.rows() as f64, 2.0 * side_bytes))
    }

    /// Describes `pairs` that have `pair_bytes` each.
    pub fn of_pairs(pairs: f64, pair_bytes: f64) -> Self {
        Self {
            pairs,
            bytes: pairs * pair_bytes,
        }
    }

    /// Returns the size of the first `pairs`.
    pub fn limited_to(self, pairs: f64) -> Self {
        if self.pairs <= 0.0 {
            return self;
        }
        let share = (pairs / self.pairs).clamp(0.0, 1.0);
        Self {
            pairs: share * self.pairs,
            bytes: share * self.bytes,
        }
    }

    /// Returns the mean length of a side in subwords, with EOS.
    pub fn sentence_length(&self, vocab_size: usize) -> f64 {
        // A subword has about 4.7 bytes, and fewer if the vocabulary is little more than the 256
        // single bytes.
        let subword_bytes = (vocab_size as f64 / 256.0).sqrt().clamp(1.0, 4.7);
        let side_bytes = self.bytes / 2.0 / self.pairs.max(1.0);
        1.0 + side_bytes / subword_bytes
    }
}

impl Add for TextSize {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            pairs: self.pairs + other.pairs,
            bytes: self.bytes + other.bytes,
        }
    }
}

impl Sum for TextSize {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}

/// Describes a table of a `batch` step.
#[derive(Clone, Copy)]
pub struct BatchesSize {
    pub pairs: f64,
    /// The mean length of a side, with EOS.
    pub sentence_length: f64,
}

impl BatchesSize {
    /// Describes a stored table, from a sample of its targets.
    pub fn measure(path: &Path) -> Result<Self> {
        let table = TableReader::open(path, &["target_ids"])?;
        let mean = mean_length(&table, target_lengths)?;
        Ok(Self {
            pairs: table.rows() as f64,
            sentence_length: mean + 1.0,
        })
    }

    /// Returns the tokens of one side.
    pub fn tokens(&self) -> f64 {
        self.pairs * self.sentence_length
    }
}

fn source_lengths(chunk: &Chunk) -> Result<Vec<usize>> {
    let sources = chunk.texts("source")?;
    Ok(sources.iter().map(|text| text.len()).collect())
}

fn target_lengths(chunk: &Chunk) -> Result<Vec<usize>> {
    let targets = chunk.ids("target_ids")?;
    Ok(targets.iter().map(|ids| ids.len()).collect())
}

/// Returns the mean of `lengths` over a sample of the table's rows.
fn mean_length(table: &TableReader, lengths: fn(&Chunk) -> Result<Vec<usize>>) -> Result<f64> {
    let span = table.rows().min(SAMPLED_SPAN);
    let stride = span.div_ceil(SAMPLE_ROWS).max(1) as usize;
    let rows: Vec<u32> = (0..span as u32).step_by(stride).collect();
    let chunk_sums = table.pick(&rows, |chunk, indices| {
        let lengths = lengths(chunk)?;
        Ok(indices.iter().map(|&index| lengths[index]).sum::<usize>())
    })?;
    let total: usize = chunk_sums.iter().sum();
    Ok(total as f64 / rows.len().max(1) as f64)
}

/// Scales a time that holds for two cores to the request's threads. The gain is less than
/// proportional, since reading and writing have one thread each.
pub fn text_seconds(request: &EstimateRequest, seconds_on_two_cores: f64) -> f64 {
    let threads = request.assumptions.machine.threads.min(8) as f64;
    seconds_on_two_cores / (threads / 2.0).sqrt()
}

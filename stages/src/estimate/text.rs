//! The sizes of tables of text and of ids.

use std::iter::Sum;
use std::path::Path;

use pipe_contract::EstimateRequest;
use pipe_messages::Result;
use pipe_tables::TableReader;

/// A stored table is measured on this many rows, evenly spread.
const SAMPLE_ROWS: u64 = 2000;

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

    pub fn measure(path: &Path) -> Result<Self> {
        let table = TableReader::open(path, &["source"])?;
        let mean_bytes = mean_length(&table, |chunk| {
            Ok(chunk
                .texts("source")?
                .iter()
                .map(|text| text.len())
                .collect())
        })?;
        let pairs = table.rows() as f64;
        Ok(Self {
            pairs,
            bytes: 2.0 * mean_bytes * pairs,
        })
    }

    /// Returns the size of the first `pairs`.
    pub fn limited_to(self, pairs: f64) -> Self {
        let share = (pairs / self.pairs).clamp(0.0, 1.0);
        if self.pairs > 0.0 {
            Self {
                pairs: share * self.pairs,
                bytes: share * self.bytes,
            }
        } else {
            self
        }
    }

    /// Returns the mean length of a side in subwords, with EOS.
    pub fn sentence_length(&self, vocab_size: usize) -> f64 {
        // A subword has about 4.7 bytes. It has fewer if the vocabulary is little more than the 256 bytes.
        let subword_bytes = (vocab_size as f64 / 256.0).sqrt().clamp(1.0, 4.7);
        1.0 + self.bytes / 2.0 / self.pairs.max(1.0) / subword_bytes
    }
}

impl Sum for TextSize {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), |sum, size| Self {
            pairs: sum.pairs + size.pairs,
            bytes: sum.bytes + size.bytes,
        })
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
    pub fn measure(path: &Path) -> Result<Self> {
        let table = TableReader::open(path, &["target_ids"])?;
        let mean = mean_length(&table, |chunk| {
            Ok(chunk
                .ids("target_ids")?
                .iter()
                .map(|ids| ids.len())
                .collect())
        })?;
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

/// Returns the mean of `lengths` over a sample of the table's rows.
fn mean_length(
    table: &TableReader,
    lengths: fn(&pipe_tables::Chunk) -> Result<Vec<usize>>,
) -> Result<f64> {
    // Rows from all over a large table would have all of it read, so the sample comes from its first million.
    let span = table.rows().min(1 << 20);
    let rows: Vec<u32> = (0..span as u32)
        .step_by(span.div_ceil(SAMPLE_ROWS).max(1) as usize)
        .collect();
    let sums = table.pick(&rows, |chunk, places| {
        let lengths = lengths(chunk)?;
        Ok(places.iter().map(|place| lengths[*place]).sum::<usize>())
    })?;
    Ok(sums.iter().sum::<usize>() as f64 / rows.len().max(1) as f64)
}

/// Scales a time that holds for two cores to the request's threads. Reading and writing keep to one thread each.
pub fn text_seconds(request: &EstimateRequest, seconds_on_two_cores: f64) -> f64 {
    let threads = request.assumptions.machine.threads.min(8) as f64;
    seconds_on_two_cores / (threads / 2.0).sqrt()
}

//! Turns a table of text pairs into a table of token ids, and counts what it writes.

use pipe_contract::Job;
use pipe_messages::Result;
use pipe_tables::{Cell, TableReader, TableWriter, schemas};
use pipe_text::Subwords;

use super::filter::{DropReason, Filter};
use crate::batching::Batching;

/// Encodes the tables of one step.
pub struct TableEncoder<'a> {
    pub job: &'a Job<'a>,
    pub subwords: Subwords,
    pub batching: Batching,
    /// The table that lists the dropped pairs, by id and reason.
    pub dropped: TableWriter,
}

/// The counts of one encoded table.
pub struct Totals {
    /// How many pairs were kept.
    pub pairs: u64,
    /// The target tokens of those pairs, with EOS.
    pub target_tokens: usize,
    /// How many pairs were dropped for a label that the tokenizer lacks.
    pub unknown_labels: u64,
    buckets: Vec<BucketTotals>,
}

#[derive(Clone, Default)]
struct BucketTotals {
    pairs: u64,
    /// The tokens of both sides, with EOS.
    tokens: u64,
}

impl Totals {
    fn new(batching: &Batching) -> Self {
        Self {
            pairs: 0,
            target_tokens: 0,
            unknown_labels: 0,
            buckets: vec![BucketTotals::default(); batching.bucket_bounds.len()],
        }
    }

    fn add_pair(&mut self, bucket: usize, source: &[u32], target: &[u32]) {
        self.pairs += 1;
        self.target_tokens += target.len() + 1;
        // A long dev pair lies beyond the last bucket.
        if let Some(totals) = self.buckets.get_mut(bucket) {
            totals.pairs += 1;
            totals.tokens += (source.len() + target.len() + 2) as u64;
        }
    }

    /// Returns the mean length of a side in each bucket, with EOS.
    pub fn mean_lengths(&self) -> Vec<f64> {
        self.buckets
            .iter()
            .map(|totals| totals.tokens as f64 / (2 * totals.pairs).max(1) as f64)
            .collect()
    }
}

impl TableEncoder<'_> {
    /// Encodes the job's input `input` into its output `file`. Without a filter, all pairs are
    /// kept.
    pub fn encode(&mut self, input: &str, file: &str, filter: Option<&Filter>) -> Result<Totals> {
        let job = self.job;
        let table = TableReader::open(job.input(input), &["id", "source", "target", "weight"])?;
        let is_weighted = table.has("weight");
        let columns = schemas::with(schemas::ENCODED_PAIRS, schemas::WEIGHT, is_weighted);
        let mut kept = TableWriter::create(&job.output.join(file), &columns)?;
        let mut totals = Totals::new(&self.batching);

        job.progress.begin(0, Some(table.rows()), "pairs");
        for chunk in table {
            let chunk = chunk?;
            let sources = self.subwords.encode_all(&chunk.texts("source")?)?;
            let targets = self.subwords.encode_all_targets(&chunk.texts("target")?)?;
            let weights = if is_weighted {
                chunk.reals("weight")?
            } else {
                &[]
            };
            for (row, id) in chunk.wholes("id")?.into_iter().enumerate() {
                let source = &sources[row];
                let target = &targets[row];
                let length = source.len().max(target.len()) + 1;
                if let Some(reason) = filter.and_then(|filter| filter.drop_reason(length, target)) {
                    self.record_drop(id, reason, &mut totals)?;
                    continue;
                }
                let bucket = self.batching.bucket(length);
                // A table without weights has no column for the last cell, and leaves it out.
                kept.push(&[
                    Cell::Whole(id),
                    Cell::Whole(bucket as u64),
                    Cell::Ids(source),
                    Cell::Ids(target),
                    Cell::Real(weights.get(row).copied().unwrap_or(1.0)),
                ])?;
                totals.add_pair(bucket, source, target);
            }
            job.progress.advance(kept.rows() + self.dropped.rows(), "");
            job.stop_if_requested()?;
        }
        kept.finish()?;
        Ok(totals)
    }

    fn record_drop(&mut self, id: u64, reason: DropReason, totals: &mut Totals) -> Result<()> {
        if reason == DropReason::UnknownLabel {
            totals.unknown_labels += 1;
        }
        self.dropped
            .push(&[Cell::Whole(id), Cell::Text(reason.name())])
    }
}

//! `batch`: pairs as ids, in length buckets. It copies no file names or lines, so a renamed corpus stops here.

use pipe_contract::{
    Estimate, EstimateRequest, Input, Job, Outcome, Output, Settings, Stage, StageKind, schema,
};
use pipe_hash::{Digest, keyed};
use pipe_messages::{Error, OnPath, Result, SettingError, words};
use pipe_tables::{Cell, TableReader, TableWriter, schemas};
use pipe_text::Subwords;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::batching::Batching;
use crate::estimate::{BatchesSize, TextSize, Vocabulary, host_cost, text_seconds};
use crate::{at_least, kind};

pub const KIND: StageKind = StageKind {
    name: "batch",
    version: 1,
    configure,
    schema: schema::of::<Batch>,
};

/// Turns pairs into ids, in buckets by length.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Batch {
    /// The tokens of an update, for each side.
    tokens: usize,
    /// Whether `tokens` counts padding, as it does if unset. If not, an update's two sides have that many real tokens on average.
    count_padding: Option<bool>,
    /// Subwords, without EOS. A longer training pair is dropped as `too_long`, or as `over_budget` if it exceeds `tokens`.
    max_length: usize,
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            tokens: 25_000,
            count_padding: None,
            max_length: 250,
        }
    }
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let mut batch: Batch = settings.finish()?;
    // Spelling out the default changes no key.
    batch.count_padding.take_if(|counts| *counts);
    at_least(2, batch.tokens, "tokens")?;
    SettingError::unless(
        (1..=8192).contains(&batch.max_length),
        "max_length",
        "must be from 1 to 8192",
    )?;
    Ok(Box::new(batch))
}

impl Stage for Batch {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn smoke_settings(&self) -> Value {
        // Its small vocabulary makes sentences longer.
        let max_length = 250 + self.max_length / 4;
        json!({"tokens": max_length + 1 + self.tokens / 64, "max_length": max_length})
    }

    fn inputs(&self) -> Vec<Input> {
        vec![
            Input::new("text", kind::PAIRS, &["corpus"]).output("train"),
            Input::new("dev", kind::PAIRS, &["corpus"]).output("dev"),
            Input::new("tokenizer", kind::TOKENIZER, &["bpe", "pretrained"]),
        ]
    }

    fn outputs(&self) -> Vec<Output> {
        [
            ("train", "train.parquet"),
            ("dev", "dev.parquet"),
            ("batching", Batching::FILE),
        ]
        .map(|(name, file)| Output::new(name, kind::BATCHES, file))
        .into()
    }

    /// The rates are those of "A corpus of WMT's size" in `docs/performance.md`.
    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        let real_tokens = self.count_padding.map(|_| Vec::new());
        let batching = Batching {
            real_tokens,
            ..Batching::new(self.tokens, 2, Digest::of(""))
        };
        let mut estimate = Estimate::default().with_output("batching", batching);
        let Some(Vocabulary(vocab_size)) = request.input("tokenizer", Vocabulary::measure) else {
            return Ok(estimate);
        };
        let encoded = |text: TextSize| BatchesSize {
            pairs: text.pairs,
            sentence_length: text.sentence_length(vocab_size),
        };
        if let Some(dev) = request.input("dev", TextSize::measure) {
            estimate = estimate.with_output("dev", encoded(dev));
        }
        let Some(text) = request.input("text", TextSize::measure) else {
            return Ok(estimate);
        };
        // Parquet stores an id in about two bytes.
        let bytes = 2.0 * 2.0 * encoded(text).tokens();
        estimate.cost = host_cost(
            text_seconds(request, text.bytes / 60e6),
            bytes,
            (10.0 * text.bytes).min(150e6),
        );
        Ok(estimate.with_output("train", encoded(text)))
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let tokenizer = job.input("tokenizer");
        let longest = (self.max_length + 1).min(self.tokens);
        let batching = Batching::new(
            self.tokens,
            longest,
            Digest::of_file(tokenizer).reading(tokenizer)?,
        );
        let mut encoder = Encoder {
            job,
            subwords: Subwords::read(tokenizer)?,
            batching,
            dropped: TableWriter::create(
                &job.output.join("dropped.parquet"),
                schemas::DROPPED_IDS,
            )?,
        };
        let has_trees = TableReader::open(job.input("text"), &[])?.has("tree");
        let symbols = encoder
            .subwords
            .tree_symbols()
            .filter(|_| has_trees)
            .map(|symbols| symbols.ids());
        if has_trees && symbols.is_none() {
            return Err(
                Error::usage("its text has trees, and its tokenizer is not a parser's")
                    .remedy("use a `bpe` step that reads trees"),
            );
        }
        let dev = encoder.encode("dev", "dev.parquet", |_, _| None)?.pairs;
        let mut unknown_label = 0u64;
        let Encoded {
            pairs: train,
            target_tokens: tokens,
            buckets,
        } = encoder.encode("text", "train.parquet", |length, target| {
            if symbols
                .as_ref()
                .is_some_and(|known| !target.iter().all(|id| known.contains(id)))
            {
                unknown_label += 1;
                Some("unknown_label")
            } else if length > self.max_length + 1 {
                Some("too_long")
            } else {
                (length > self.tokens).then_some("over_budget")
            }
        })?;
        if self.count_padding == Some(false) {
            encoder.batching.real_tokens =
                Some(buckets.iter().map(BucketTotals::mean_length).collect());
        }
        job.write(Batching::FILE, format!("{:#}\n", keyed(&encoder.batching)))?;
        let (dropped, limit) = (
            encoder.dropped.finish()?,
            words::count(longest - 1, "subword"),
        );
        let limit = if symbols.is_some() {
            limit + ", or a label that the tokenizer lacks"
        } else {
            limit
        };
        if train == 0 {
            return Err(
                Error::usage(format!("every training pair has a side of over {limit}"))
                    .remedy("raise `max_length` and `tokens`, or the size of the vocabulary"),
            );
        }
        if tokens as u64 == train {
            return Err(Error::usage("every target is empty")
                .remedy("monolingual text needs a `decode` step to translate it first"));
        }
        let lost = if dropped > 0 {
            format!("; dropped {} of over {limit}", words::number(dropped))
        } else {
            String::new()
        };
        let summary = format!(
            "{}, {}{lost}",
            words::count(train, "pair"),
            words::count(tokens, "target token")
        );
        let outcome = Outcome::new(summary)
            .metric("train", train)
            .metric("dev", dev)
            .metric("dropped", dropped);
        Ok(if has_trees {
            outcome.metric("unknown_label", unknown_label)
        } else {
            outcome
        })
    }
}

/// What was kept of one table.
struct Encoded {
    pairs: u64,
    target_tokens: usize,
    buckets: Vec<BucketTotals>,
}

#[derive(Clone, Default)]
struct BucketTotals {
    pairs: u64,
    /// The tokens of both sides, with EOS.
    tokens: u64,
}

impl BucketTotals {
    fn mean_length(&self) -> f64 {
        self.tokens as f64 / (2 * self.pairs).max(1) as f64
    }
}

struct Encoder<'a> {
    job: &'a Job<'a>,
    subwords: Subwords,
    batching: Batching,
    dropped: TableWriter,
}

impl Encoder<'_> {
    /// `fault` sees the longer side's length with EOS, and the target.
    fn encode(
        &mut self,
        input: &str,
        file: &str,
        mut fault: impl FnMut(usize, &[u32]) -> Option<&'static str>,
    ) -> Result<Encoded> {
        let table =
            TableReader::open(self.job.input(input), &["id", "source", "target", "weight"])?;
        let is_weighted = table.has("weight");
        let columns = schemas::with(schemas::ENCODED_PAIRS, schemas::WEIGHT, is_weighted);
        let mut kept = TableWriter::create(&self.job.output.join(file), &columns)?;
        let mut target_tokens = 0;
        let mut buckets = vec![BucketTotals::default(); self.batching.bucket_bounds.len()];
        self.job.progress.begin(0, Some(table.rows()), "pairs");
        for chunk in table {
            let chunk = chunk?;
            let sources = self.subwords.encode_all(&chunk.texts("source")?)?;
            let targets = self.subwords.encode_all(&chunk.texts("target")?)?;
            let weights = if is_weighted {
                chunk.reals("weight")?
            } else {
                &[]
            };
            for (row, id) in chunk.wholes("id")?.into_iter().enumerate() {
                let (source, target) = (&sources[row], &targets[row]);
                let length = source.len().max(target.len()) + 1;
                if let Some(reason) = fault(length, target) {
                    self.dropped.push(&[Cell::Whole(id), Cell::Text(reason)])?;
                    continue;
                }
                let bucket = self.batching.bucket(length);
                let weight = Cell::Real(weights.get(row).copied().unwrap_or(1.0));
                kept.push(&[
                    Cell::Whole(id),
                    Cell::Whole(bucket as u64),
                    Cell::Ids(source),
                    Cell::Ids(target),
                    weight,
                ])?;
                target_tokens += target.len() + 1;
                // A long dev row lies beyond the last bucket.
                if let Some(totals) = buckets.get_mut(bucket) {
                    totals.pairs += 1;
                    totals.tokens += (source.len() + target.len() + 2) as u64;
                }
            }
            self.job
                .progress
                .advance(kept.rows() + self.dropped.rows(), "");
            self.job.stop_if_requested()?;
        }
        Ok(Encoded {
            pairs: kept.finish()?,
            target_tokens,
            buckets,
        })
    }
}

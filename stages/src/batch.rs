//! `batch`: pairs as ids, in length buckets. It copies no file names or lines, so a renamed corpus stops here.

use pipe_contract::*;
use pipe_tables::{Cell, TableReader, TableWriter, schemas};
use pipe_text::Subwords;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::batching::Batching;
use crate::{at_least, kind};

pub const KIND: StageKind = StageKind { name: "batch", version: 1, configure, schema: schema::of::<Batch> };

/// Turns pairs into ids, in buckets by length.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Batch {
    /// For each update and side, with padding.
    tokens: usize,
    /// Subwords, without EOS. A longer training pair is dropped as `too_long`, or as `over_budget` if it exceeds `tokens`.
    max_length: usize,
}

impl Default for Batch {
    fn default() -> Self {
        Self { tokens: 25_000, max_length: 250 }
    }
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let batch: Batch = settings.finish()?;
    at_least(2, batch.tokens, "tokens")?;
    SettingError::unless((1..=8192).contains(&batch.max_length), "max_length", "must be from 1 to 8192")?;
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
        [("train", "train.parquet"), ("dev", "dev.parquet"), ("batching", Batching::FILE)]
            .map(|(name, file)| Output::new(name, kind::BATCHES, file))
            .into()
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let tokenizer = job.input("tokenizer");
        let longest = (self.max_length + 1).min(self.tokens);
        let batching = Batching::new(self.tokens, longest, Digest::of_file(tokenizer).reading(tokenizer)?);
        job.write(Batching::FILE, format!("{:#}\n", keyed(&batching)))?;
        let mut encoder = Encoder {
            job,
            subwords: Subwords::read(tokenizer)?,
            batching,
            dropped: TableWriter::create(&job.output.join("dropped.parquet"), schemas::DROPPED_IDS)?,
        };
        let has_trees = TableReader::open(job.input("text"), &[])?.has("tree");
        let symbols = encoder.subwords.tree_symbols().filter(|_| has_trees).map(|symbols| symbols.ids());
        if has_trees && symbols.is_none() {
            return Err(Error::usage("its text has trees, and its tokenizer is not a parser's")
                .remedy("use a `bpe` step that reads trees"));
        }
        let (dev, _) = encoder.encode("dev", "dev.parquet", |_, _| None)?;
        let mut unknown_label = 0u64;
        let (train, tokens) = encoder.encode("text", "train.parquet", |length, target| {
            if symbols.as_ref().is_some_and(|known| !target.iter().all(|id| known.contains(id))) {
                unknown_label += 1;
                Some("unknown_label")
            } else if length > self.max_length + 1 {
                Some("too_long")
            } else {
                (length > self.tokens).then_some("over_budget")
            }
        })?;
        let (dropped, limit) = (encoder.dropped.finish()?, words::count(longest - 1, "subword"));
        let limit = if symbols.is_some() { limit + ", or a label that the tokenizer lacks" } else { limit };
        if train == 0 {
            return Err(Error::usage(format!("every training pair has a side of over {limit}"))
                .remedy("raise `max_length` and `tokens`, or the size of the vocabulary"));
        }
        if tokens as u64 == train {
            return Err(Error::usage("every target is empty")
                .remedy("monolingual text needs a `decode` step to translate it first"));
        }
        let lost =
            if dropped > 0 { format!("; dropped {} of over {limit}", words::number(dropped)) } else { String::new() };
        let summary = format!("{}, {}{lost}", words::count(train, "pair"), words::count(tokens, "target token"));
        let outcome = Outcome::new(summary).metric("train", train).metric("dev", dev).metric("dropped", dropped);
        Ok(if has_trees { outcome.metric("unknown_label", unknown_label) } else { outcome })
    }
}

struct Encoder<'a> {
    job: &'a Job<'a>,
    subwords: Subwords,
    batching: Batching,
    dropped: TableWriter,
}

impl Encoder<'_> {
    /// `fault` sees the longer side's length with EOS, and the target. Returns the kept pairs and their target tokens.
    fn encode(
        &mut self,
        input: &str,
        file: &str,
        mut fault: impl FnMut(usize, &[u32]) -> Option<&'static str>,
    ) -> Result<(u64, usize)> {
        let table = TableReader::open(self.job.input(input), &["id", "source", "target", "weight"])?;
        let is_weighted = table.has("weight");
        let columns = schemas::with(schemas::ENCODED_PAIRS, schemas::WEIGHT, is_weighted);
        let mut kept = TableWriter::create(&self.job.output.join(file), &columns)?;
        let mut tokens = 0;
        self.job.progress.begin(0, Some(table.rows()), "pairs");
        for chunk in table {
            let chunk = chunk?;
            let sources = self.subwords.encode_all(&chunk.texts("source")?)?;
            let targets = self.subwords.encode_all(&chunk.texts("target")?)?;
            let weights = if is_weighted { chunk.reals("weight")? } else { &[] };
            for (row, id) in chunk.wholes("id")?.into_iter().enumerate() {
                let (source, target) = (&sources[row], &targets[row]);
                let length = source.len().max(target.len()) + 1;
                if let Some(reason) = fault(length, target) {
                    self.dropped.push(&[Cell::Whole(id), Cell::Text(reason)])?;
                    continue;
                }
                let bucket = Cell::Whole(self.batching.bucket(length) as u64);
                let weight = Cell::Real(weights.get(row).copied().unwrap_or(1.0));
                kept.push(&[Cell::Whole(id), bucket, Cell::Ids(source), Cell::Ids(target), weight])?;
                tokens += target.len() + 1;
            }
            self.job.progress.advance(kept.rows() + self.dropped.rows(), "");
            self.job.stop_if_requested()?;
        }
        Ok((kept.finish()?, tokens))
    }
}

//! `bpe`: one subword vocabulary for both languages.

use std::collections::BTreeSet;

use pipe_contract::{
    Estimate, EstimateRequest, Input, Job, Outcome, Output, Settings, Stage, StageKind, schema,
};
use pipe_hash::keyed;
use pipe_messages::{Error, Result, SettingError, words};
use pipe_tables::TableReader;
use pipe_text::{Algorithm, Boundary, Scheme, Subwords, TreeSymbols, WordCounts};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::estimate::{TextSize, Vocabulary, host_cost, text_seconds};
use crate::kind;

pub const KIND: StageKind = StageKind {
    name: "bpe",
    version: 1,
    configure,
    schema: schema::of::<Bpe>,
};

/// Learns one vocabulary of subwords for both sides.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Bpe {
    /// At least 260, since every byte has a token. A small corpus may yield fewer.
    vocab_size: usize,
    /// Word pieces are learnt by the same merges, on bytes, and cut a word by longest match.
    algorithm: Algorithm,
    /// What no subword reaches across, besides spaces. `punctuation` if unset; with `spaces`, only `<`.
    #[serde(skip_serializing_if = "crate::is_default")]
    split_at: Boundary,
}

impl Default for Bpe {
    fn default() -> Self {
        Self {
            vocab_size: 37_000,
            algorithm: Algorithm::Bpe,
            split_at: Boundary::Punctuation,
        }
    }
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let bpe: Bpe = settings.finish()?;
    let sizes = WordCounts::SMALLEST_VOCABULARY..=1_000_000;
    let problem = format!(
        "must be from {} to 1,000,000: every byte has a token, so that any text can be written",
        sizes.start()
    );
    SettingError::unless(sizes.contains(&bpe.vocab_size), "vocab_size", problem)?;
    Ok(Box::new(bpe))
}

impl Stage for Bpe {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn smoke_settings(&self) -> Value {
        json!({"vocab_size": WordCounts::SMALLEST_VOCABULARY + (self.vocab_size - WordCounts::SMALLEST_VOCABULARY) / 32})
    }

    fn inputs(&self) -> Vec<Input> {
        vec![Input::new("text", kind::PAIRS, &["corpus"]).output("train")]
    }

    fn outputs(&self) -> Vec<Output> {
        vec![crate::tokenizer_output()]
    }

    /// The rates are those of "A corpus of WMT's size" in `docs/performance.md`.
    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        let Some(text) = request.input("text", TextSize::measure) else {
            return Ok(Estimate::default().with_output("tokenizer", Vocabulary(self.vocab_size)));
        };
        // Merging ends when every word is whole, and the number of words grows as the root of the text's size.
        let size = self
            .vocab_size
            .min(WordCounts::SMALLEST_VOCABULARY + 20 * text.bytes.sqrt() as usize);
        let seconds = text_seconds(request, text.bytes / 45e6) + size as f64 / 40_000.0;
        let memory_bytes = (10.0 * text.bytes).min(110e6) + 0.5 * text.bytes;
        let cost = host_cost(seconds, 70.0 * size as f64, memory_bytes);
        Ok(Estimate::new(cost).with_output("tokenizer", Vocabulary(size)))
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let (table, mut counts, mut done) = (
            TableReader::open(job.input("text"), &["source", "target"])?,
            WordCounts::default(),
            0,
        );
        let (has_trees, mut labels) = (table.has("tree"), BTreeSet::new());
        if has_trees && self.algorithm == Algorithm::WordPiece {
            return Err(
                Error::usage("word pieces cannot keep a tree's symbols whole")
                    .remedy("set `algorithm` to bpe"),
            );
        }
        job.progress.begin(0, Some(table.rows()), "pairs");
        for chunk in table {
            let chunk = chunk?;
            let (mut lines, targets) = (chunk.texts("source")?, chunk.texts("target")?);
            if has_trees {
                let own: BTreeSet<_> = targets
                    .into_iter()
                    .flat_map(TreeSymbols::labels_in)
                    .collect();
                labels.extend(own.into_iter().map(str::to_owned));
            } else {
                lines.extend(targets);
            }
            counts.add(&lines);
            done += chunk.rows() as u64;
            job.progress.advance(done, "counting words");
            job.stop_if_requested()?;
        }
        job.progress.advance(done, "merging");
        let word_types = counts.types();
        let (scheme, symbols) = match has_trees {
            true => (Scheme::Trees, TreeSymbols::new(labels).spellings()),
            false => (Scheme::Text(self.algorithm, self.split_at), Vec::new()),
        };
        job.write(
            Subwords::FILE,
            counts.learn(self.vocab_size, scheme, &symbols)?,
        )?;
        let size = Subwords::read(&job.output.join(Subwords::FILE))?.size();
        let short = if size + symbols.len() < self.vocab_size {
            ", which is all that the text has"
        } else {
            ""
        };
        Ok(
            Outcome::new(format!("{}{short}", words::count(size, "subword")))
                .metric("vocab_size", size)
                .metric("word_types", word_types),
        )
    }
}

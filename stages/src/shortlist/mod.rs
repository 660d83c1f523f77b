//! The `shortlist` stage learns which target tokens each source token makes likely.

mod model_1;

use std::cmp::Reverse;

use pipe_contract::{
    Estimate, EstimateRequest, Input, Job, Outcome, Output, Settings, Stage, StageKind, schema,
};
use pipe_hash::keyed;
use pipe_messages::{Error, Result, SettingError, words};
use pipe_model::Shortlist;
use pipe_tables::{Cell, TableReader, TableWriter, schemas};
use pipe_text::Subwords;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::estimate::{TextSize, Vocabulary, host_cost};
use crate::kind;
use crate::pairs::Pairs;
use crate::setting::at_least;
use model_1::Translation;

/// Registers the stage under its name.
pub const KIND: StageKind = StageKind {
    name: "shortlist",
    version: 1,
    configure,
    schema: schema::of::<ShortlistSettings>,
};

/// The listed translations with their probabilities, for a person to look at.
const TABLE: &str = "translations.parquet";

/// A longer pair is left out. It says little about each word, and its cost grows with its square.
const LONGEST_SENTENCE: usize = 256;

/// Learns from the training pairs which target subwords each source subword makes likely. A beam
/// search then scores only those, and is much faster on the CPU.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct ShortlistSettings {
    /// How many of the commonest target subwords every sentence may use.
    frequent: usize,
    /// How many of its likeliest translations each subword of a source adds.
    per_token: usize,
    /// The most pairs to learn from. They are taken evenly from the whole table.
    max_pairs: u64,
}

impl Default for ShortlistSettings {
    fn default() -> Self {
        Self {
            frequent: 1000,
            per_token: 100,
            max_pairs: 1_000_000,
        }
    }
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let shortlist: ShortlistSettings = settings.finish()?;
    at_least(1, shortlist.per_token, "per_token")?;
    at_least(1, shortlist.max_pairs, "max_pairs")?;
    Ok(Box::new(shortlist))
}

impl Stage for ShortlistSettings {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn inputs(&self) -> Vec<Input> {
        vec![
            Input::new("text", kind::PAIRS, &["corpus"]).output("train"),
            Input::new("tokenizer", kind::TOKENIZER, &["bpe", "pretrained"]),
        ]
    }

    fn outputs(&self) -> Vec<Output> {
        vec![Output::new("shortlist", kind::SHORTLIST, Shortlist::FILE)]
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        let text = request.input("text", TextSize::measure);
        let vocabulary = request.input("tokenizer", Vocabulary::measure);
        let (Some(text), Some(Vocabulary(size))) = (text, vocabulary) else {
            return Ok(Estimate::default());
        };
        let pairs = text.pairs.min(self.max_pairs as f64);
        let length = text.sentence_length(size);
        // A round passes twice over each source token together with each target token.
        let seconds = 0.5 + pairs * length * (length + 40.0) * 15e-9;
        let bytes = 20.0 * size as f64 * self.per_token.min(size) as f64;
        let memory_bytes = 100e6 + 30.0 * pairs * length;
        Ok(Estimate::new(host_cost(seconds, bytes, memory_bytes)))
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let mut subwords = Subwords::read(job.input("tokenizer"))?;
        let pairs = self.read_sample(job, &mut subwords)?;

        job.progress.begin(0, Some(model_1::ROUNDS), "rounds");
        let mut table = model_1::learn(&pairs, subwords.size(), |round| {
            job.progress.advance(round, "");
            job.stop_if_requested()
        })?;
        for translations in &mut table {
            translations.truncate(self.per_token);
        }
        write_table(job, &subwords, &table)?;

        let frequent = commonest_targets(&pairs, subwords.size(), self.frequent);
        let ids = |row: &Vec<Translation>| row.iter().map(|one| one.token).collect();
        let shortlist = Shortlist::new(&subwords, frequent, table.iter().map(ids).collect());
        shortlist.write(&job.output.join(Shortlist::FILE))?;

        let mean_tokens = mean_list_length(&shortlist, &pairs);
        let summary = format!(
            "{} of {} for a sentence, from {}",
            words::number(mean_tokens.round()),
            words::count(subwords.size(), "subword"),
            words::count(pairs.len(), "pair"),
        );
        Ok(Outcome::new(summary)
            .metric("pairs", pairs.len())
            .metric("tokens_per_sentence", mean_tokens))
    }
}

impl ShortlistSettings {
    /// Encodes at most `max_pairs` pairs, at even distances in the table.
    fn read_sample(&self, job: &Job, subwords: &mut Subwords) -> Result<Pairs> {
        let table = TableReader::open(job.input("text"), &["source", "target"])?;
        let distance = table.rows().div_ceil(self.max_pairs).max(1) as usize;
        job.progress.begin(0, Some(table.rows()), "pairs");
        let mut pairs = Pairs::new();
        let mut rows_read: usize = 0;
        for chunk in table {
            let chunk = chunk?;
            let first = rows_read.next_multiple_of(distance) - rows_read;
            let sample = |column| -> Result<Vec<&str>> {
                let all = chunk.texts(column)?.into_iter();
                Ok(all.skip(first).step_by(distance).collect())
            };
            let sources = subwords.encode_all(&sample("source")?)?;
            let targets = subwords.encode_all_targets(&sample("target")?)?;
            for (source, target) in sources.iter().zip(&targets) {
                if source.len().max(target.len()) <= LONGEST_SENTENCE {
                    pairs.push(source, target);
                }
            }
            rows_read += chunk.rows();
            job.progress.advance(rows_read as u64, "");
            job.stop_if_requested()?;
        }
        if pairs.is_empty() {
            let problem =
                format!("its input `text` has no pair of up to {LONGEST_SENTENCE} subwords");
            return Err(Error::usage(problem).remedy("give it the pairs that the model trains on"));
        }
        Ok(pairs)
    }
}

/// Returns the `count` tokens that occur most often in the targets.
fn commonest_targets(pairs: &Pairs, vocabulary: usize, count: usize) -> Vec<u32> {
    let mut occurrences = vec![0_u64; vocabulary];
    for pair in pairs.iter() {
        for &token in pair.target {
            occurrences[token as usize] += 1;
        }
    }
    let mut tokens: Vec<u32> = (0..vocabulary as u32).collect();
    tokens.sort_by_key(|&token| Reverse(occurrences[token as usize]));
    tokens.truncate(count);
    tokens
}

/// Returns how many tokens the list of a source has, on average over about a thousand of them.
fn mean_list_length(shortlist: &Shortlist, pairs: &Pairs) -> f64 {
    let sample = pairs.iter().step_by(pairs.len().div_ceil(1000));
    let lengths: Vec<usize> = sample.map(|pair| shortlist.size_for(pair.source)).collect();
    lengths.iter().sum::<usize>() as f64 / lengths.len() as f64
}

fn write_table(job: &Job, subwords: &Subwords, table: &[Vec<Translation>]) -> Result<()> {
    let mut writer = TableWriter::create(&job.output.join(TABLE), schemas::SHORTLIST)?;
    for (source, translations) in (0..).zip(table) {
        let source_token = subwords.show(source);
        for translation in translations {
            writer.push(&[
                Cell::Whole(source.into()),
                Cell::Whole(translation.token.into()),
                Cell::Text(&source_token),
                Cell::Text(&subwords.show(translation.token)),
                Cell::Real(translation.probability.into()),
            ])?;
        }
    }
    writer.finish()?;
    Ok(())
}

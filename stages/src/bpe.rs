//! `bpe`: one subword vocabulary for both languages.

use pipe_contract::*;
use pipe_tables::TableReader;
use pipe_text::{Subwords, WordCounts};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kind;

pub const KIND: StageKind = StageKind { name: "bpe", version: 1, configure };

#[derive(Serialize, Deserialize)]
#[serde(default)]
struct Bpe {
    vocab_size: usize,
    algorithm: Algorithm,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Algorithm {
    Bpe,
}

impl Default for Bpe {
    fn default() -> Self {
        Self { vocab_size: 37_000, algorithm: Algorithm::Bpe }
    }
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let bpe: Bpe = settings.finish()?;
    let sizes = WordCounts::SMALLEST_VOCABULARY..=1_000_000;
    let problem =
        format!("must be from {} to 1,000,000: every byte has a token, so that any text can be written", sizes.start());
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
        vec![Output::new("tokenizer", kind::TOKENIZER, Subwords::FILE)]
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let (table, mut counts, mut done) =
            (TableReader::open(job.input("text"), &["source", "target"])?, WordCounts::default(), 0);
        job.progress.begin(0, Some(table.rows()), "pairs");
        for chunk in table {
            let chunk = chunk?;
            let lines = [chunk.texts("source")?, chunk.texts("target")?].concat();
            counts.add(&lines);
            done += lines.len() as u64 / 2;
            job.progress.advance(done, "counting words");
            job.stop_if_requested()?;
        }
        job.progress.advance(done, "merging");
        let word_types = counts.types();
        job.write(Subwords::FILE, counts.learn(self.vocab_size)?)?;
        let size = Subwords::read(&job.output.join(Subwords::FILE))?.size();
        let short = if size < self.vocab_size { ", which is all that the text has" } else { "" };
        Ok(Outcome::new(format!("{}{short}", words::count(size, "subword")))
            .metric("vocab_size", size)
            .metric("word_types", word_types))
    }
}

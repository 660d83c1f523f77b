//! `score`: BLEU and chrF of a `decode` step, for the whole table, each set and each sentence.

use std::collections::BTreeMap;

use pipe_contract::*;
use pipe_tables::schemas::{self, Kind};
use pipe_tables::{Cell, TableReader, TableWriter};
use pipe_text::{Metric, Scorer, Tokenize};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kind;

pub const KIND: StageKind = StageKind { name: "score", version: 1, configure };

#[derive(Serialize, Deserialize)]
#[serde(default)]
struct Score {
    metrics: Vec<Metric>,
    tokenize: Tokenize,
    lowercase: bool,
}

impl Default for Score {
    fn default() -> Self {
        Self { metrics: vec![Metric::Bleu, Metric::Chrf], tokenize: Tokenize::default(), lowercase: false }
    }
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let mut score: Score = settings.finish()?;
    score.metrics.sort();
    score.metrics.dedup();
    SettingError::unless(!score.metrics.is_empty(), "metrics", "names no metric")?;
    Ok(Box::new(score))
}

#[derive(Default)]
struct Texts {
    hypotheses: Vec<String>,
    /// For each hypothesis.
    references: Vec<Vec<String>>,
}

impl Texts {
    /// A list for each place among the references. A row with fewer repeats its last, which changes no score.
    fn reference_streams(&self) -> Vec<Vec<String>> {
        let stream = |place: usize| self.references.iter().map(|own| own[place.min(own.len() - 1)].clone()).collect();
        (0..self.references.iter().map(Vec::len).max().unwrap_or(0)).map(stream).collect()
    }
}

impl Score {
    fn scorer(&self) -> Scorer {
        Scorer { tokenize: self.tokenize, lowercase: self.lowercase }
    }

    /// As `pipe score --json` prints them.
    fn scores(&self, texts: &Texts) -> Result<Value> {
        let references = texts.reference_streams();
        let score = |metric| self.scorer().corpus(metric, &texts.hypotheses, &references);
        self.metrics.iter().map(|metric| Ok((metric.name(), json!(score(*metric)?)))).collect()
    }

    fn plain(&self, scores: &Value) -> Metrics {
        self.metrics.iter().map(|metric| (metric.name().to_owned(), scores[metric.name()]["score"].clone())).collect()
    }
}

impl Stage for Score {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn inputs(&self) -> Vec<Input> {
        vec![Input::new("translations", kind::TRANSLATIONS, &["decode"])]
    }

    fn outputs(&self) -> Vec<Output> {
        Vec::new()
    }

    fn makes_scores(&self) -> bool {
        true
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let per_metric = self.metrics.iter().map(|metric| (metric.name(), Kind::Real));
        let columns: Vec<_> = schemas::SENTENCE_SCORES.iter().copied().chain(per_metric).collect();
        let mut sentences = TableWriter::create(&job.output.join("sentences.parquet"), &columns)?;
        let (mut all, mut by_set) = (Texts::default(), BTreeMap::<String, Texts>::new());
        for chunk in
            TableReader::open(job.input("translations"), &["id", "set", "hypothesis", "reference", "more_references"])?
        {
            let chunk = chunk?;
            let (ids, sets) = (chunk.wholes("id")?, chunk.texts("set")?);
            let (hypotheses, mut references) = (chunk.texts("hypothesis")?, chunk.text_lists("more_references")?);
            references
                .iter_mut()
                .zip(chunk.texts("reference")?)
                .for_each(|(all, first)| all.insert(0, first.to_owned()));
            let cells = |row: usize| {
                let scores = self
                    .metrics
                    .iter()
                    .map(|metric| self.scorer().sentence(*metric, hypotheses[row], &references[row]));
                [Cell::Whole(ids[row]), Cell::Text(sets[row])].into_iter().chain(scores.map(Cell::Real)).collect()
            };
            for (row, cells) in (0..ids.len()).into_par_iter().map(cells).collect::<Vec<Vec<_>>>().iter().enumerate() {
                sentences.push(cells)?;
                for texts in [&mut all, by_set.entry(sets[row].to_owned()).or_default()] {
                    texts.hypotheses.push(hypotheses[row].to_owned());
                    texts.references.push(references[row].clone());
                }
            }
        }
        sentences.finish()?;

        let mut scores = self.scores(&all)?;
        let mut metrics = self.plain(&scores);
        let shown =
            |metric: &Metric| format!("{} {:.2}", metric.title(), metrics[metric.name()].as_f64().unwrap_or_default());
        let summary = self.metrics.iter().map(shown).collect::<Vec<_>>().join(", ");
        let signatures = self.metrics.iter().map(|metric| (metric.name(), scores[metric.name()]["signature"].clone()));
        let signatures: Value = signatures.collect();
        for (name, texts) in by_set.iter().filter(|_| by_set.len() > 1) {
            scores["sets"][name] = self.scores(texts)?;
            metrics.entry("sets").or_insert(json!({}))[name] = self.plain(&scores["sets"][name]).into();
        }
        scores.sort_all_objects();
        job.write("scores.json", format!("{scores:#}\n"))?;
        Ok(Outcome { metrics, ..Outcome::new(summary) }.runtime("signatures", signatures))
    }
}

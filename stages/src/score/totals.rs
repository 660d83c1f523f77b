//! Computes the corpus-level scores, of all sentences and of each test set, and reports them.

use std::collections::BTreeMap;

use pipe_contract::{Metrics, Outcome};
use pipe_messages::{Progress, Result, Silent};
use pipe_text::Metric;
use serde_json::{Value, json};

use super::extra::ExtraMetric;
use super::settings::Score;
use crate::Translated;
use crate::metrics::{SETS, SIGNATURES};

/// The score of some sentences together, by each built-in metric.
type CorpusScores = BTreeMap<Metric, pipe_text::Score>;

/// All the corpus-level scores of a step.
pub struct Totals<'a> {
    overall: CorpusScores,
    /// It is empty if there is only one set, whose scores would repeat `overall`.
    by_set: BTreeMap<&'a str, CorpusScores>,
    extras: &'a [ExtraMetric],
}

impl<'a> Totals<'a> {
    /// Scores all of `text`, and each of its sets. `labels` holds each row's id and set.
    pub fn compute(
        settings: &Score,
        text: &Translated,
        labels: &'a [(u64, String)],
        extras: &'a [ExtraMetric],
        progress: &dyn Progress,
    ) -> Result<Self> {
        let overall = score_corpus(settings, text, progress)?;
        let sets = split_by_set(text, labels);
        let mut by_set = BTreeMap::new();
        if sets.len() > 1 {
            for (name, set) in sets {
                // A set's warnings would only repeat those of the whole.
                by_set.insert(name, score_corpus(settings, &set, &Silent)?);
            }
        }
        Ok(Self {
            overall,
            by_set,
            extras,
        })
    }

    /// Returns the contents of `scores.json`. Each score has the form in which `pipe score --json`
    /// prints it.
    pub fn to_json(&self) -> Value {
        let mut document = json!(self.overall);
        if !self.by_set.is_empty() {
            document[SETS] = json!(self.by_set);
        }
        for extra in self.extras {
            document[&extra.name] = json!({"score": extra.mean()});
        }
        document.sort_all_objects();
        document
    }

    /// Returns what the step records, which [`crate::metrics::ScoreMetrics`] reads back.
    pub fn outcome(&self) -> Outcome {
        let mut metrics = numbers_only(&self.overall);
        if !self.by_set.is_empty() {
            let sets = self.by_set.iter();
            let sets = sets.map(|(name, scores)| (*name, numbers_only(scores)));
            metrics.insert(SETS.to_owned(), sets.collect());
        }
        for extra in self.extras {
            metrics.insert(extra.name.clone(), extra.mean().into());
        }
        let signatures: Value = self
            .overall
            .iter()
            .map(|(metric, score)| (metric.name(), score.signature.as_str()))
            .collect();
        let outcome = Outcome::new(self.summary()).runtime(SIGNATURES, signatures);
        Outcome { metrics, ..outcome }
    }

    /// Returns a line such as `BLEU 38.05, chrF 62.10`.
    fn summary(&self) -> String {
        let mut parts = Vec::new();
        for (metric, score) in &self.overall {
            parts.push(format!("{} {:.2}", metric.title(), score.score));
        }
        for extra in self.extras {
            parts.push(format!("{} {:.4}", extra.name, extra.mean()));
        }
        parts.join(", ")
    }
}

fn score_corpus(
    settings: &Score,
    text: &Translated,
    progress: &dyn Progress,
) -> Result<CorpusScores> {
    let scorer = settings.scorer();
    let references = text.reference_streams();
    let mut scores = CorpusScores::new();
    for metric in &settings.metrics {
        let score = scorer.corpus(*metric, &text.hypotheses, &references)?;
        if let Some(caution) = score.caution() {
            progress.warn(&caution);
        }
        scores.insert(*metric, score);
    }
    Ok(scores)
}

/// Returns the hypotheses and references of each set, by its name.
fn split_by_set<'a>(
    text: &Translated,
    labels: &'a [(u64, String)],
) -> BTreeMap<&'a str, Translated> {
    let mut sets = BTreeMap::<&str, Translated>::new();
    for (row, (_, name)) in labels.iter().enumerate() {
        let set = sets.entry(name).or_default();
        set.hypotheses.push(text.hypotheses[row].clone());
        set.references.push(text.references[row].clone());
    }
    sets
}

/// Returns each metric's bare number, without its signature and details.
fn numbers_only(scores: &CorpusScores) -> Metrics {
    scores
        .iter()
        .map(|(metric, score)| (metric.name().to_owned(), score.score.into()))
        .collect()
}

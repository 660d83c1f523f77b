//! Typed views of the figures that a finished step records in its [`Outcome`].
//!
//! The store keeps those figures as JSON, which may come from another release. A view therefore
//! leaves out what is missing or of an unexpected type, and never fails.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use pipe_contract::{Metrics, Outcome};
use serde_json::Value;

/// The key, in a score step's metrics, of the scores of each test set.
pub(crate) const SETS: &str = "sets";
/// The key, in a score step's runtime facts, of each metric's signature.
pub(crate) const SIGNATURES: &str = "signatures";

/// Scores by the name of their metric. They are displayed as `bleu 38.05, chrf 62.10`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scores(pub BTreeMap<String, f64>);

impl Scores {
    /// Returns the numbers among a score step's metrics, which are its scores on all sets together.
    pub fn of(metrics: &Metrics) -> Self {
        let numbers = metrics
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), value.as_f64()?)));
        Self(numbers.collect())
    }
}

impl Display for Scores {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, score)) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            write!(formatter, "{separator}{name} {score:.2}")?;
        }
        Ok(())
    }
}

/// What a finished `score` step recorded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScoreMetrics {
    /// The scores on all sets together, including the user's `extra` metrics.
    pub scores: Scores,
    /// The scores on each test set, by the set's name. It is empty if there was only one set.
    pub by_set: BTreeMap<String, Scores>,
    /// The sacreBLEU-style signature of each built-in metric, by the metric's name.
    pub signatures: BTreeMap<String, String>,
}

impl ScoreMetrics {
    /// Reads the outcome of a `score` step.
    pub fn of(outcome: &Outcome) -> Self {
        let by_set = entries(&outcome.metrics, SETS)
            .filter_map(|(set, scores)| Some((set.clone(), Scores::of(scores.as_object()?))));
        let signatures = entries(&outcome.runtime, SIGNATURES)
            .filter_map(|(metric, text)| Some((metric.clone(), text.as_str()?.to_owned())));
        Self {
            scores: Scores::of(&outcome.metrics),
            by_set: by_set.collect(),
            signatures: signatures.collect(),
        }
    }

    /// Returns the scores of the user's `extra` metrics, which have no signature.
    pub fn extra(&self) -> Scores {
        let mut scores = self.scores.0.clone();
        scores.retain(|name, _| !self.signatures.contains_key(name));
        Scores(scores)
    }
}

/// What a finished `train` step recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TrainMetrics {
    /// How many updates the model has had.
    pub updates: Option<u64>,
    /// How many parameters the model has.
    pub parameters: Option<u64>,
    /// The mean training loss of the last updates.
    pub loss: Option<f64>,
    /// The perplexity on the dev set after the last update, if there is a dev set.
    pub dev_perplexity: Option<f64>,
    /// The BLEU on the dev set after the last update, if it was measured.
    pub dev_bleu: Option<f64>,
    /// The update of the checkpoint that did best on the dev set.
    pub best_update: Option<u64>,
}

impl TrainMetrics {
    /// Reads the outcome of a `train` step.
    pub fn of(outcome: &Outcome) -> Self {
        let integer = |name| outcome.metrics.get(name).and_then(Value::as_u64);
        let real = |name| outcome.metrics.get(name).and_then(Value::as_f64);
        Self {
            updates: integer("updates"),
            parameters: integer("parameters"),
            loss: real("loss"),
            dev_perplexity: real("dev_perplexity"),
            dev_bleu: real("dev_bleu"),
            best_update: integer("best_update"),
        }
    }
}

/// Returns the entries of the JSON object under `key`, or none if there is no such object.
fn entries<'a>(metrics: &'a Metrics, key: &str) -> impl Iterator<Item = (&'a String, &'a Value)> {
    let object = metrics.get(key).and_then(Value::as_object);
    object.into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_score_step_has_scores_by_set_and_signatures() {
        let outcome = Outcome::new("")
            .metric("chrf", 62.1)
            .metric("bleu", 38.049)
            .metric(SETS, json!({"news": {"bleu": 30}}))
            .runtime(SIGNATURES, json!({"bleu": "nrefs:1"}));
        let metrics = ScoreMetrics::of(&outcome);
        assert_eq!(metrics.scores.to_string(), "bleu 38.05, chrf 62.10");
        assert_eq!(metrics.by_set["news"].to_string(), "bleu 30.00");
        assert_eq!(metrics.signatures["bleu"], "nrefs:1");
    }

    #[test]
    fn a_figure_that_is_missing_or_null_is_left_out() {
        let outcome = Outcome::new("")
            .metric("updates", 7)
            .metric("dev_bleu", Value::Null);
        let expected = TrainMetrics {
            updates: Some(7),
            ..TrainMetrics::default()
        };
        assert_eq!(TrainMetrics::of(&outcome), expected);
    }
}

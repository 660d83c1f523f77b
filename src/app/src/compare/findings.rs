//! The result of a comparison. Serialised, it is the output of `pipe compare --json`.

use std::collections::BTreeMap;

use pipe_text::Metric;
use serde::Serialize;
use serde_json::Value;

/// All that a comparison found.
#[derive(Serialize)]
pub struct Findings {
    /// How many sentences the test set has.
    pub sentences: usize,
    /// How many bootstrap samples of the test set were drawn.
    pub samples: u64,
    /// The signature of each metric, which all systems share.
    pub signatures: BTreeMap<Metric, String>,
    /// The settings that differ among the pipelines, each with a value for every system.
    pub settings: BTreeMap<String, Vec<Value>>,
    /// The baseline comes first.
    pub systems: Vec<ComparedSystem>,
    /// Reasons to doubt the scores, as sentences for the user.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// How one system did.
#[derive(Serialize)]
pub struct ComparedSystem {
    pub name: String,
    /// Whether it is a pipeline, and not a file of translations.
    #[serde(skip)]
    pub is_pipeline: bool,
    /// The seeds of its trainings. A file has none.
    pub seeds: Vec<u64>,
    pub scores: BTreeMap<Metric, ScoreEstimate>,
    /// The scores by the metrics of `score.extra`, by name.
    pub extra: BTreeMap<String, ExtraScore>,
    /// The scores that the pipeline cites from the literature, by metric.
    pub published: BTreeMap<String, f64>,
    /// The sentences whose scores differ most from the baseline's, largest difference first.
    pub changed: Vec<ChangedSentence>,
}

/// A system's score by one metric, with its uncertainty.
#[derive(Serialize)]
pub struct ScoreEstimate {
    /// The mean of the trainings' scores.
    pub score: f64,
    /// Each training's score, in the order of the seeds.
    pub by_seed: Vec<f64>,
    /// The sample standard deviation over the seeds, if there are several.
    pub spread: Option<f64>,
    /// Half the width of the 95% confidence interval over test sets.
    pub margin: f64,
    /// The score minus the baseline's, on the seeds that both have, or on all if they share none.
    pub difference: Option<f64>,
    /// The paired bootstrap's p-value for that difference.
    pub p_value: Option<f64>,
}

/// A system's score by one of the user's own metrics, which is not resampled.
#[derive(Serialize)]
pub struct ExtraScore {
    /// The mean of the trainings' scores.
    pub score: f64,
    /// Each training's score, in the order of the seeds.
    pub by_seed: Vec<f64>,
    /// The sample standard deviation over the seeds, if there are several.
    pub spread: Option<f64>,
    /// The score minus the baseline's, if the baseline has one.
    pub difference: Option<f64>,
}

/// A sentence that a system and the baseline translate differently, each under its first seed.
#[derive(Serialize)]
pub struct ChangedSentence {
    /// The sentence's index in the test set, from 0.
    pub id: usize,
    /// The system's sentence score minus the baseline's, by the first metric.
    pub difference: f64,
    /// It is `None` if both systems are files.
    pub source: Option<String>,
    /// The sentence's first reference.
    pub reference: String,
    /// The baseline's translation.
    pub baseline: String,
    /// The system's translation.
    pub hypothesis: String,
}

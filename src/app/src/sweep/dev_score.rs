//! Reads what one variant and seed has reached on the dev set. No test score is ever among that.

use std::collections::BTreeMap;

use pipe_messages::Result;
use pipe_runner::{Pipeline, Step};
use pipe_stages::metrics::{Scores, TrainMetrics};
use pipe_stages::{scoring_of, stage};
use pipe_store::Store;
use pipe_text::Metric;
use serde_json::Value;

use crate::results::{StepResults, run_as_it_stands};

/// A measure on the dev set. The ones that say most about a whole pipeline come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DevMetric {
    /// The first metric of a `score` step whose translations are those of the dev set.
    Scored(Metric),
    /// The BLEU of a training's last validation.
    Bleu,
    /// The perplexity of a training's last validation.
    Perplexity,
}

impl DevMetric {
    /// Returns its name in JSON.
    pub fn name(self) -> String {
        match self {
            Self::Scored(metric) => format!("dev_{}", metric.name()),
            Self::Bleu => "dev_bleu".to_owned(),
            Self::Perplexity => "dev_perplexity".to_owned(),
        }
    }

    /// Returns its name for a person.
    pub fn title(self) -> String {
        match self {
            Self::Scored(metric) => format!("dev {}", metric.title()),
            Self::Bleu => "dev BLEU".to_owned(),
            Self::Perplexity => "dev perplexity".to_owned(),
        }
    }

    pub fn is_lower_better(self) -> bool {
        match self {
            Self::Scored(metric) => metric.is_error_rate(),
            Self::Bleu => false,
            Self::Perplexity => true,
        }
    }
}

/// What the store has of one variant and seed.
#[derive(Default)]
pub struct MemberResults {
    pub run_id: Option<String>,
    pub updates: Option<u64>,
    pub dev: BTreeMap<DevMetric, f64>,
    /// The scores of the main `score` step, unless those are on the dev set.
    pub test: Scores,
    /// The digest of the training's tokenizer. Perplexities compare only if it is the same.
    pub tokenizer: Value,
}

impl MemberResults {
    /// A pipeline that cannot be planned, as for a missing file, has no results.
    pub fn of(pipeline: &Pipeline, store: &Store) -> Self {
        Self::read(pipeline, store).unwrap_or_default()
    }

    fn read(pipeline: &Pipeline, store: &Store) -> Result<Self> {
        let results = StepResults::of(pipeline, store, None)?;
        let mut member = Self {
            run_id: Some(run_as_it_stands(pipeline, store)?.id),
            ..Self::default()
        };
        if let Some(record) = results.record(&stage::TRAIN) {
            let training = TrainMetrics::of(&record.outcome);
            member.updates = training.updates;
            member.tokenizer = record.document["inputs"]["tokenizer"].clone();
            member.add(DevMetric::Bleu, training.dev_bleu);
            member.add(DevMetric::Perplexity, training.dev_perplexity);
        }
        for result in results.all() {
            let step = result.step;
            if let Some(scoring) = scoring_of(step.kind, &*step.stage)
                && let Some(record) = &result.record
            {
                let scores = Scores::of(&record.outcome.metrics);
                let metric = scoring.metrics[0];
                if scores_dev_set(pipeline, step) {
                    member.add(
                        DevMetric::Scored(metric),
                        scores.0.get(metric.name()).copied(),
                    );
                } else if results
                    .step(&stage::SCORE)
                    .is_some_and(|main| main.name == step.name)
                {
                    member.test = scores;
                }
            }
        }
        Ok(member)
    }

    fn add(&mut self, metric: DevMetric, value: Option<f64>) {
        if let Some(value) = value {
            self.dev.entry(metric).or_insert(value);
        }
    }
}

/// Returns whether a `score` step scores the translations of a corpus's dev table.
fn scores_dev_set(pipeline: &Pipeline, score: &Step) -> bool {
    let Some((decode, _)) = score.source_of("translations") else {
        return false;
    };
    let text = pipeline.steps[decode].source_of("text");
    text.is_some_and(|(_, path)| path == "dev.parquet")
}

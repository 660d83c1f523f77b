//! What one pipeline's run has to show for itself: translations, scores and a model.

use std::path::PathBuf;

use pipe_messages::Result;
use pipe_runner::{Pipeline, RunReport, StepReport};
use pipe_stages::metrics::{ScoreMetrics, Scores};
use pipe_stages::stage;
use pipe_store::{Presence, Store};

use super::step_summary::{StepOutcome, StepSummary};
use crate::pipeline_model;
use crate::results::is_table_or_json;

/// The run of one variant and seed.
pub struct PipelineRun<'a> {
    /// The pipeline that ran.
    pub pipeline: &'a Pipeline,
    /// The run's id, and how each of its steps ended.
    pub report: RunReport<'a>,
}

/// The results that a user wants to see first.
pub struct RunResults {
    /// The first translations of the first decode step, as many as the pipeline's `examples` asks.
    pub examples: Vec<ExampleTranslation>,
    /// The scores of each finished step that makes any.
    pub scores: Vec<StepScores>,
    /// The published scores to compare with, if the pipeline lists any and a score step finished.
    pub published: Option<Scores>,
    /// The folder of the pipeline's model. A run that stopped short of it has its last model here.
    pub model: Option<PathBuf>,
}

/// A sentence and the model's translation of it.
pub struct ExampleTranslation {
    pub source: String,
    pub hypothesis: String,
}

/// The scores that one step made.
pub struct StepScores {
    /// The step's name.
    pub step: String,
    /// The step's own line about its scores.
    pub summary: String,
    /// The scores, overall and by test set, with their signatures.
    pub metrics: ScoreMetrics,
}

impl PipelineRun<'_> {
    /// Describes each step that the run reached, in the pipeline's order.
    pub fn steps(&self, store: &Store) -> Vec<StepSummary> {
        let mut summaries = Vec::new();
        for report in self.report.steps.values() {
            summaries.push(StepSummary::new(
                self.pipeline,
                report.step,
                &self.report.id,
                Some(report.key),
                StepOutcome::of_status(&report.status, store),
            ));
        }
        summaries
    }

    /// Reads the run's main results from the store.
    pub fn results(&self, store: &Store) -> Result<RunResults> {
        Ok(RunResults {
            examples: self.examples(store)?,
            scores: self.scores(),
            published: self.published(),
            model: self.model(store),
        })
    }

    fn examples(&self, store: &Store) -> Result<Vec<ExampleTranslation>> {
        let count = self.pipeline.examples();
        if count == 0 {
            return Ok(Vec::new());
        }
        let reports = self.report.steps.values();
        let mut decode_steps = reports.filter(|report| report.step.is(&stage::DECODE));
        let finished = |report| Some((output_folder(report, store)?, report.record()?));
        let Some((folder, record)) = decode_steps.find_map(finished) else {
            return Ok(Vec::new());
        };
        record
            .files
            .filter(is_table_or_json)
            .require_intact(&folder)?;
        let mut examples = Vec::new();
        for [source, hypothesis] in pipe_stages::first_translations(&folder, count)? {
            examples.push(ExampleTranslation { source, hypothesis });
        }
        Ok(examples)
    }

    fn scores(&self) -> Vec<StepScores> {
        let mut scores = Vec::new();
        for report in self.report.steps.values() {
            if report.step.stage.makes_scores()
                && let Some(record) = report.record()
            {
                scores.push(StepScores {
                    step: report.step.name.clone(),
                    summary: record.outcome.summary.clone(),
                    metrics: ScoreMetrics::of(&record.outcome),
                });
            }
        }
        scores
    }

    fn published(&self) -> Option<Scores> {
        let published = self.pipeline.published();
        let mut reports = self.report.steps.values();
        let is_scored =
            reports.any(|report| report.step.is(&stage::SCORE) && report.record().is_some());
        (is_scored && !published.is_empty()).then(|| Scores(published.clone()))
    }

    fn model(&self, store: &Store) -> Option<PathBuf> {
        if let Some(model) = pipeline_model(self.pipeline)
            && let Some(report) = self.report.steps.get(&model.step)
            && let Some(folder) = output_folder(report, store)
        {
            // Joining an empty path would leave a `/` at the end.
            return Some(folder.join(model.path).components().collect());
        }
        let last_first = self.report.steps.values().rev();
        let mut model_steps = last_first.filter(|report| report.step.stage.makes_model());
        model_steps.find_map(|report| output_folder(report, store))
    }
}

/// Returns the folder of a step's output, if the step finished and all its files are there.
fn output_folder(report: &StepReport, store: &Store) -> Option<PathBuf> {
    let record = report.record()?;
    let is_whole = matches!(store.presence(record), Presence::Whole);
    is_whole.then(|| store.object_path(record.output))
}

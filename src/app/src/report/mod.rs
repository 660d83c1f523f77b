//! Gathers all that is known of a pipeline's results, and writes it as one HTML page.
//!
//! The page holds the [`Report`] as JSON, and the scripts in `page/` draw it.

mod attention;
mod comparison;
mod html;
mod paper;
mod quality;
mod steps;
mod variants;

use std::collections::BTreeMap;

use pipe_contract::{Metrics, StageKind};
use pipe_machine::Machine;
use pipe_messages::{Progress, Result};
use pipe_runner::{Family, Pipeline};
use pipe_stages::insight::{self, Curves};
use pipe_stages::metrics::{ScoreMetrics, TrainMetrics};
use pipe_stages::{Translated, scoring_of, stage};
use pipe_store::Store;
use serde::Serialize;

use crate::results::{StepResults, TrainSettings};

pub use attention::{HeadWeights, SentenceAttention};
pub use comparison::{ComparedTraining, TrainingComparison};
pub use paper::PaperTables;
pub use quality::{Example, LengthScore, Quality};
pub use steps::StepSummary;
pub use variants::VariantResults;

/// What to report on.
pub struct ReportRequest<'a> {
    /// The pipeline with all its variants.
    pub family: &'a Family,
    /// The variant and seed that the report is about.
    pub pipeline: &'a Pipeline,
    /// The step that the report is about, with all that it reads. By default it is the one that
    /// scores.
    pub step: Option<&'a str>,
    /// The ids of the sentences whose attention is drawn. If it is empty, a few short ones are
    /// chosen.
    pub sentences: &'a [usize],
    /// The hardware that computes the attention weights.
    pub machine: &'a Machine,
}

/// The contents of a report. A part is `None` if the store lacks the output that it is made from.
#[derive(Serialize)]
pub struct Report {
    /// The pipeline's name.
    pub name: String,
    pub description: String,
    /// What the pipeline says about the terms of its data.
    pub notice: Option<String>,
    /// The variant and seed, unless they are the pipeline's own.
    pub member: Option<String>,
    /// The options that changed the pipeline, such as `--set`.
    pub changes: Vec<String>,
    /// The version of this program.
    pub version: &'static str,
    pub steps: Vec<StepSummary>,
    /// The training's metrics together with the scores.
    pub results: Metrics,
    /// The signature of each score, by metric.
    pub signatures: Option<BTreeMap<String, String>>,
    /// The scores that the pipeline cites from the literature, by metric.
    pub published: BTreeMap<String, f64>,
    /// The floating-point operations of the training's matmuls.
    pub flops: Option<f64>,
    pub curves: Option<Curves>,
    /// The `corpus` step's counts of the pairs that it kept and dropped.
    pub corpus: Option<Metrics>,
    /// The `batch` step's counts of the pairs that it kept and dropped.
    pub batch: Option<Metrics>,
    pub quality: Option<Quality>,
    pub attention: Option<Vec<SentenceAttention>>,
    pub variants: Vec<VariantResults>,
    /// The names of the metrics of `score.extra`, whose values are among the results.
    pub extra_metrics: Vec<String>,
    /// The trainings of all variants and seeds, if there are several.
    pub comparison: Option<TrainingComparison>,
    /// Only the report of one of the paper's pipelines has them.
    pub paper: Option<PaperTables>,
}

impl Report {
    /// Gathers the report from as much as has run. Warnings go to `progress`.
    pub fn gather(request: &ReportRequest, store: &Store, progress: &dyn Progress) -> Result<Self> {
        let pipeline = request.pipeline;
        let results = StepResults::of(pipeline, store, request.step)?;
        results.require_intact()?;

        let mut quality = None;
        let mut attention = None;
        if let Some(table) = results.output(&stage::DECODE, "translations") {
            let text = Translated::read(&table)?;
            quality = measure_quality(&results, &text)?;
            if let Some(model) = results.input(&stage::DECODE, "model") {
                let translator = attention::open_model(&model, request.machine, progress)?;
                attention = Some(attention::compute(&translator, &text, request.sentences)?);
            }
        }

        let is_changed_member = pipeline.variant().is_some() || pipeline.seed().is_some();
        let score_record = results.record(&stage::SCORE);
        let training_folder = results.folder(&stage::TRAIN);
        Ok(Self {
            name: pipeline.name().to_owned(),
            description: pipeline.description().to_owned(),
            notice: pipeline.notice().map(str::to_owned),
            member: is_changed_member.then(|| pipeline.label()),
            changes: pipeline.changes(),
            version: env!("CARGO_PKG_VERSION"),
            steps: results.all().iter().map(StepSummary::of).collect(),
            results: results.training_and_score_metrics(),
            signatures: score_record.map(|record| ScoreMetrics::of(&record.outcome).signatures),
            published: pipeline.published().clone(),
            flops: training_flops(&results).transpose()?,
            curves: training_folder.map(insight::curves).transpose()?,
            corpus: recorded_metrics(&results, &stage::CORPUS),
            batch: recorded_metrics(&results, &stage::BATCH),
            quality,
            attention,
            variants: VariantResults::of_family(request.family, pipeline.seed(), store)?,
            extra_metrics: extra_metrics(&results),
            comparison: TrainingComparison::gather(request.family, pipeline, store)?,
            paper: PaperTables::covers(pipeline).then(|| PaperTables::gather(store, progress)),
        })
    }

    /// Returns the report as a page that needs no other file and no network.
    pub fn to_html(&self) -> String {
        let json = serde_json::to_string(self).expect("a report is plain data");
        html::page(&json)
    }
}

/// Measures the translations by the first metric of the `score` step, if there is such a step.
fn measure_quality(results: &StepResults, text: &Translated) -> Result<Option<Quality>> {
    let step = results.step(&stage::SCORE);
    let Some(scoring) = step.and_then(|step| scoring_of(step.kind, &*step.stage)) else {
        return Ok(None);
    };
    Quality::measure(text, &scoring.scorer, scoring.metrics[0]).map(Some)
}

/// Returns `None` until the training has finished, and again once `gc` has removed its batches.
fn training_flops(results: &StepResults) -> Option<Result<f64>> {
    let record = results.record(&stage::TRAIN)?;
    let updates = TrainMetrics::of(&record.outcome).updates?;
    let settings = TrainSettings::of(results.step(&stage::TRAIN)?)?;
    let passes = settings.passes();
    let model = results.folder(&stage::TRAIN)?;
    let batches = results.folder(&stage::BATCH)?;
    let flops_of_one_pass = insight::training_flops(model, batches, settings.seed, updates);
    Some(flops_of_one_pass.map(|flops| passes * flops))
}

fn extra_metrics(results: &StepResults) -> Vec<String> {
    let Some(record) = results.record(&stage::SCORE) else {
        return Vec::new();
    };
    ScoreMetrics::of(&record.outcome)
        .extra()
        .0
        .into_keys()
        .collect()
}

/// Returns the name of a report's file, which differs between variants and seeds.
pub fn default_file_name(pipeline: &Pipeline) -> String {
    if pipeline.variant().is_none() && pipeline.seed().is_none() {
        return format!("{}-report.html", pipeline.name());
    }
    format!("{}-report.html", pipeline.folder_name())
}

fn recorded_metrics(results: &StepResults, stage: &StageKind) -> Option<Metrics> {
    Some(results.record(stage)?.outcome.metrics.clone())
}

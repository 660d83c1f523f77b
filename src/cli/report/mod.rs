//! The other modules each gather one part of a JSON document, and the scripts in `page/` draw it.

mod attention;
mod html;
mod paper;
mod quality;

use std::path::{Path, PathBuf};

use clap::Args;
use pipe_messages::{OnPath, Result};
use pipe_runner::{Family, Pipeline};
use pipe_stages::{Translated, insight};
use pipe_store::Store;
use serde_json::{Value, json};

use super::hardware::Hardware;
use super::options::{Member, Places, Which};
use super::step_results::StepResults;
use crate::screen;

/// Write one self-contained HTML page on a pipeline: its steps, curves, scores, attention, and the paper's tables
#[derive(Args)]
pub struct Report {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    member: Member,
    /// `-` is stdout [default: PIPELINE-report.html]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The page is about this step and what it reads [default: score, or the last step]
    #[arg(long)]
    step: Option<String>,
    /// The ids of the sentences whose attention is drawn [default: four short ones]
    #[arg(long = "sentences", value_name = "ID,ID", value_delimiter = ',')]
    sentences: Vec<usize>,
    #[command(flatten)]
    hardware: Hardware,
}

impl Report {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let family = self.which.load(&store)?;
        let pipeline = self.member.of(&family)?;
        let page = html::page(&self.document(&family, &pipeline, &store)?);
        let path = self
            .output
            .unwrap_or_else(|| format!("{}-report.html", pipeline.name()).into());
        if path == Path::new("-") {
            return screen::data(page);
        }
        std::fs::write(&path, page).writing(&path)?;
        screen::data(path.display())
    }

    fn document(&self, family: &Family, pipeline: &Pipeline, store: &Store) -> Result<Value> {
        let machine = self.hardware.machine(self.hardware.place.device()?)?;
        let step_results = StepResults::of(pipeline, store, self.step.as_deref())?;
        let translations = step_results
            .folder("decode")
            .map(|folder| folder.join("translations.parquet"));
        let translated = translations.as_deref().map(Translated::read).transpose()?;
        let scoring = step_results
            .step("score")
            .and_then(|step| pipe_stages::scoring_of(step.kind, &*step.stage));
        let quality = translated
            .as_ref()
            .zip(scoring)
            .map(|(text, (scorer, metrics))| quality::of(text, &scorer, metrics[0]));
        let attention = (translated
            .as_ref()
            .zip(step_results.input("decode", "model")))
        .map(|(text, model)| attention::of(&model, text, &self.sentences, &machine));
        let curves = step_results
            .folder("train")
            .map(insight::curves)
            .transpose()?;
        Ok(json!({
            "name": pipeline.name(),
            "description": pipeline.description(),
            "notice": pipeline.notice(),
            "member": (pipeline.variant().is_some() || pipeline.seed().is_some()).then(|| pipeline.label()),
            "changes": pipeline.changes(),
            "version": env!("CARGO_PKG_VERSION"),
            "steps": step_results.steps(),
            "results": step_results.results(),
            "signatures": step_results.record("score").and_then(|record| record.outcome.runtime.get("signatures")),
            "published": pipeline.published(),
            "flops": step_results.flops()?,
            "curves": curves,
            "corpus": step_results.record("corpus").map(|record| &record.outcome.metrics),
            "batch": step_results.record("batch").map(|record| &record.outcome.metrics),
            "quality": quality.transpose()?,
            "attention": attention.transpose()?,
            "variants": paper::rows(family, pipeline.seed(), store),
            "paper": paper::tables(store),
        }))
    }
}

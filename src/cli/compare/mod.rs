//! `systems` finds the translations, `findings` does the statistics, and `sheet` prints them.

mod findings;
mod sheet;
mod systems;

use std::path::PathBuf;

use clap::Args;
use pipe_messages::Result;

use super::options::{Places, Scoring, seed};
use crate::screen;
use findings::Findings;
use sheet::Format;

/// Compare systems on one test set: their settings, scores, spread over seeds, and the paired bootstrap
#[derive(Args)]
pub struct Compare {
    /// A pipeline, PIPELINE:VARIANT, or a file of translations. The first is the baseline.
    /// A pipeline alone stands for all its variants that have results
    #[arg(value_name = "SYSTEM", required = true)]
    systems: Vec<String>,
    /// Override a setting of every pipeline; VALUE is TOML, or else a string
    #[arg(long = "set", value_name = "STEP.KEY=VALUE")]
    overrides: Vec<String>,
    /// Take the pipelines' smoke runs
    #[arg(long)]
    smoke: bool,
    /// Only these trainings [default: every seed that has results]
    #[arg(long, value_name = "N,N", value_delimiter = ',', value_parser = seed())]
    seeds: Vec<u64>,
    /// The step that scores each pipeline
    #[arg(long, default_value = "score")]
    step: String,
    /// A reference for the files of translations; repeat it for several
    #[arg(long = "ref", value_name = "FILE")]
    references: Vec<PathBuf>,
    #[command(flatten)]
    scoring: Scoring,
    /// Of the test set, for the bootstrap
    #[arg(long, value_name = "N", default_value = "1000", value_parser = clap::value_parser!(u64).range(100..=100_000))]
    samples: u64,
    /// How many of the sentences that changed most to show for each system
    #[arg(long, value_name = "N", default_value = "3")]
    sentences: usize,
    /// CSV and LaTeX hold only the scores
    #[arg(long, default_value = "table")]
    format: Format,
    /// Short for --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl Compare {
    pub fn run(self, places: &Places) -> Result<()> {
        let systems = self.systems(&places.store()?)?;
        let findings = Findings::of(
            &systems,
            &self.scoring.metrics,
            self.samples,
            self.sentences,
        )?;
        match if self.json { Format::Json } else { self.format } {
            Format::Json => screen::json(&serde_json::json!(findings)),
            format => screen::data(sheet::render(&findings, format)),
        }
    }
}

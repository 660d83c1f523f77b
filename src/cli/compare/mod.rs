//! `pipe compare` compares pipelines and files of translations on one test set.

mod render;
mod tables;

use std::path::PathBuf;

use clap::{Args, ValueEnum, value_parser};
use pipe_app::compare::{CompareOptions, FindOptions, compare, find_systems};
use pipe_app::score::Content;
use pipe_messages::Result;
use serde_json::json;

use super::options::{Places, Scoring, seed};
use crate::screen;

/// Compare pipelines or files of translations on one test set: their scores, whether the
/// differences are significant (by the paired bootstrap), their spread over seeds, and the settings
/// in which they differ
#[derive(Args)]
pub struct Compare {
    /// What to compare: a pipeline, PIPELINE:VARIANT, or a file of translations. The first is the
    /// baseline. If you name just one pipeline, all its variants that have results are compared
    #[arg(value_name = "SYSTEM", required = true)]
    systems: Vec<String>,
    /// Take each pipeline's results with this setting overridden, as in `pipe run`. VALUE is read
    /// as TOML, or else as a string
    #[arg(long = "set", value_name = "STEP.KEY=VALUE")]
    overrides: Vec<String>,
    /// Compare the results of `pipe run --smoke`, and not those of full runs
    #[arg(long)]
    smoke: bool,
    /// Use only the trainings with these seeds [default: every seed that has results]
    #[arg(long, value_name = "N,N", value_delimiter = ',', value_parser = seed())]
    seeds: Vec<u64>,
    /// The name of each pipeline's `score` step, which decides the translations to compare and how
    /// they are scored
    #[arg(long, default_value = "score")]
    step: String,
    /// The reference translations that files of translations are scored against; repeat it for
    /// several references
    #[arg(long = "ref", value_name = "FILE")]
    references: Vec<PathBuf>,
    #[command(flatten)]
    scoring: Scoring,
    /// How many times the bootstrap resamples the test set, for confidence intervals and p-values
    #[arg(long, value_name = "N", default_value = "1000", value_parser = value_parser!(u64).range(100..=100_000))]
    samples: u64,
    /// How many sentences to show for each system, of those whose scores differ most from the
    /// baseline's
    #[arg(long, value_name = "N", default_value = "3")]
    sentences: usize,
    /// The output's format. CSV and LaTeX hold only the scores
    #[arg(long, default_value = "table")]
    format: Format,
    /// Print one JSON document; short for --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
    Markdown,
    Csv,
    Latex,
}

impl Compare {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let found = find_systems(&self.find_options()?, &store)?;
        for error in &found.left_out {
            screen::warning(format_args!("left out {error}"));
        }

        let options = CompareOptions {
            metrics: self.scoring.metrics.clone(),
            samples: self.samples,
            changed_sentences: self.sentences,
        };
        let findings = compare(&found.systems, &options)?;
        for warning in &findings.warnings {
            screen::warning(warning);
        }

        let format = if self.json { Format::Json } else { self.format };
        match format {
            Format::Table => screen::data(render::plain_text(&findings)),
            Format::Json => screen::json(&json!(findings)),
            Format::Markdown => screen::data(render::markdown(&findings)),
            Format::Csv => screen::data(render::csv(&findings)),
            Format::Latex => screen::data(render::latex(&findings)),
        }
    }

    fn find_options(&self) -> Result<FindOptions> {
        let file_scorer = if self.scoring.is_default() {
            None
        } else {
            Some(self.scoring.scorer()?)
        };
        Ok(FindOptions {
            names: self.systems.clone(),
            overrides: self.overrides.clone(),
            smoke: self.smoke,
            seeds: self.seeds.clone(),
            score_step: self.step.clone(),
            references: self.references.clone(),
            file_scorer,
            file_content: Content::scored_by(&self.scoring.metrics),
        })
    }
}

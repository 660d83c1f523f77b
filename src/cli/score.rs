//! `pipe score` scores a file of translations against references.

use std::io;
use std::path::{Path, PathBuf};

use clap::Args;
use pipe_app::score::{Content, MetricScore, References};
use pipe_messages::Result;
use serde_json::{Map, json};

use super::options::Scoring;
use crate::screen;

/// Score a file of translations against references as sacreBLEU does, or parse trees as EVALB does
#[derive(Args)]
pub struct Score {
    /// The reference translations, as plain text or WMT's SGML, which may be compressed. Repeat it
    /// for several references
    #[arg(long = "ref", value_name = "FILE", required = true)]
    references: Vec<PathBuf>,
    /// The file of translations to score, with one sentence on each line [default: stdin]
    hypothesis: Option<PathBuf>,
    #[command(flatten)]
    scoring: Scoring,
    /// Print one JSON document, with scores at full precision
    #[arg(long)]
    json: bool,
}

impl Score {
    pub fn run(self) -> Result<()> {
        let metrics = &self.scoring.metrics;
        let content = Content::scored_by(metrics);
        let references = References::read(&self.references, content)?;
        let hypotheses = match &self.hypothesis {
            Some(path) if path != Path::new("-") => content.read_file(path)?,
            _ => content.read_stream(io::stdin().lock(), "stdin")?,
        };
        let scorer = self.scoring.scorer()?;
        let scores = references.score(hypotheses, &scorer, metrics, &screen::Warnings)?;

        if self.json {
            let mut document = Map::new();
            for MetricScore { metric, score } in &scores {
                document.insert(metric.name().to_owned(), json!(score));
            }
            return screen::json(&document.into());
        }
        for score in &scores {
            screen::data(score_line(score))?;
        }
        Ok(())
    }
}

/// Returns a line such as `BLEU 38.05  nrefs:1|case:mixed|…`.
fn score_line(MetricScore { metric, score }: &MetricScore) -> String {
    let mut line = format!("{} {:.2}", metric.title(), score.score);
    if let Some(brackets) = &score.brackets {
        line += &format!(
            " (recall {:.2}, precision {:.2})",
            brackets.recall, brackets.precision
        );
    }
    format!("{line}  {}", score.signature)
}

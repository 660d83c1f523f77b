use std::io;
use std::path::PathBuf;

use clap::Args;
use pipe_formats::Lines;
use pipe_messages::Result;
use pipe_text::{Metric, Scorer};
use serde_json::json;

use super::options::Scoring;
use crate::screen;

/// Score translations against references, as sacreBLEU does, or trees as EVALB does
#[derive(Args)]
pub struct Score {
    /// A reference: plain text or WMT's SGML, perhaps compressed; repeat it for several
    #[arg(long = "ref", value_name = "FILE", required = true)]
    references: Vec<PathBuf>,
    /// The translations [default: stdin]
    hypothesis: Option<PathBuf>,
    #[command(flatten)]
    scoring: Scoring,
    /// Print one JSON document, with scores at full precision
    #[arg(long)]
    json: bool,
}

impl Score {
    pub fn run(self) -> Result<()> {
        let references: Vec<_> = self
            .references
            .iter()
            .map(|path| self.scoring.read(path))
            .collect::<Result<_>>()?;
        let hypotheses = match self
            .hypothesis
            .as_ref()
            .filter(|path| path.as_os_str() != "-")
        {
            Some(path) => self.scoring.read(path)?,
            None => {
                let lines =
                    Lines::new(io::stdin().lock(), "stdin").map(|line| line?.into_intact("stdin"));
                self.scoring
                    .sentences(lines.collect::<Result<_>>()?, "stdin")?
            }
        };
        for (path, lines) in self.references.iter().zip(&references) {
            Scorer::check_counts(&hypotheses, lines)
                .map_err(|error| error.within(path.display()))?;
        }
        let (scorer, wanted) = (self.scoring.scorer()?, &self.scoring.metrics[..]);
        let metrics = if wanted.is_empty() {
            &[Metric::Bleu]
        } else {
            wanted
        };
        scorer
            .caution(metrics, references.iter().flatten())
            .inspect(|caution| screen::warning(caution));
        let score =
            |metric: &Metric| Ok((*metric, scorer.corpus(*metric, &hypotheses, &references)?));
        let scores: Vec<_> = metrics.iter().map(score).collect::<Result<_>>()?;
        scores
            .iter()
            .filter_map(|(_, score)| score.caution())
            .for_each(screen::warning);
        if self.json {
            return screen::json(
                &scores
                    .iter()
                    .map(|(metric, score)| (metric.name(), json!(score)))
                    .collect(),
            );
        }
        scores.iter().try_for_each(|(metric, found)| {
            let parts = found.brackets.as_ref().map(|own| {
                format!(
                    " (recall {:.2}, precision {:.2})",
                    own.recall, own.precision
                )
            });
            screen::data(format_args!(
                "{} {:.2}{}  {}",
                metric.title(),
                found.score,
                parts.unwrap_or_default(),
                found.signature
            ))
        })
    }
}

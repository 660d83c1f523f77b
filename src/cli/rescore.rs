use std::path::PathBuf;

use clap::Args;
use pipe_messages::Result;

use super::hardware::Model;
use crate::screen;

const WINDOW: usize = 8192;

/// Print each target line's log-probability given its source (natural log, with EOS)
#[derive(Args)]
pub struct Rescore {
    #[command(flatten)]
    model: Model,
    /// A file of sentences, one a line
    source: PathBuf,
    /// A file of their translations
    target: PathBuf,
}

impl Rescore {
    pub fn run(self) -> Result<()> {
        let (sources, targets) = (
            pipe_formats::read_all(&self.source)?,
            pipe_formats::read_all(&self.target)?,
        );
        if sources.len() != targets.len() {
            let sides = [(&self.source, &sources), (&self.target, &targets)];
            return Err(pipe_formats::sides_differ(
                sides.map(|(path, lines)| (path.display(), lines.len() as u64)),
            ));
        }
        let (translator, _) = self.model.open()?;
        let pairs: Vec<_> = sources
            .iter()
            .map(String::as_str)
            .zip(targets.iter().map(String::as_str))
            .collect();
        for (first_line, pairs) in (1..).step_by(WINDOW).zip(pairs.chunks(WINDOW)) {
            let mut numbers = Vec::new();
            for (line, (log_prob, warning)) in
                (first_line..).zip(translator.rescore(pairs, first_line)?)
            {
                warning
                    .inspect(|warning| screen::warning(format_args!("line {line} has {warning}")));
                numbers.push(format!("{log_prob:.5}"));
            }
            screen::data(numbers.join("\n"))?;
        }
        Ok(())
    }
}

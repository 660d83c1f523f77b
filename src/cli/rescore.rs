use std::path::PathBuf;

use clap::Args;
use pipe_contract::{Error, Result, words};

use super::options::Model;
use crate::screen;

const WINDOW: usize = 8192;

/// Print each target line's log-probability given its source (natural log, with EOS)
#[derive(Args)]
pub struct Rescore {
    #[command(flatten)]
    model: Model,
    source: PathBuf,
    target: PathBuf,
}

impl Rescore {
    pub fn run(self) -> Result<()> {
        let (sources, targets) = (pipe_text::read_all(&self.source)?, pipe_text::read_all(&self.target)?);
        if sources.len() != targets.len() {
            let [source, target] = [(&self.source, &sources), (&self.target, &targets)]
                .map(|(path, lines)| format!("{} has {}", path.display(), words::count(lines.len(), "line")));
            return Err(Error::usage(format!("the sides differ in length: {source}, and {target}"))
                .remedy("line N of one file must translate line N of the other"));
        }
        let (translator, _) = self.model.open()?;
        let pairs: Vec<_> = sources.iter().map(String::as_str).zip(targets.iter().map(String::as_str)).collect();
        for (first_line, pairs) in (1..).step_by(WINDOW).zip(pairs.chunks(WINDOW)) {
            let mut numbers = Vec::new();
            for (line, (log_prob, warning)) in (first_line..).zip(translator.rescore(pairs, first_line)?) {
                warning.inspect(|warning| screen::warning(format_args!("line {line} has {warning}")));
                numbers.push(format!("{log_prob:.5}"));
            }
            screen::data(numbers.join("\n"))?;
        }
        Ok(())
    }
}

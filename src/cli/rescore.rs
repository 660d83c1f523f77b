//! `pipe rescore` prints how probable a model finds each of some translations.

use std::path::PathBuf;

use clap::Args;
use pipe_app::rescore::ParallelText;
use pipe_messages::Result;

use super::hardware::Model;
use super::options::Places;
use crate::screen;

/// Print the log-probability that a model gives each translation in a file. It is the natural
/// logarithm, and includes the end-of-sentence token
#[derive(Args)]
pub struct Rescore {
    #[command(flatten)]
    model: Model,
    /// The file of source sentences, with one on each line
    source: PathBuf,
    /// The file of translations to score, with one line for each line of SOURCE
    target: PathBuf,
}

impl Rescore {
    pub fn run(self, places: &Places) -> Result<()> {
        let text = ParallelText::read(&self.source, &self.target)?;
        let (translator, _threads) = self.model.open(places)?;
        for window in text.rescore(&translator) {
            let mut log_probs = Vec::new();
            for line in window? {
                if let Some(problem) = &line.problem {
                    screen::warning(format_args!("line {} has {problem}", line.number));
                }
                log_probs.push(format!("{:.5}", line.log_prob));
            }
            screen::data(log_probs.join("\n"))?;
            if screen::is_stdout_closed() {
                break;
            }
        }
        Ok(())
    }
}

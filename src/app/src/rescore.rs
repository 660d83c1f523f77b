//! Computes how probable a model finds given translations.

use std::path::Path;

use pipe_messages::Result;
use pipe_model::Translator;

use crate::score::drop_surplus_blank_lines;

/// How many pairs are scored together. It bounds the memory that their subwords take.
const WINDOW_PAIRS: usize = 8192;

/// Source sentences with a translation of each.
pub struct ParallelText {
    sources: Vec<String>,
    targets: Vec<String>,
}

/// The score of one pair.
pub struct RescoredLine {
    /// The pair's line in its files, counted from 1.
    pub number: usize,
    /// The natural logarithm of the probability of the target, with its EOS, given the source.
    pub log_prob: f64,
    /// What was wrong with the line, in words that complete "line 7 has …".
    pub problem: Option<String>,
}

impl ParallelText {
    /// Reads two files, which must have the same number of lines.
    pub fn read(source: &Path, target: &Path) -> Result<Self> {
        let mut sources = pipe_formats::read_all(source)?;
        let mut targets = pipe_formats::read_all(target)?;
        drop_surplus_blank_lines([&mut sources, &mut targets]);
        if sources.len() != targets.len() {
            return Err(pipe_formats::sides_differ([
                (source.display(), sources.len() as u64),
                (target.display(), targets.len() as u64),
            ]));
        }
        Ok(Self { sources, targets })
    }

    /// Scores the pairs in order. Each item is a window of them, which is scored when it is asked
    /// for.
    pub fn rescore(
        &self,
        translator: &Translator,
    ) -> impl Iterator<Item = Result<Vec<RescoredLine>>> {
        let starts = (0..self.sources.len()).step_by(WINDOW_PAIRS);
        starts.map(move |start| self.rescore_window(translator, start))
    }

    fn rescore_window(&self, translator: &Translator, start: usize) -> Result<Vec<RescoredLine>> {
        let end = self.sources.len().min(start + WINDOW_PAIRS);
        let mut pairs = Vec::new();
        for row in start..end {
            pairs.push((self.sources[row].as_str(), self.targets[row].as_str()));
        }
        let first_line = start + 1;
        let scores = translator.rescore(&pairs, first_line)?;
        let mut lines = Vec::new();
        for (number, scored) in (first_line..).zip(scores) {
            lines.push(RescoredLine {
                number,
                log_prob: scored.log_prob,
                problem: scored.warning,
            });
        }
        Ok(lines)
    }
}

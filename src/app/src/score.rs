//! Scores translations that stand in files or come from a stream, outside any pipeline.

use std::io::BufRead;
use std::path::{Path, PathBuf};

use pipe_formats::Lines;
use pipe_messages::{Error, Progress, Result};
use pipe_text::{Metric, Score, Scorer, Tree};

/// What a file of translations or references holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// One sentence on each line.
    Sentences,
    /// Parse trees, each of which may span several lines.
    Trees,
}

impl Content {
    /// Returns what files must hold to be scored by `metrics`.
    pub fn scored_by(metrics: &[Metric]) -> Self {
        if metrics.contains(&Metric::Brackets) {
            Self::Trees
        } else {
            Self::Sentences
        }
    }

    /// Returns the sentences or trees of a file, which may be compressed or in WMT's SGML.
    pub fn read_file(self, path: &Path) -> Result<Vec<String>> {
        let lines = pipe_formats::read_all(path)?;
        self.join_lines(lines, &path.display().to_string())
    }

    /// Works like [`Self::read_file`], and refuses a broken tree by its line. A parser's output may
    /// have those, but a reference may not.
    pub fn read_reference(self, path: &Path) -> Result<Vec<String>> {
        if self == Self::Sentences {
            return self.read_file(path);
        }
        let name = path.display().to_string();
        let mut trees = Vec::new();
        for tree in pipe_formats::join_trees(pipe_formats::read_all(path)?, &name)? {
            if Tree::parse(&tree.text).is_none() {
                let problem = format!("{name}:{}: this reference is no tree", tree.number);
                return Err(Error::usage(problem).remedy("`brackets` scores Penn-style trees"));
            }
            trees.push(tree.text);
        }
        Ok(trees)
    }

    /// Returns the sentences or trees of a stream of UTF-8 text. Errors call the stream `name`.
    pub fn read_stream(self, stream: impl BufRead, name: &str) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for line in Lines::new(stream, name) {
            lines.push(line?.into_intact(name)?);
        }
        self.join_lines(lines, name)
    }

    fn join_lines(self, lines: Vec<String>, name: &str) -> Result<Vec<String>> {
        match self {
            Self::Sentences => Ok(lines),
            Self::Trees => {
                let trees = pipe_formats::join_trees(lines, name)?;
                Ok(trees.into_iter().map(|tree| tree.text).collect())
            }
        }
    }
}

/// Removes the blank lines by which any of some aligned files is longer than the shortest. Editors
/// leave those at the end of a file, and they shift no sentence.
pub(crate) fn drop_surplus_blank_lines<'a>(files: impl IntoIterator<Item = &'a mut Vec<String>>) {
    let files: Vec<&mut Vec<String>> = files.into_iter().collect();
    let shortest = files.iter().map(|lines| lines.len()).min().unwrap_or(0);
    let is_blank = |line: &String| line.trim().is_empty();
    if files
        .iter()
        .all(|lines| lines[shortest..].iter().all(is_blank))
    {
        for lines in files {
            lines.truncate(shortest);
        }
    }
}

/// The references of a test set, with one file for each reference.
pub struct References {
    paths: Vec<PathBuf>,
    /// The text, as `[reference][sentence]`.
    sentences: Vec<Vec<String>>,
}

/// The score of a test set by one metric.
pub struct MetricScore {
    pub metric: Metric,
    pub score: Score,
}

impl References {
    /// Reads each of `paths` as one reference.
    pub fn read(paths: &[PathBuf], content: Content) -> Result<Self> {
        let mut sentences = Vec::new();
        for path in paths {
            sentences.push(content.read_reference(path)?);
        }
        Ok(Self {
            paths: paths.to_vec(),
            sentences,
        })
    }

    /// Scores `hypotheses` by each of `metrics`, or by BLEU if that is empty.
    ///
    /// Reasons to doubt a score go to `progress` as warnings.
    pub fn score(
        mut self,
        mut hypotheses: Vec<String>,
        scorer: &Scorer,
        metrics: &[Metric],
        progress: &dyn Progress,
    ) -> Result<Vec<MetricScore>> {
        drop_surplus_blank_lines(self.sentences.iter_mut().chain([&mut hypotheses]));
        let hypotheses = &hypotheses;
        for (path, sentences) in self.paths.iter().zip(&self.sentences) {
            Scorer::check_counts(hypotheses, sentences)
                .map_err(|error| error.within(path.display()))?;
        }
        let metrics = if metrics.is_empty() {
            &[Metric::Bleu]
        } else {
            metrics
        };
        for caution in scorer.cautions(metrics, hypotheses, self.sentences.iter().flatten()) {
            progress.warn(&caution);
        }
        let mut scores = Vec::new();
        for &metric in metrics {
            let score = scorer.corpus(metric, hypotheses, &self.sentences)?;
            if let Some(caution) = score.caution() {
                progress.warn(&caution);
            }
            scores.push(MetricScore { metric, score });
        }
        Ok(scores)
    }
}

//! Computes a metric. sacrebleu-rs trusts its inputs, so they are checked here.

use pipe_messages::{Error, Result, words};
use rayon::prelude::*;
use sacrebleu_rs::{Bleu, BleuScore, Chrf, Ter};

use super::brackets::{BracketCounts, Evalb};
use super::counts::{self, Counts};
use super::metric::{Brackets, Metric, Score, Tokenize};
use super::{chinese, paper};

/// A longer line is no sentence, and its n-grams could fill the memory.
const LONGEST_LINE_BYTES: usize = 1_000_000;
/// TER's time and memory grow with the square of a line's length.
const LONGEST_TER_LINE_BYTES: usize = 20_000;

/// Python counts these separators as white space, and Rust does not.
const SEPARATOR_CONTROLS: [char; 4] = ['\u{1c}', '\u{1d}', '\u{1e}', '\u{1f}'];
/// Both count this as white space. Unlike a space, it is in none of the tokenizers' rules.
const VERTICAL_TAB: &str = "\u{b}";

/// The settings of all metrics.
#[derive(Clone, Default)]
pub struct Scorer {
    pub tokenize: Tokenize,
    pub lowercase: bool,
    /// The target language's code, which `bleu-paper` needs.
    pub language: Option<String>,
    pub evalb: Evalb,
}

impl Scorer {
    /// Refuses a number of hypotheses that is not the number of references.
    pub fn check_counts(hypotheses: &[String], references: &[String]) -> Result<()> {
        if hypotheses.len() == references.len() {
            return Ok(());
        }
        let message = format!(
            "{} hypotheses against {} references",
            hypotheses.len(),
            references.len()
        );
        Err(Error::usage(message).remedy("translate the same test set, one line for each line"))
    }

    /// Scores a test set. Each of the `references` is a whole translation of it, with a line for
    /// every hypothesis.
    pub fn corpus(
        &self,
        metric: Metric,
        hypotheses: &[String],
        references: &[Vec<String>],
    ) -> Result<Score> {
        for lines in references {
            Self::check_counts(hypotheses, lines)?;
        }
        if hypotheses.is_empty() || references.is_empty() {
            return Err(Error::usage("there are no lines to score"));
        }
        if metric == Metric::Brackets {
            return self.corpus_brackets(hypotheses, references);
        }
        let signature = self.signature(metric, references.len())?;
        let hypotheses = self.prepare_all(metric, hypotheses)?;
        let mut streams = Vec::new();
        for lines in references {
            streams.push(self.prepare_all(metric, lines)?);
        }
        let score = match metric {
            Metric::Ter => Ter::default().corpus_score(&hypotheses, &streams).score,
            Metric::Chrf | Metric::ChrfPlusPlus => {
                self.chrf(metric).corpus_score(&hypotheses, &streams).score
            }
            _ => self.bleu(metric).corpus_score(&hypotheses, &streams).score,
        };
        Ok(Score {
            score,
            signature,
            brackets: None,
        })
    }

    fn corpus_brackets(&self, hypotheses: &[String], references: &[Vec<String>]) -> Result<Score> {
        let by_row = references_by_row(references, hypotheses.len());
        let sentence_counts = self.counts(Metric::Brackets, hypotheses, &by_row)?;
        let total = BracketCounts::from(&counts::sum(sentence_counts.iter()));
        let brackets = Brackets {
            recall: total.recall(),
            precision: total.precision(),
            sentences: hypotheses.len(),
            valid: total.sentences as usize,
        };
        Ok(Score {
            score: total.f1(),
            signature: self.evalb.signature(),
            brackets: Some(brackets),
        })
    }

    /// Returns the text that names a metric's settings, for so many references a sentence.
    pub fn signature(&self, metric: Metric, references: usize) -> Result<String> {
        let references = references as i64;
        Ok(match metric {
            Metric::Bleu if self.tokenize == Tokenize::Zh => {
                let signature = self.bleu(metric).signature(references);
                signature.replace("tok:none", "tok:zh")
            }
            Metric::Bleu => self.bleu(metric).signature(references),
            Metric::BleuPaper => {
                let tokenizer = format!("tok:paper-{}", self.language()?);
                let signature = self.bleu(metric).signature(references);
                signature.replace("tok:none", &tokenizer)
            }
            Metric::Chrf | Metric::ChrfPlusPlus => self.chrf(metric).signature(references),
            Metric::Ter => Ter::default().signature(references),
            Metric::Brackets => self.evalb.signature(),
        })
    }

    /// Scores one sentence against its references.
    pub fn sentence(&self, metric: Metric, hypothesis: &str, references: &[String]) -> Result<f64> {
        let hypothesis = &self.prepare(metric, hypothesis)?;
        let references = &self.prepare_all(metric, references)?;
        Ok(match metric {
            Metric::Bleu | Metric::BleuPaper => {
                self.sentence_bleu(metric, hypothesis, references).score
            }
            Metric::Chrf | Metric::ChrfPlusPlus => {
                self.chrf(metric)
                    .sentence_score(hypothesis, references)
                    .score
            }
            Metric::Ter => Ter::default().sentence_score(hypothesis, references).score,
            Metric::Brackets => self.evalb.counts(hypothesis, references)?.f1(),
        })
    }

    /// Returns each sentence's counts. Here `references` has one entry for each hypothesis.
    pub fn counts(
        &self,
        metric: Metric,
        hypotheses: &[String],
        references: &[Vec<String>],
    ) -> Result<Vec<Counts>> {
        hypotheses
            .par_iter()
            .zip(references)
            .map(|(hypothesis, references)| self.sentence_counts(metric, hypothesis, references))
            .collect()
    }

    fn sentence_counts(
        &self,
        metric: Metric,
        hypothesis: &str,
        references: &[String],
    ) -> Result<Counts> {
        let hypothesis = &self.prepare(metric, hypothesis)?;
        let references = &self.prepare_all(metric, references)?;
        Ok(match metric {
            Metric::Bleu | Metric::BleuPaper => {
                counts::of_bleu(&self.sentence_bleu(metric, hypothesis, references))
            }
            Metric::Chrf | Metric::ChrfPlusPlus => {
                let references: Vec<_> =
                    references.iter().map(|text| self.with_case(text)).collect();
                let word_orders = self.chrf(metric).word_order;
                counts::of_chrf(&self.with_case(hypothesis), &references, word_orders)
            }
            Metric::Ter => counts::of_ter(&Ter::default().sentence_score(hypothesis, references)),
            Metric::Brackets => self.evalb.counts(hypothesis, references)?.into(),
        })
    }

    fn with_case(&self, text: &str) -> String {
        if self.lowercase {
            text.to_lowercase()
        } else {
            text.to_owned()
        }
    }

    fn sentence_bleu(&self, metric: Metric, hypothesis: &str, references: &[String]) -> BleuScore {
        // A sentence of under four words has no 4-grams, and would otherwise score 0.
        let bleu = Bleu {
            effective_order: true,
            ..self.bleu(metric)
        };
        bleu.sentence_score(hypothesis, references)
    }

    /// Returns the target language's two-letter code, without a region.
    fn language(&self) -> Result<String> {
        let tag = self.language.as_deref().unwrap_or_default();
        let code = tag.split(['-', '_']).next().unwrap_or_default();
        if code.len() == 2 && code.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return Ok(code.to_lowercase());
        }
        Err(Error::usage("`bleu-paper` needs the target's language")
            .remedy("set `language` to its two-letter code, such as de"))
    }

    /// Does to a line what sacrebleu-rs would not: the tokenisations that it lacks, and Python's
    /// idea of white space.
    fn prepare(&self, metric: Metric, line: &str) -> Result<String> {
        let longest = match metric {
            Metric::Brackets => return Ok(line.to_owned()),
            Metric::Ter => LONGEST_TER_LINE_BYTES,
            _ => LONGEST_LINE_BYTES,
        };
        if line.len() > longest {
            let title = metric.title();
            let limit = words::size(longest as u64);
            let error = Error::usage(format!("{title} cannot score a line of over {limit}"));
            return Err(error.remedy("give one sentence a line"));
        }
        if metric == Metric::BleuPaper {
            return Ok(paper::tokenize(line, &self.language()?));
        }
        let line = line.replace(SEPARATOR_CONTROLS, VERTICAL_TAB);
        if metric == Metric::Bleu && self.tokenize == Tokenize::Zh {
            return Ok(chinese::tokenize(&self.with_case(&line)));
        }
        Ok(line)
    }

    fn prepare_all(&self, metric: Metric, lines: &[String]) -> Result<Vec<String>> {
        let prepared = lines.iter().map(|line| self.prepare(metric, line));
        prepared.collect()
    }

    fn bleu(&self, metric: Metric) -> Bleu {
        let tokenize = match self.tokenize {
            _ if metric == Metric::BleuPaper => "none",
            Tokenize::V13a => "13a",
            Tokenize::Intl => "intl",
            Tokenize::Char => "char",
            Tokenize::Zh | Tokenize::None => "none",
        };
        Bleu {
            lowercase: self.lowercase,
            tokenize: tokenize.to_owned(),
            ..Bleu::default()
        }
    }

    fn chrf(&self, metric: Metric) -> Chrf {
        let word_order = match metric {
            Metric::ChrfPlusPlus => counts::CHRF_WORD_ORDERS,
            _ => 0,
        };
        Chrf {
            word_order,
            lowercase: self.lowercase,
            ..Chrf::default()
        }
    }
}

/// Turns whole translations of a test set into the references of each row.
fn references_by_row(references: &[Vec<String>], row_count: usize) -> Vec<Vec<String>> {
    let of_row = |row: usize| references.iter().map(|lines| lines[row].clone()).collect();
    (0..row_count).map(of_row).collect()
}

#[cfg(test)]
mod tests {
    use pipe_hash::Random;

    use super::*;

    fn random_lines(random: &mut Random, count: usize) -> Vec<String> {
        let parts = ["a ", "A-b ", "ü", "c. ", "dd ", "(", "\u{1c}"];
        let mut lines = Vec::new();
        for _ in 0..count {
            let length = random.below(12);
            lines.push((0..length).map(|_| *random.pick(&parts)).collect());
        }
        lines
    }

    #[test]
    fn summed_counts_give_the_corpus_score() {
        let mut random = Random::keyed(&[1]);
        for (count, lowercase) in [(1, false), (2, true), (3, false), (60, false), (60, true)] {
            let hypotheses = random_lines(&mut random, count);
            let references = [
                random_lines(&mut random, count),
                random_lines(&mut random, count),
            ];
            let by_row = references_by_row(&references, count);
            let scorer = Scorer {
                lowercase,
                language: Some("de".to_owned()),
                ..Scorer::default()
            };
            for metric in [
                Metric::Bleu,
                Metric::BleuPaper,
                Metric::Chrf,
                Metric::ChrfPlusPlus,
                Metric::Ter,
            ] {
                let counts = scorer.counts(metric, &hypotheses, &by_row).unwrap();
                let summed = metric.of_sums(counts.iter());
                let whole = scorer.corpus(metric, &hypotheses, &references).unwrap();
                assert!((summed - whole.score).abs() < 1e-9, "{}", metric.name());
            }
        }
    }
}

//! Computes a metric. sacrebleu-rs trusts its inputs, so they are checked here.

use pipe_messages::{Error, Result};
use rayon::prelude::*;
use sacrebleu_rs::{Bleu, BleuScore, Chrf};

use super::brackets::{BracketCounts, Evalb};
use super::counts::{self, Counts};
use super::metric::{Brackets, Metric, Score, Tokenize};
use super::paper;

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

    /// Returns a warning if BLEU would count whole sentences as words, since the references have no
    /// spaces.
    pub fn caution<'a>(
        &self,
        metrics: &[Metric],
        references: impl Iterator<Item = &'a String>,
    ) -> Option<String> {
        let splits_at_spaces = metrics.iter().any(|metric| self.splits_at_spaces(*metric));
        if !splits_at_spaces || !is_written_without_spaces(references) {
            return None;
        }
        let warning = "the references are in a script without spaces, such as Chinese or Japanese, where \
                       this BLEU means little; use `bleu` with `tokenize` set to char, or chrF";
        Some(warning.to_owned())
    }

    fn splits_at_spaces(&self, metric: Metric) -> bool {
        match metric {
            Metric::Bleu => matches!(self.tokenize, Tokenize::V13a | Tokenize::Intl),
            Metric::BleuPaper => true,
            Metric::Chrf | Metric::Brackets => false,
        }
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
        let score = match metric {
            Metric::Bleu | Metric::BleuPaper => self.corpus_bleu(metric, hypotheses, references)?,
            Metric::Chrf => self.chrf().corpus_score(hypotheses, references).score,
            Metric::Brackets => return self.corpus_brackets(hypotheses, references),
        };
        let signature = self.signature(metric, references.len())?;
        Ok(Score {
            score,
            signature,
            brackets: None,
        })
    }

    fn corpus_bleu(
        &self,
        metric: Metric,
        hypotheses: &[String],
        references: &[Vec<String>],
    ) -> Result<f64> {
        let mut tokenised_references = Vec::new();
        for lines in references {
            tokenised_references.push(self.pre_tokenise(metric, lines)?);
        }
        let hypotheses = self.pre_tokenise(metric, hypotheses)?;
        let result = self
            .bleu(metric)
            .corpus_score(&hypotheses, &tokenised_references);
        Ok(result.score)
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
            Metric::Bleu => self.bleu(metric).signature(references),
            Metric::BleuPaper => {
                let tokenizer = format!("tok:paper-{}", self.language()?);
                let signature = self.bleu(metric).signature(references);
                signature.replace("tok:none", &tokenizer)
            }
            Metric::Chrf => self.chrf().signature(references),
            Metric::Brackets => self.evalb.signature(),
        })
    }

    /// Scores one sentence against its references.
    pub fn sentence(&self, metric: Metric, hypothesis: &str, references: &[String]) -> Result<f64> {
        Ok(match metric {
            Metric::Bleu | Metric::BleuPaper => {
                self.sentence_bleu(metric, hypothesis, references)?.score
            }
            Metric::Chrf => self.chrf().sentence_score(hypothesis, references).score,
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
        Ok(match metric {
            Metric::Bleu | Metric::BleuPaper => {
                counts::of_bleu(&self.sentence_bleu(metric, hypothesis, references)?)
            }
            Metric::Chrf => {
                let references = references.iter().map(|text| self.with_case(text));
                counts::of_chrf(&self.with_case(hypothesis), references)
            }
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

    fn sentence_bleu(
        &self,
        metric: Metric,
        hypothesis: &str,
        references: &[String],
    ) -> Result<BleuScore> {
        let hypothesis = self.pre_tokenise(metric, &[hypothesis.to_owned()])?;
        let references = self.pre_tokenise(metric, references)?;
        // A sentence of under four words has no 4-grams, and would otherwise score 0.
        let bleu = Bleu {
            effective_order: true,
            ..self.bleu(metric)
        };
        Ok(bleu.sentence_score(&hypothesis[0], &references))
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

    /// Applies the paper's tokenisation for `bleu-paper`. sacreBLEU does its own for `bleu`.
    fn pre_tokenise(&self, metric: Metric, lines: &[String]) -> Result<Vec<String>> {
        if metric != Metric::BleuPaper {
            return Ok(lines.to_vec());
        }
        let language = self.language()?;
        let tokenised = lines.iter().map(|line| paper::tokenize(line, &language));
        Ok(tokenised.collect())
    }

    fn bleu(&self, metric: Metric) -> Bleu {
        let tokenize = match self.tokenize {
            _ if metric == Metric::BleuPaper => "none",
            Tokenize::V13a => "13a",
            Tokenize::Intl => "intl",
            Tokenize::Char => "char",
            Tokenize::None => "none",
        };
        Bleu {
            lowercase: self.lowercase,
            tokenize: tokenize.to_owned(),
            ..Bleu::default()
        }
    }

    fn chrf(&self) -> Chrf {
        Chrf {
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

/// Returns whether over a third of the first letters are of a script that puts no spaces between
/// words.
fn is_written_without_spaces<'a>(lines: impl Iterator<Item = &'a String>) -> bool {
    let characters = lines.flat_map(|line| line.chars());
    let letters = characters.filter(|character| character.is_alphabetic());
    let sample: Vec<char> = letters.take(100_000).collect();
    let unspaced = sample
        .iter()
        .filter(|letter| is_of_unspaced_script(**letter));
    3 * unspaced.count() > sample.len()
}

fn is_of_unspaced_script(letter: char) -> bool {
    matches!(
        u32::from(letter),
        0x0e00..0x0f00 // Thai and Lao
        | 0x1000..0x10a0 // Burmese
        | 0x1780..0x1800 // Khmer
        | 0x3040..0x3100 // kana
        | 0x3400..0xa000 // Chinese characters
    )
}

#[cfg(test)]
mod tests {
    use pipe_hash::Random;

    use super::*;

    fn random_lines(random: &mut Random, count: usize) -> Vec<String> {
        let parts = ["a ", "A-b ", "ü", "c. ", "dd "];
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
            for metric in [Metric::Bleu, Metric::BleuPaper, Metric::Chrf] {
                let counts = scorer.counts(metric, &hypotheses, &by_row).unwrap();
                let summed = metric.of_sums(counts.iter());
                let whole = scorer.corpus(metric, &hypotheses, &references).unwrap();
                assert!((summed - whole.score).abs() < 1e-9, "{}", metric.name());
            }
        }
    }
}

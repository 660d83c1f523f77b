//! BLEU, chrF and brackets. sacrebleu-rs trusts its inputs, so they are checked here.

mod bootstrap;
mod brackets;
mod counts;
mod paper;

use pipe_messages::{Error, Result, words};
use rayon::prelude::*;
use sacrebleu_rs::{Bleu, BleuScore, Chrf};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use bootstrap::Resampled;
pub use brackets::Evalb;
pub use counts::Counts;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    Bleu,
    /// As "Attention Is All You Need" counted it.
    BleuPaper,
    Chrf,
    /// F1 of a parser.
    Brackets,
}

impl Metric {
    /// As in settings and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bleu => "bleu",
            Self::BleuPaper => "bleu-paper",
            Self::Chrf => "chrf",
            Self::Brackets => "brackets",
        }
    }

    /// As in prose.
    pub fn title(self) -> &'static str {
        match self {
            Self::Bleu => "BLEU",
            Self::BleuPaper => "BLEU-paper",
            Self::Chrf => "chrF",
            Self::Brackets => "F1",
        }
    }

    /// The score of some sentences together.
    pub fn of_sums<'a>(self, sentences: impl Iterator<Item = &'a Counts>) -> f64 {
        let sums = counts::sum(sentences);
        match self {
            Self::Bleu | Self::BleuPaper => counts::bleu(&sums),
            Self::Chrf => counts::chrf(&sums),
            Self::Brackets => brackets::scores(&sums)[0],
        }
    }
}

/// How BLEU splits words.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tokenize {
    #[default]
    #[serde(rename = "13a")]
    V13a,
    Intl,
    Char,
    None,
}

#[derive(Serialize)]
pub struct Score {
    pub score: f64,
    pub signature: String,
    #[serde(flatten)]
    pub brackets: Option<Brackets>,
}

#[derive(Serialize)]
pub struct Brackets {
    pub recall: f64,
    pub precision: f64,
    pub sentences: usize,
    /// Those that the scores are of.
    pub valid: usize,
}

impl Score {
    pub fn caution(&self) -> Option<String> {
        let Brackets {
            sentences, valid, ..
        } = self
            .brackets
            .as_ref()
            .filter(|own| own.valid < own.sentences)?;
        let (lost, all) = (
            words::number(sentences - valid),
            words::count(*sentences, "sentence"),
        );
        Some(format!(
            "as in EVALB, {lost} of {all} are left out, since they have no tree over the reference's words"
        ))
    }
}

#[derive(Clone, Default)]
pub struct Scorer {
    pub tokenize: Tokenize,
    pub lowercase: bool,
    /// The target's code, which `bleu-paper` needs.
    pub language: Option<String>,
    pub evalb: Evalb,
}

impl Scorer {
    pub fn check_counts(hypotheses: &[String], references: &[String]) -> Result<()> {
        if hypotheses.len() == references.len() {
            return Ok(());
        }
        Err(Error::usage(format!(
            "{} hypotheses against {} references",
            hypotheses.len(),
            references.len()
        ))
        .remedy("translate the same test set, one line for each line"))
    }

    /// Says so if BLEU would count whole sentences as words, since the references have no spaces between them.
    pub fn caution<'a>(
        &self,
        metrics: &[Metric],
        references: impl Iterator<Item = &'a String>,
    ) -> Option<String> {
        let splits_at_spaces = metrics.contains(&Metric::BleuPaper)
            || metrics.contains(&Metric::Bleu)
                && matches!(self.tokenize, Tokenize::V13a | Tokenize::Intl);
        // Thai and Lao, Burmese, Khmer, kana, and Chinese characters.
        let is_unspaced = |mark: &char| matches!(*mark as u32, 0xe00..0xf00 | 0x1000..0x10a0 | 0x1780..0x1800 | 0x3040..0x3100 | 0x3400..0xa000);
        let letters: Vec<char> = references
            .flat_map(|line| line.chars())
            .filter(|mark| mark.is_alphabetic())
            .take(100_000)
            .collect();
        (splits_at_spaces && 3 * letters.iter().copied().filter(is_unspaced).count() > letters.len()).then(|| {
            "the references are in a script without spaces, such as Chinese or Japanese, where this BLEU means little; \
             use `bleu` with `tokenize` set to char, or chrF"
                .to_owned()
        })
    }

    /// Each of the `references` has a line for every hypothesis.
    pub fn corpus(
        &self,
        metric: Metric,
        hypotheses: &[String],
        references: &[Vec<String>],
    ) -> Result<Score> {
        references
            .iter()
            .try_for_each(|lines| Self::check_counts(hypotheses, lines))?;
        if hypotheses.is_empty() || references.is_empty() {
            return Err(Error::usage("there are no lines to score"));
        }
        let mut brackets = None;
        let score = match metric {
            Metric::Brackets => {
                let own = |row: usize| references.iter().map(|lines| lines[row].clone()).collect();
                let by_row: Vec<_> = (0..hypotheses.len()).map(own).collect();
                let sums = counts::sum(self.counts(metric, hypotheses, &by_row)?.iter());
                let [score, recall, precision] = brackets::scores(&sums);
                brackets = Some(Brackets {
                    recall,
                    precision,
                    sentences: hypotheses.len(),
                    valid: sums[3] as usize,
                });
                score
            }
            Metric::Chrf => self.chrf().corpus_score(hypotheses, references).score,
            _ => {
                let streams: Vec<_> = references
                    .iter()
                    .map(|lines| self.prepared(metric, lines))
                    .collect::<Result<_>>()?;
                self.bleu(metric)
                    .corpus_score(&self.prepared(metric, hypotheses)?, &streams)
                    .score
            }
        };
        Ok(Score {
            score,
            signature: self.signature(metric, references.len())?,
            brackets,
        })
    }

    pub fn signature(&self, metric: Metric, references: usize) -> Result<String> {
        Ok(match metric {
            Metric::Bleu => self.bleu(metric).signature(references as i64),
            Metric::BleuPaper => self
                .bleu(metric)
                .signature(references as i64)
                .replace("tok:none", &format!("tok:paper-{}", self.language()?)),
            Metric::Chrf => self.chrf().signature(references as i64),
            Metric::Brackets => self.evalb.signature(),
        })
    }

    pub fn sentence(&self, metric: Metric, hypothesis: &str, references: &[String]) -> Result<f64> {
        match metric {
            Metric::Chrf => Ok(self.chrf().sentence_score(hypothesis, references).score),
            Metric::Brackets => {
                Ok(brackets::scores(&self.evalb.counts(hypothesis, references)?)[0])
            }
            _ => Ok(self.sentence_bleu(metric, hypothesis, references)?.score),
        }
    }

    /// Here `references` holds each hypothesis's own.
    pub fn counts(
        &self,
        metric: Metric,
        hypotheses: &[String],
        references: &[Vec<String>],
    ) -> Result<Vec<Counts>> {
        let cased = |text: &String| {
            if self.lowercase {
                text.to_lowercase()
            } else {
                text.clone()
            }
        };
        let count = |(hypothesis, references): (&String, &Vec<String>)| match metric {
            Metric::Chrf => Ok(counts::of_chrf(
                &cased(hypothesis),
                references.iter().map(cased),
            )),
            Metric::Brackets => self.evalb.counts(hypothesis, references),
            _ => self
                .sentence_bleu(metric, hypothesis, references)
                .map(counts::of_bleu),
        };
        hypotheses.par_iter().zip(references).map(count).collect()
    }

    fn sentence_bleu(
        &self,
        metric: Metric,
        hypothesis: &str,
        references: &[String],
    ) -> Result<BleuScore> {
        let (hypothesis, references) = (
            self.prepared(metric, &[hypothesis.to_owned()])?,
            self.prepared(metric, references)?,
        );
        Ok(Bleu {
            effective_order: true,
            ..self.bleu(metric)
        }
        .sentence_score(&hypothesis[0], &references))
    }

    /// Without a region.
    fn language(&self) -> Result<String> {
        let code = self
            .language
            .as_deref()
            .and_then(|code| code.split(['-', '_']).next());
        let code = code
            .filter(|code| code.len() == 2 && code.chars().all(|mark| mark.is_ascii_alphabetic()));
        code.map(str::to_lowercase).ok_or_else(|| {
            Error::usage("`bleu-paper` needs the target's language")
                .remedy("set `language` to its two-letter code, such as de")
        })
    }

    fn prepared(&self, metric: Metric, lines: &[String]) -> Result<Vec<String>> {
        if metric != Metric::BleuPaper {
            return Ok(lines.to_vec());
        }
        let language = self.language()?;
        Ok(lines
            .iter()
            .map(|line| paper::tokenize(line, &language))
            .collect())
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

#[cfg(test)]
mod tests {
    use pipe_hash::Random;

    use super::*;

    #[test]
    fn summed_counts_give_the_corpus_score() {
        let mut random = Random::keyed(&[1]);
        let mut lines = |count| -> Vec<String> {
            let line = |_| {
                (0..random.below(12))
                    .map(|_| *random.pick(&["a ", "A-b ", "ü", "c. ", "dd "]))
                    .collect()
            };
            (0..count).map(line).collect()
        };
        for (count, lowercase) in [(1, false), (2, true), (3, false), (60, false), (60, true)] {
            let (hypotheses, streams) = (lines(count), [lines(count), lines(count)]);
            let by_row: Vec<_> = (0..count)
                .map(|row| streams.iter().map(|lines| lines[row].clone()).collect())
                .collect();
            let scorer = Scorer {
                lowercase,
                language: Some("de".to_owned()),
                ..Scorer::default()
            };
            for metric in [Metric::Bleu, Metric::BleuPaper, Metric::Chrf] {
                let summed =
                    metric.of_sums(scorer.counts(metric, &hypotheses, &by_row).unwrap().iter());
                assert!(
                    (summed - scorer.corpus(metric, &hypotheses, &streams).unwrap().score).abs()
                        < 1e-9,
                    "{}",
                    metric.name()
                );
            }
        }
    }
}

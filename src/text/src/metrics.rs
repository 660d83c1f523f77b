//! BLEU and chrF. sacrebleu-rs trusts its inputs, so they are checked here.

use pipe_contract::{Error, Result};
use sacrebleu_rs::{Bleu, Chrf};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Metric {
    Bleu,
    Chrf,
}

impl Metric {
    /// As in settings and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bleu => "bleu",
            Self::Chrf => "chrf",
        }
    }

    /// As in prose.
    pub fn title(self) -> &'static str {
        match self {
            Self::Bleu => "BLEU",
            Self::Chrf => "chrF",
        }
    }
}

/// How BLEU splits words.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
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
}

#[derive(Clone, Copy, Default)]
pub struct Scorer {
    pub tokenize: Tokenize,
    pub lowercase: bool,
}

impl Scorer {
    pub fn check_counts(hypotheses: &[String], references: &[String]) -> Result<()> {
        if hypotheses.len() == references.len() {
            return Ok(());
        }
        Err(Error::usage(format!("{} hypotheses against {} references", hypotheses.len(), references.len()))
            .remedy("translate the same test set, one line for each line"))
    }

    /// Each of the `references` has a line for every hypothesis.
    pub fn corpus(self, metric: Metric, hypotheses: &[String], references: &[Vec<String>]) -> Result<Score> {
        references.iter().try_for_each(|lines| Self::check_counts(hypotheses, lines))?;
        if hypotheses.is_empty() || references.is_empty() {
            return Err(Error::usage("there are no lines to score"));
        }
        let count = references.len() as i64;
        Ok(match metric {
            Metric::Bleu => {
                let bleu = self.bleu();
                Score { score: bleu.corpus_score(hypotheses, references).score, signature: bleu.signature(count) }
            }
            Metric::Chrf => {
                let chrf = self.chrf();
                Score { score: chrf.corpus_score(hypotheses, references).score, signature: chrf.signature(count) }
            }
        })
    }

    pub fn sentence(self, metric: Metric, hypothesis: &str, references: &[String]) -> f64 {
        match metric {
            Metric::Bleu => Bleu { effective_order: true, ..self.bleu() }.sentence_score(hypothesis, references).score,
            Metric::Chrf => self.chrf().sentence_score(hypothesis, references).score,
        }
    }

    fn bleu(self) -> Bleu {
        let tokenize = match self.tokenize {
            Tokenize::V13a => "13a",
            Tokenize::Intl => "intl",
            Tokenize::Char => "char",
            Tokenize::None => "none",
        };
        Bleu { lowercase: self.lowercase, tokenize: tokenize.to_owned(), ..Bleu::default() }
    }

    fn chrf(self) -> Chrf {
        Chrf { lowercase: self.lowercase, ..Chrf::default() }
    }
}

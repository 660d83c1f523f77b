//! Hypotheses, and how a search asks a model to extend them.

use pipe_messages::Result;
use pipe_ops::Candidate;

/// A translation that a search found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hypothesis {
    /// The tokens, without BOS or EOS.
    pub ids: Vec<u32>,
    /// The log-probability of the tokens and of EOS, without any length penalty.
    pub log_prob: f64,
    /// The rest of an n-best list, best first.
    pub runners_up: Vec<Hypothesis>,
}

impl Hypothesis {
    /// Returns what stands for no translation at all. It has no tokens, and a probability of zero.
    pub(crate) fn nothing() -> Self {
        Self {
            log_prob: f64::NEG_INFINITY,
            ..Self::default()
        }
    }
}

/// A hypothesis of the previous step, extended by one token.
pub(crate) struct Extension {
    /// The index of the source sentence in its batch.
    pub sentence: usize,
    /// The index of the hypothesis among the extensions of the previous step. The first step has
    /// none.
    pub parent: Option<usize>,
    pub token: u32,
}

impl Extension {
    /// Returns the extensions of the first step, which start each sentence with BOS.
    pub fn first_step(sentence_count: usize, bos: u32) -> Vec<Self> {
        (0..sentence_count)
            .map(|sentence| Self {
                sentence,
                parent: None,
                token: bos,
            })
            .collect()
    }
}

/// A model as a search sees it. It remembers the hypotheses of the previous step.
pub(crate) trait NextTokens {
    /// Returns `[extensions, 1 + others]` candidates: for each extension, EOS and then the best
    /// `others` tokens.
    fn step(&mut self, extensions: &[Extension], others: usize) -> Result<Vec<Candidate>>;
}

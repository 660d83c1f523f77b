//! Plain descriptions of what an operation works on. They are the same on every back end.

use std::ops::Range;

use crate::dropout::StochasticRounding;
use crate::sentences::Sentences;
use crate::sinusoids::Sinusoids;

/// Where a row-major `[rows, columns]` tensor lies in the buffer of all parameters, or of their
/// gradients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParameterRange {
    pub offset: usize,
    pub rows: usize,
    pub columns: usize,
}

impl ParameterRange {
    /// Returns the indices of the tensor's values in the buffer.
    pub fn range(self) -> Range<usize> {
        self.offset..self.offset + self.rows * self.columns
    }

    /// Returns some `columns` of a tensor that has one row.
    pub fn part(self, columns: Range<usize>) -> Self {
        assert!(self.rows == 1 && columns.end <= self.columns);
        Self {
            offset: self.offset + columns.start,
            rows: 1,
            columns: columns.len(),
        }
    }
}

/// The parameters of `input · weightᵀ + bias`.
#[derive(Clone, Copy)]
pub struct Linear {
    /// `[outputs, inputs]`
    pub weight: ParameterRange,
    /// `[1, outputs]`. It must lie after the weight.
    pub bias: Option<ParameterRange>,
}

impl Linear {
    /// Returns a layer that has no bias.
    pub fn unbiased(weight: ParameterRange) -> Self {
        Self { weight, bias: None }
    }
}

/// The tables that turn tokens and their positions into vectors.
#[derive(Clone, Copy)]
pub struct Embedding {
    /// `[vocabulary, width]`
    pub words: ParameterRange,
    /// The factor of the word embeddings.
    pub scale: f32,
    pub positions: PositionTable,
}

/// What is added to a word's embedding to tell its position.
#[derive(Clone, Copy)]
pub enum PositionTable {
    /// A learned `[positions, width]`, whose last row also serves all later positions.
    Learned(ParameterRange),
    Fixed(Sinusoids),
    /// Nothing is added, since the attentions know the distances between tokens.
    None,
}

/// What one learned table adds to the embeddings of some tokens.
pub struct Lookup {
    pub table: ParameterRange,
    /// Each token's row of the table.
    pub(crate) rows: Vec<u32>,
    /// The factor that the rows are multiplied by.
    pub(crate) scale: f32,
}

impl Embedding {
    /// Returns the table of positions, if it is learned.
    pub fn learned_positions(self) -> Option<ParameterRange> {
        match self.positions {
            PositionTable::Learned(table) => Some(table),
            PositionTable::Fixed(_) | PositionTable::None => None,
        }
    }

    /// Returns the lookup of the words, and then that of the positions if they are learned.
    pub fn lookups(self, text: &Sentences) -> impl Iterator<Item = Lookup> {
        let words = Lookup {
            table: self.words,
            rows: text.ids.clone(),
            scale: self.scale,
        };
        let positions = self
            .learned_positions()
            .map(|table| Lookup::of_positions(table, text));
        std::iter::once(words).chain(positions)
    }
}

impl Lookup {
    fn of_positions(table: ParameterRange, text: &Sentences) -> Self {
        let last_row = table.rows as u32 - 1;
        let rows = text
            .positions
            .iter()
            .map(|&position| position.min(last_row));
        Self {
            table,
            rows: rows.collect(),
            scale: 1.0,
        }
    }
}

/// The parameters of a layer norm or of an RMS norm.
#[derive(Clone, Copy)]
pub struct Norm {
    /// `[1, width]`
    pub gain: ParameterRange,
    /// `[1, width]`, directly after the gain. Without one, this is an RMS norm.
    pub bias: Option<ParameterRange>,
    /// What is added to the variance before its root is taken.
    pub epsilon: f32,
}

impl Norm {
    /// Returns whether each row's mean is subtracted, which an RMS norm does not do.
    pub fn centres(self) -> bool {
        self.bias.is_some()
    }

    /// Returns where its parameters lie.
    pub fn parameters(self) -> Range<usize> {
        self.gain.offset..self.bias.unwrap_or(self.gain).range().end
    }
}

/// The heads of an attention. They lie side by side in each row of queries, keys and values.
#[derive(Clone, Copy)]
pub struct Heads {
    pub count: usize,
    /// The width of one head's queries and keys.
    pub d_k: usize,
    /// The width of one head's values.
    pub d_v: usize,
    /// Whether scores are divided by `√d_k`.
    pub scaled: bool,
}

impl Heads {
    /// Returns the width of all heads' keys, which is also that of their queries.
    pub fn key_width(self) -> usize {
        self.count * self.d_k
    }

    /// Returns the width of all heads' values.
    pub fn value_width(self) -> usize {
        self.count * self.d_v
    }

    /// Returns the factor that scores are multiplied by before the softmax.
    pub fn scale(self) -> f32 {
        if self.scaled {
            (self.d_k as f32).sqrt().recip()
        } else {
            1.0
        }
    }

    /// Returns one head's columns in a row of keys or of queries.
    pub fn key_columns(self, head: usize) -> Range<usize> {
        head * self.d_k..(head + 1) * self.d_k
    }

    /// Returns one head's columns in a row of the attention's output.
    pub(crate) fn context_columns(self, head: usize) -> Range<usize> {
        head * self.d_v..(head + 1) * self.d_v
    }

    /// Returns the columns of one head's values, in a row that holds all keys and then all values.
    pub(crate) fn value_columns(self, head: usize) -> Range<usize> {
        let start = self.key_width() + head * self.d_v;
        start..start + self.d_v
    }
}

/// The cross-entropy of the output layer against one target for each row.
#[derive(Clone, Copy)]
pub struct Loss<'a> {
    /// The output layer, whose weight is `[vocabulary, width]`.
    pub layer: Linear,
    pub targets: &'a [u32],
    /// The share of the target's probability that label smoothing spreads over the vocabulary.
    pub smoothing: f32,
    /// If this is set, the backward pass may round the logits' tiny gradients at random, so that
    /// most become zero and can be skipped.
    pub rounding: Option<StochasticRounding<'a>>,
    /// The weight α of R-Drop (Liang et al., 2021). Only a training may set it.
    ///
    /// If it is set, the second half of the rows are copies of the first half's tokens under other
    /// dropout masks. Each row's smoothed loss then gains `α / 2 · KL(row ‖ its copy)`.
    pub r_drop: Option<f32>,
}

/// The loss of one target token, in nats.
#[derive(Clone, Copy, Debug, Default)]
pub struct TokenLoss {
    /// The cross-entropy with label smoothing, and any penalty of R-Drop. Training minimises it.
    pub smoothed: f32,
    /// The target's negative log-probability.
    pub nll: f32,
}

/// Which next tokens a search asks for.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    /// The token that ends a sentence. It is always returned, and first, since a search may have to
    /// end.
    pub end: u32,
    /// How many of the best other tokens follow it.
    pub others: usize,
    /// Only ids below this are offered.
    pub limit: usize,
    /// The ids that are never offered.
    pub banned: &'a [u32],
}

/// The tokens that each sentence of a batch may be translated with.
///
/// Each list is in ascending order, and has only tokens that the search's [`Choice`] offers.
pub struct TokenLists {
    /// The tokens of every sentence, with the one that ends it.
    pub common: Vec<u32>,
    /// Each sentence's further tokens.
    pub by_sentence: Vec<Vec<u32>>,
}

impl TokenLists {
    /// Returns all the tokens of one sentence.
    pub(crate) fn of_sentence(&self, sentence: usize) -> impl Iterator<Item = usize> {
        let tokens = self.common.iter().chain(&self.by_sentence[sentence]);
        tokens.map(|&token| token as usize)
    }
}

/// A possible next token.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub token: u32,
    /// Negative infinity marks a filler, where there were too few tokens to offer.
    pub log_prob: f32,
}

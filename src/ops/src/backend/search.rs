//! The operations that only decoding uses: attention over a cache, and the choice of next tokens.

use std::ops::Range;

use pipe_messages::Result;

use super::storage::{Storage, Weights};
use crate::relative_positions::RelativePositions;
use crate::sentences::Visible;
use crate::shapes::{Candidate, Choice, Heads, Linear, TokenLists};

/// What the attention of a decoding step reads.
pub struct CachedInputs<'a, Matrix> {
    pub heads: Heads,
    /// Each row starts with the query of one hypothesis.
    pub queries: &'a Matrix,
    /// `[tokens, key width + value width]`
    pub cache: &'a Matrix,
    pub visible: &'a Visible,
    /// If these are set, a query's visible rows are its sentence in order, and it is the last.
    pub relative_positions: Option<&'a RelativePositions>,
}

/// What one model's output layer needs to score the next token. An ensemble has one per member.
pub struct DecoderOutput<'a, B: Storage> {
    pub weights: &'a Weights<B>,
    /// The output layer, whose weight is `[vocabulary, width]`.
    pub layer: Linear,
    /// The decoder's output, `[hypotheses, width]`.
    pub hidden: &'a B::Matrix,
    /// If this is set, the softmax covers only the tokens that are listed.
    pub shortlisted: Option<Shortlisted<'a, B>>,
}

/// The tokens that each hypothesis may go on with.
pub struct Shortlisted<'a, B: Storage> {
    pub lists: &'a B::Shortlists,
    /// For each hypothesis, the index of its sentence's list.
    pub sentences: &'a [u32],
}

/// What one hypothesis needs to draw a token.
#[derive(Clone, Copy)]
pub struct Draw {
    /// A random number that is uniform in [0, 1).
    pub unit: f64,
    /// Whether the end token may be drawn.
    pub may_end: bool,
    /// Whether any other token may be drawn.
    pub may_continue: bool,
}

/// The operations of a decoding step. Its matrices have one row for each hypothesis.
pub trait SearchOps: Storage {
    /// Returns the attention of each query over its visible rows of the cache, as `[hypotheses,
    /// value width]`.
    fn cached_attention(
        &self,
        weights: &Weights<Self>,
        inputs: &CachedInputs<Self::Matrix>,
    ) -> Result<Self::Matrix>;

    /// Returns `cache` with some `columns` of `rows` below its own. It starts with no cache.
    fn append(
        &self,
        cache: Option<Self::Matrix>,
        rows: &Self::Matrix,
        columns: Range<usize>,
    ) -> Result<Self::Matrix>;

    /// Prepares the output `layer` for the tokens of a batch of sentences.
    fn shortlists(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        lists: &TokenLists,
    ) -> Result<Self::Shortlists>;

    /// Returns the logits in the host's memory, as `[hypotheses, vocabulary]`. Those that a
    /// shortlist leaves out are negative infinity.
    fn logits(&self, output: &DecoderOutput<Self>) -> Result<Vec<f32>>;

    /// Returns `[hypotheses, 1 + choice.others]`: the end token, and then the best other tokens,
    /// best first.
    fn best_tokens(&self, output: &DecoderOutput<Self>, choice: Choice) -> Result<Vec<Candidate>>;

    /// Returns what [`Self::best_tokens`] does, by the mean of the probabilities of one or more
    /// models.
    fn best_of_ensemble(
        &self,
        members: &[DecoderOutput<Self>],
        choice: Choice,
    ) -> Result<Vec<Candidate>>;

    /// Samples one token for each hypothesis, by the mean of the probabilities of one or more
    /// models.
    fn draw_tokens(
        &self,
        members: &[DecoderOutput<Self>],
        choice: Choice,
        temperature: f64,
        draws: &[Draw],
    ) -> Result<Vec<Candidate>>;
}

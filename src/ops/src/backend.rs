use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use pipe_machine::Ranks;
use pipe_messages::Result;

use crate::collective::{Collective, Parts, ThroughHost};
use crate::next_tokens::{self, DecoderOutput, Draw};
use crate::{
    Adam, Candidate, Choice, Dropout, Embedding, Heads, Linear, Loss, Masks, Norm, ParameterRange,
    Sentences, TokenLoss, Visible,
};

/// All parameters, and the form of their matrices that products read.
pub struct Weights<B: Backend> {
    pub values: B::ParameterBuffer,
    pub packed: B::Packed,
}

/// Laid out as [`Weights::values`]. Backward passes add to it, and [`Backend::adam`] clears it.
pub type Gradients<B> = <B as Backend>::ParameterBuffer;

/// What becomes of the gradient of a linear layer's input.
pub enum InputGradient<Matrix> {
    New,
    /// The input came out of a ReLU, and the gradient is taken back through that too.
    ThroughRelu,
    AddedTo(Matrix),
}

/// What a layer norm keeps for its backward pass.
pub struct Normalised<Matrix> {
    /// `[tokens, width]`, before gain and bias.
    pub(crate) values: Matrix,
    /// `[tokens, 1]`
    pub(crate) inverse_deviations: Matrix,
}

/// A place to run a Transformer. Every matrix has one row for each token.
pub trait Backend: Send + Sync + Sized {
    type Matrix: Send + Sync;
    /// A long vector: parameters, gradients or a moment of Adam.
    type ParameterBuffer: Parts + Send + Sync;
    type Packed: Default + Send + Sync;
    /// Losses and scalars stay where they were computed until they are read, so that a GPU is not waited for.
    type Losses: Send;
    type Scalar: Send;

    /// A GPU wants few large pieces of work, one after another, and its memory can run out.
    fn is_gpu(&self) -> bool;

    /// Runs `work` on the back end's own threads, which saves each operation the cost of waking them.
    fn scope<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R;

    /// A back end that shares this one's weights and keeps to the calling thread, for work that is split by batch.
    /// Workers of one `number` share their spare buffers, which so stay in one core's cache.
    fn worker(&self, number: usize) -> Self;

    /// Whether it can sum with others of its kind without the host.
    fn has_link(&self) -> bool {
        false
    }

    /// For gradients of this length. Every rank calls it at once.
    fn collective(
        &self,
        ranks: Arc<dyn Ranks>,
        _length: usize,
        _all_linked: bool,
    ) -> Result<Box<dyn Collective<Self::ParameterBuffer>>> {
        Ok(ThroughHost::boxed(ranks))
    }

    /// A vector of zeros, after `fill` has written to it.
    fn flat(
        &self,
        length: usize,
        fill: impl FnOnce(&mut [f32]) -> Result<()>,
    ) -> Result<Self::ParameterBuffer>;
    fn read_flat<'a>(&self, flat: &'a Self::ParameterBuffer) -> Result<Cow<'a, [f32]>>;
    fn matrix(&self, values: &[f32], columns: usize) -> Result<Self::Matrix>;
    fn read_matrix(&self, matrix: &Self::Matrix) -> Result<Vec<f32>>;
    fn read_losses(&self, losses: Self::Losses) -> Result<Vec<TokenLoss>>;
    fn read_scalar(&self, scalar: &Self::Scalar) -> Result<f64>;

    /// Prepares the `matrices` for products. It must follow every change of the values.
    fn pack(&self, weights: &mut Weights<Self>, matrices: &[ParameterRange]) -> Result<()>;

    /// `dropout(words[id] · √width + positions[position])`: `[tokens, width]`
    fn embed(
        &self,
        weights: &Weights<Self>,
        tables: Embedding,
        text: &Sentences,
        dropout: Dropout,
    ) -> Result<Self::Matrix>;

    fn embed_backward(
        &self,
        gradients: &mut Gradients<Self>,
        tables: Embedding,
        text: &Sentences,
        dropout: Dropout,
        d_output: &Self::Matrix,
    ) -> Result<()>;

    /// `[tokens, inputs]` to `[tokens, outputs]`
    fn linear(
        &self,
        weights: &Weights<Self>,
        layer: Linear,
        input: &Self::Matrix,
        relu: bool,
    ) -> Result<Self::Matrix>;

    /// Returns the input's gradient. With a ReLU, `d_output` is the gradient before it.
    fn linear_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Gradients<Self>,
        layer: Linear,
        input: &Self::Matrix,
        d_output: &Self::Matrix,
        d_input: InputGradient<Self::Matrix>,
    ) -> Result<Self::Matrix>;

    /// Each sentence of queries attends to the same sentence of keys.
    ///
    /// `queries` is `[tokens, key width]`, `keys_values` is `[tokens, key width + value width]`, and the result is
    /// `[query tokens, value width]`.
    fn attention(
        &self,
        heads: Heads,
        queries: (&Self::Matrix, &Sentences),
        keys_values: (&Self::Matrix, &Sentences),
        masks: Masks,
    ) -> Result<Self::Matrix>;

    /// Returns the gradients of the queries, and of the keys and values. It recomputes the attention weights.
    fn attention_backward(
        &self,
        heads: Heads,
        queries: (&Self::Matrix, &Sentences),
        keys_values: (&Self::Matrix, &Sentences),
        masks: Masks,
        d_output: &Self::Matrix,
    ) -> Result<(Self::Matrix, Self::Matrix)>;

    /// [`Self::attention`] for single queries over chosen rows of cached keys and values.
    fn cached_attention(
        &self,
        heads: Heads,
        queries: &Self::Matrix,
        cache: &Self::Matrix,
        visible: &Visible,
    ) -> Result<Self::Matrix>;

    /// Puts `rows` below those of `cache`.
    fn append(&self, cache: Self::Matrix, rows: &Self::Matrix) -> Result<Self::Matrix>;

    /// `residual + dropout(branch)`. Without a residual it is also its own backward pass.
    fn add_dropped(
        &self,
        residual: Option<&Self::Matrix>,
        branch: &Self::Matrix,
        dropout: Dropout,
    ) -> Result<Self::Matrix>;

    /// `layer_norm(residual + dropout(branch))`, all `[tokens, width]`.
    fn add_norm(
        &self,
        weights: &Weights<Self>,
        norm: Norm,
        residual: &Self::Matrix,
        branch: Self::Matrix,
        dropout: Dropout,
    ) -> Result<(Self::Matrix, Normalised<Self::Matrix>)>;

    /// Returns the gradients of the residual and of the branch.
    fn add_norm_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Gradients<Self>,
        norm: Norm,
        normalised: Normalised<Self::Matrix>,
        d_output: Self::Matrix,
        dropout: Dropout,
    ) -> Result<(Self::Matrix, Self::Matrix)>;

    /// The loss of each row of `hidden`, which is `[tokens, width]`.
    fn loss(
        &self,
        weights: &Weights<Self>,
        loss: Loss,
        hidden: &Self::Matrix,
    ) -> Result<Self::Losses>;

    /// Also returns the gradient of `hidden` for `scale` times the sum of the smoothed losses.
    fn loss_backward(
        &self,
        weights: &Weights<Self>,
        gradients: &mut Gradients<Self>,
        loss: Loss,
        hidden: &Self::Matrix,
        scale: f32,
    ) -> Result<(Self::Losses, Self::Matrix)>;

    /// For each row of `hidden`, the end token and then the best others, best first: `[rows, 1 + others]`.
    fn best_tokens(
        &self,
        weights: &Weights<Self>,
        table: ParameterRange,
        hidden: &Self::Matrix,
        choice: Choice,
    ) -> Result<Vec<Candidate>>;

    /// As [`Self::best_tokens`], by the mean of the probabilities of one or more models.
    fn best_of_ensemble(
        &self,
        members: &[DecoderOutput<Self>],
        choice: Choice,
    ) -> Result<Vec<Candidate>> {
        next_tokens::best_of_ensemble(self, members, choice)
    }

    /// Draws one token for each row, by the mean of the probabilities of one or more models.
    fn draw_tokens(
        &self,
        members: &[DecoderOutput<Self>],
        choice: Choice,
        temperature: f64,
        draws: &[Draw],
    ) -> Result<Vec<Candidate>> {
        next_tokens::draw_tokens(self, members, choice, temperature, draws)
    }

    /// Returns `[rows, vocabulary]` in the host's memory.
    fn logits(
        &self,
        weights: &Weights<Self>,
        table: ParameterRange,
        hidden: &Self::Matrix,
    ) -> Result<Vec<f32>>;

    fn clear(&self, flat: &mut Self::ParameterBuffer, part: Range<usize>) -> Result<()>;

    /// Adds `part` to `total`, and clears it.
    fn absorb(
        &self,
        total: &mut Self::ParameterBuffer,
        part: &mut Self::ParameterBuffer,
    ) -> Result<()>;

    /// The Euclidean norm.
    fn norm(&self, flat: &Self::ParameterBuffer) -> Result<Self::Scalar>;

    /// In `part`: updates the values and the running means of the gradients and their squares, and clears the gradients.
    fn adam(
        &self,
        step: Adam,
        part: Range<usize>,
        values: &mut Self::ParameterBuffer,
        gradients_and_norm: (&mut Gradients<Self>, &Self::Scalar),
        moments: &mut [Self::ParameterBuffer; 2],
    ) -> Result<()>;
}

//! The values that pass between the operations of a layer.

use pipe_messages::Result;

use super::storage::{Storage, Weights};
use crate::activation::Activation;
use crate::dropout::{Dropout, Masks};
use crate::relative_positions::RelativePositions;
use crate::sentences::Sentences;
use crate::shapes::{Heads, Linear, ParameterRange};

/// Whether a forward pass keeps what a backward pass needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Training,
    Inference,
}

/// The output of a linear layer, to which the bias may not have been added yet.
///
/// cuBLAS adds no bias, and a kernel just for that would pass over the matrix once more. So on a
/// GPU the operation that reads the output adds the bias, and its backward pass sums the bias's
/// gradient.
pub struct Projected<Matrix> {
    /// `[tokens, outputs]`
    pub(crate) values: Matrix,
    pub(crate) pending_bias: PendingBias,
}

/// The bias that a back end has left to the reader of a [`Projected`], if any.
#[derive(Clone, Copy)]
pub struct PendingBias(pub(crate) Option<ParameterRange>);

impl<Matrix> Projected<Matrix> {
    /// Wraps an output that has its bias.
    pub fn complete(values: Matrix) -> Self {
        Self {
            values,
            pending_bias: PendingBias(None),
        }
    }

    /// Returns what the backward pass of the operation that reads this must be given.
    pub fn pending_bias(&self) -> PendingBias {
        self.pending_bias
    }

    /// Returns the values with their bias, in the host's memory and in row-major order.
    pub fn read<B>(&self, backend: &B, weights: &Weights<B>) -> Result<Vec<f32>>
    where
        B: Storage<Matrix = Matrix>,
    {
        let mut values = backend.read_matrix(&self.values)?;
        if let Some(tensor) = self.pending_bias.0 {
            let bias = weights.read(tensor)?;
            for (value, shift) in values.iter_mut().zip(bias.iter().cycle()) {
                *value += shift;
            }
        }
        Ok(values)
    }
}

/// Describes `dropout(activation(linear(x)))`, the first half of a feed-forward block.
#[derive(Clone, Copy)]
pub struct ActivatedLinear<'a> {
    pub layer: Linear,
    pub activation: Activation,
    /// If this is set, only the first half of the layer's outputs is activated, and is then
    /// multiplied by the second half.
    pub gated: bool,
    pub dropout: Dropout<'a>,
}

/// The result of an [`ActivatedLinear`].
pub struct Activated<Matrix> {
    /// `[tokens, outputs]`, or half as wide if the block is gated.
    pub values: Matrix,
    /// What the back end needs for the activation's derivative, if `values` does not serve.
    pub(crate) saved: Option<Matrix>,
}

/// An attention's queries, keys and values, or their gradients, or the layers that make them.
#[derive(Clone, Copy)]
pub enum QueriesKeysValues<T> {
    /// All three side by side, as one matmul makes them in a self-attention.
    Joint(T),
    /// The keys and values side by side, and the queries apart from them.
    Separate { queries: T, keys_values: T },
}

impl<T> QueriesKeysValues<T> {
    /// Returns the part whose first columns are the queries.
    pub fn queries(&self) -> &T {
        match self {
            Self::Joint(all) => all,
            Self::Separate { queries, .. } => queries,
        }
    }

    /// Returns the part whose last columns are the keys and values.
    pub fn keys_values(&self) -> &T {
        match self {
            Self::Joint(all) => all,
            Self::Separate { keys_values, .. } => keys_values,
        }
    }

    /// Returns the columns of [`Self::keys_values`] that hold the keys and then the values.
    pub fn key_value_columns(&self, heads: Heads) -> std::ops::Range<usize> {
        let start = match self {
            Self::Joint(_) => heads.key_width(),
            Self::Separate { .. } => 0,
        };
        start..start + heads.key_width() + heads.value_width()
    }

    /// Applies `convert` to each part.
    pub(crate) fn map<U>(&self, mut convert: impl FnMut(&T) -> U) -> QueriesKeysValues<U> {
        match self {
            Self::Joint(all) => QueriesKeysValues::Joint(convert(all)),
            Self::Separate {
                queries,
                keys_values,
            } => QueriesKeysValues::Separate {
                queries: convert(queries),
                keys_values: convert(keys_values),
            },
        }
    }
}

impl<T> QueriesKeysValues<Result<T>> {
    /// Returns all parts, or the first error among them.
    pub(crate) fn transpose(self) -> Result<QueriesKeysValues<T>> {
        Ok(match self {
            Self::Joint(all) => QueriesKeysValues::Joint(all?),
            Self::Separate {
                queries,
                keys_values,
            } => QueriesKeysValues::Separate {
                queries: queries?,
                keys_values: keys_values?,
            },
        })
    }
}

/// What an attention over whole sentences reads. Each sentence of queries attends to the same
/// sentence of keys.
pub struct AttentionInputs<'a, Matrix> {
    pub heads: Heads,
    /// The queries have a row for each token of `query_text`, and the others of `key_text`.
    pub projections: &'a QueriesKeysValues<Projected<Matrix>>,
    pub query_text: &'a Sentences,
    pub key_text: &'a Sentences,
    pub masks: Masks<'a>,
    pub relative_positions: Option<&'a RelativePositions>,
}

/// What a layer norm keeps for its backward pass.
pub struct Normalised<Matrix> {
    /// The normalised rows before gain and bias, `[tokens, width]`.
    pub(crate) values: Matrix,
    /// One over each row's standard deviation, `[tokens, 1]`.
    pub(crate) inverse_deviations: Matrix,
}

/// What happens to a branch's output before it is added to the residual.
#[derive(Clone, Copy)]
pub struct BranchEnd<'a> {
    pub pending_bias: PendingBias,
    pub dropout: Dropout<'a>,
}

/// The gradients of the inputs of an "Add & Norm", both `[tokens, width]`.
pub struct AddNormGradients<Matrix> {
    pub d_residual: Matrix,
    pub d_branch: Matrix,
}

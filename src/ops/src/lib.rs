//! The operations of a Transformer, each with an explicit backward pass, on three back ends.
//!
//! [`Backend`] lists the operations. [`Portable`] implements them in stock candle and is the
//! reference, [`Cpu`] and [`Cuda`] implement them with fused kernels, and [`check()`] compares a
//! back end with the reference.

mod activation;
mod backend;
mod check;
mod collective;
#[allow(unsafe_code)]
mod cpu;
#[allow(unsafe_code)]
mod cuda;
mod dropout;
mod next_tokens;
mod optimiser_step;
mod portable;
mod precision;
mod relative_positions;
mod sentences;
mod shapes;
mod sinusoids;
#[cfg(test)]
mod tests;

pub use activation::Activation;
pub use backend::{
    Activated, ActivatedLinear, AdamBuffers, AddNormGradients, AttentionInputs, Backend, BranchEnd,
    CachedInputs, DecoderOutput, Draw, Gradients, LayerOps, Mode, MuonBuffers, MuonMatrix,
    Normalised, OptimiserOps, PendingBias, Projected, QueriesKeysValues, SearchOps, Shortlisted,
    Storage, Weights,
};
pub use check::{Extent, Verdict, check};
pub use collective::Collective;
pub use cpu::{Cpu, CpuPath};
pub use cuda::{Counter, Cuda, Gpu, Properties, Work};
pub use dropout::{Dropout, Masks, StochasticRounding};
pub use next_tokens::likelier_first;
pub use optimiser_step::{Optimiser, OptimiserStep};
pub use portable::Portable;
pub use precision::Precision;
pub use relative_positions::RelativePositions;
pub use sentences::{Sentences, Visible};
pub use shapes::{
    Candidate, Choice, Embedding, Heads, Linear, Lookup, Loss, Norm, ParameterRange, PositionTable,
    TokenLists, TokenLoss,
};
pub use sinusoids::{SinusoidLayout, Sinusoids};

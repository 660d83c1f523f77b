//! The coarse operations of a Transformer, each with an explicit backward pass, on every back end.

mod backend;
mod check;
mod collective;
#[allow(unsafe_code)]
mod cpu;
#[allow(unsafe_code)]
mod cuda;
mod dropout;
mod next_tokens;
mod portable;
mod shapes;
mod sinusoids;
#[cfg(test)]
mod tests;

pub use backend::{Backend, Gradients, InputGradient, Normalised, Weights};
pub use check::{Extent, Verdict, check};
pub use collective::Collective;
pub use cpu::{Cpu, CpuPath, Precision};
pub use cuda::{Cuda, Gpu, Properties};
pub use dropout::{Dropout, Masks};
pub use next_tokens::{DecoderOutput, Draw, likelier_first};
pub use portable::Portable;
pub use shapes::{
    Adam, Candidate, Choice, Embedding, Heads, Linear, Loss, Norm, ParameterRange, Sentences,
    TokenLoss, Visible,
};
pub use sinusoids::sinusoids;

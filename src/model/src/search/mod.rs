//! Beam search over any source of next-token probabilities, and the settings of decoding.

mod beam;
mod constrained;
mod hypothesis;
mod settings;

pub use constrained::ConstrainedSource;
pub(crate) use constrained::{AllTokens, CONSTRAINED_BEAM};
pub use hypothesis::Hypothesis;
pub(crate) use hypothesis::{Extension, NextTokens};
pub use settings::{LengthPenalty, Sampling, Search, Stop};

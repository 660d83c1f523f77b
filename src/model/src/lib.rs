//! The Transformer, written once over [`pipe_ops::Backend`], with its model folder, training step and beam search.

mod attention;
mod batch;
mod buckets;
mod card;
mod config;
mod ctranslate2;
mod folder;
mod incremental;
mod layout;
mod learner;
mod mixture;
mod network;
mod parallel;
mod pass;
mod residual;
mod runtime;
mod sampling;
mod search;
mod state;
mod tensor_file;
#[cfg(test)]
mod tests;
mod translator;
mod well_formed;

pub use attention::AttentionMap;
pub use batch::{Batch, Pair};
pub use card::unused_card;
pub use config::{Config, Positions};
pub use folder::ModelFolder;
pub use layout::Keys;
pub use learner::{Learner, Measured, Origin, Regularisation};
pub use network::Network;
pub use parallel::{Leader, dismiss, follow};
pub use pipe_ops::{Adam, Card, CpuPath, Properties, Verdict};
pub use runtime::{Precision, Runtime};
pub use sampling::Sampling;
pub use search::{Hypothesis, LengthPenalty, Search, Stop};
pub use state::State;
pub use translator::{Attended, Translation, Translator};

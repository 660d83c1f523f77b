//! The Transformer, written once over [`pipe_ops::Backend`], with its model folder, training step and beam search.

mod attention;
mod batch;
mod buckets;
mod config;
mod cost;
mod ctranslate2;
mod ensemble;
mod folder;
mod gpu;
mod incremental;
mod layout;
mod memory;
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
mod trainer;
mod translator;
mod update_check;
mod well_formed;

pub use attention::AttentionMap;
pub use batch::{Batch, Pair};
pub use config::{Config, Positions};
pub use cost::{Decoding, GpuModel, Memory, Processor, Update};
pub use folder::ModelFolder;
pub use gpu::{open as open_gpu, unused_gpu};
pub use layout::Keys;
pub use memory::HostMemory;
pub use network::Network;
pub use parallel::{Leader, dismiss, follow};
pub use pipe_ops::{Adam, CpuPath, Extent, Gpu, Properties, Verdict};
pub use runtime::{Precision, Runtime};
pub use sampling::Sampling;
pub use search::{Hypothesis, LengthPenalty, Search, Stop};
pub use state::State;
pub use trainer::{Measured, Origin, Regularisation, Trainer};
pub use translator::{Attended, Translation, Translator};
pub use update_check::UpdateCheck;

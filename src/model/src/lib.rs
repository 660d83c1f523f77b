//! The Transformer, written once over [`pipe_ops::Backend`], with its model folder, training step
//! and beam search.

mod attention_maps;
mod batch;
mod buckets;
mod config;
mod cost;
mod ctranslate2;
mod decoder;
mod encoder;
mod ensemble;
mod folder;
mod freezing;
mod gpu;
mod hugging_face;
mod incremental;
mod inference_batches;
mod layers;
mod layout;
mod memory;
mod network;
mod options;
mod parallel;
mod parameters;
mod pass;
mod prompt;
mod regularisation;
mod runtime;
mod sampling;
mod search;
mod shortlist;
mod state;
mod state_transfer;
mod tensor_file;
#[cfg(test)]
mod tests;
mod trainer;
mod transformer;
mod translator;
mod update_check;
mod well_formed;

pub use attention_maps::AttentionMap;
pub use batch::{Batch, Pair};
pub use config::Config;
pub use cost::{Decoding, GpuModel, Memory, Processor, Update};
pub use ctranslate2::Ctranslate2Vocabulary;
pub use folder::ModelFolder;
pub use gpu::{open as open_gpu, unused_gpu};
pub use hugging_face::{HuggingFaceFolder, PromptChoices};
pub use layers::AttentionKind;
pub use memory::{HostMemory, MemoryLimit, require_host_memory};
pub use network::{Network, ParserInput};
pub use options::{NormKind, Positions};
pub use parallel::{DataParallelTrainer, run_worker, stop_workers};
pub use pipe_ops::{
    Activation, CpuPath, Extent, Gpu, Optimiser, OptimiserStep, Properties, Verdict,
};
pub use prompt::{Framing, Prompt};
pub use regularisation::Regularisation;
pub use runtime::{Precision, Runtime};
pub use search::{ConstrainedSource, Hypothesis, LengthPenalty, Sampling, Search, Stop};
pub use shortlist::Shortlist;
pub use state::State;
pub use trainer::{Measured, Origin, Trainer};
pub use translator::{Alignment, Attended, LineWithTerms, Rescored, Translation, Translator};
pub use update_check::UpdateCheck;

//! What a model needs from the hardware that it runs on, as a trait for each concern.
//!
//! Generic code asks for [`Backend`], which brings in the others. Code that names one back end,
//! such as `Cpu`, imports the traits whose methods it calls.

mod layers;
mod operands;
mod optimiser;
mod search;
mod storage;

use std::sync::Arc;

use pipe_machine::Ranks;
use pipe_messages::Result;

use crate::collective::{Collective, ThroughHost};
pub use layers::LayerOps;
pub use operands::{
    Activated, ActivatedLinear, AddNormGradients, AttentionInputs, BranchEnd, Mode, Normalised,
    PendingBias, Projected, QueriesKeysValues,
};
pub use optimiser::{AdamBuffers, MuonBuffers, MuonMatrix, OptimiserOps};
pub use search::{CachedInputs, DecoderOutput, Draw, SearchOps, Shortlisted};
pub use storage::{Gradients, Storage, Weights};

/// Everything that trains and runs a Transformer. Its own methods say how work is spread over
/// threads and ranks.
pub trait Backend: Storage + LayerOps + SearchOps + OptimiserOps {
    /// Returns whether this is a GPU, which wants few large batches one after another, and can run
    /// out of memory.
    fn is_gpu(&self) -> bool;

    /// Runs `work` on the back end's own threads, which saves each operation the cost of waking
    /// them.
    fn scope<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R;

    /// Returns a back end that stays on the calling thread, for work that is split by batch.
    ///
    /// It can read this one's weights. Those with the same `number` share their spare buffers,
    /// which therefore stay in one core's cache.
    fn worker(&self, number: usize) -> Self;

    /// Returns whether it can sum gradients with others of its kind without the host, as NCCL does.
    fn has_link(&self) -> bool {
        false
    }

    /// Returns what sums gradients of `length` values over the ranks. Every rank must call it at
    /// the same time.
    ///
    /// `all_linked` says whether [`Self::has_link`] holds on every rank.
    fn collective(
        &self,
        ranks: Arc<dyn Ranks>,
        _length: usize,
        _all_linked: bool,
    ) -> Result<Box<dyn Collective<Self::ParameterBuffer>>> {
        Ok(ThroughHost::boxed(ranks))
    }
}

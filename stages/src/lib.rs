//! The stages of a translation pipeline. Each has a module with its settings, inputs, outputs and
//! work, and no stage calls another.
//!
//! To add a stage, copy `average.rs`, declare the new module here, and list it in [`stage`].

mod attention;
mod average;
mod batch;
mod batching;
mod bpe;
mod command;
mod corpus;
mod decode;
mod download;
mod epochs;
mod estimate;
mod http_client;
pub mod hub;
pub mod insight;
mod kind;
pub mod metrics;
mod other_names;
mod pairs;
mod pretrained;
mod rescore;
mod score;
mod setting;
mod shortlist;
pub mod stage;
mod train;
mod translated;

use pipe_messages::{Error, Result};

pub use decode::first_translations;
pub use score::{Scoring, scoring_of};
pub use translated::Translated;

/// Sets the number of threads that process text. Call it once, before any stage runs.
pub fn use_threads(count: usize) -> Result<()> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(count)
        .build_global()
        .map_err(|cause| Error::failure(format!("cannot start {count} threads: {cause}")))
}

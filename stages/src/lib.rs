//! The stages. Each module holds one stage's settings, version, inputs and work, and none calls another.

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
pub mod insight;
pub mod metrics;
mod pretrained;
mod score;
pub mod stage;
mod train;
mod translated;

use pipe_contract::Output;
use pipe_messages::{Error, Result, SettingError};

pub use decode::first_translations;
pub use score::{Scoring, scoring_of};
pub use translated::Translated;

/// The kinds of output. An input reads only its own kind.
mod kind {
    pub const FILE: &str = "file";
    pub const PAIRS: &str = "table of pairs";
    pub const TOKENIZER: &str = "tokenizer";
    pub const BATCHES: &str = "batches";
    pub const MODEL: &str = "model";
    pub const CHECKPOINTS: &str = "checkpoints";
    pub const TRANSLATIONS: &str = "translations";
}

/// Sizes the pool that text is processed on. Call it once, before any stage runs.
pub fn use_threads(count: usize) -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(count)
        .build_global();
    pool.map_err(|cause| Error::failure(format!("cannot start {count} threads: {cause}")))
}

/// Of a step whose folder has one.
fn tokenizer_output() -> Output {
    Output::new("tokenizer", kind::TOKENIZER, pipe_text::Subwords::FILE)
}

fn at_least<T: PartialOrd + std::fmt::Display>(
    least: T,
    value: T,
    setting: &str,
) -> Result<(), SettingError> {
    SettingError::unless(
        value >= least,
        setting,
        format!("must be at least {least}, not {value}"),
    )
}

/// A setting that was added later stays out of the key at its default.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

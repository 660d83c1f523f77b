//! How stages describe their outputs to each other before anything has run, and what text costs to process.
//!
//! Each description can also be measured from a stored output, so an estimate improves as steps finish.

mod text;

use std::fs;
use std::path::{Path, PathBuf};

use pipe_contract::Cost;
use pipe_messages::{OnPath, Result};
use pipe_model::{Config, Memory, ModelFolder};
use pipe_text::Subwords;

pub use text::{BatchesSize, TextSize, text_seconds};

/// The memory of the program before it does any work.
pub const PROGRAM_BYTES: f64 = 40e6;

/// The speed at which a file is copied or written, and hashed.
pub const DISK_BYTES_PER_SECOND: f64 = 300e6;

/// Describes a file of a `download` step.
#[derive(Clone)]
pub struct FileSize {
    pub bytes: Option<u64>,
    /// Where a copy can be looked into.
    pub path: Option<PathBuf>,
}

impl FileSize {
    pub fn measure(path: &Path) -> Result<Self> {
        Ok(Self {
            bytes: Some(fs::metadata(path).reading(path)?.len()),
            path: Some(path.to_owned()),
        })
    }
}

/// Describes a tokenizer by its number of subwords.
#[derive(Clone, Copy)]
pub struct Vocabulary(pub usize);

impl Vocabulary {
    pub fn measure(path: &Path) -> Result<Self> {
        Ok(Self(Subwords::read(path)?.size()))
    }
}

/// A model is described by its config.
pub fn measure_model(folder: &Path) -> Result<Config> {
    Ok(ModelFolder::open(folder)?.config)
}

/// Returns the size of a file of weights.
pub fn weights_bytes(config: &Config) -> f64 {
    4.0 * config.parameters() as f64
}

/// Returns the cost of a step that runs on the host and needs `memory_bytes` beyond the program's own.
pub fn host_cost(seconds: f64, bytes: f64, memory_bytes: f64) -> Cost {
    cost(
        seconds,
        bytes,
        Memory {
            host_bytes: memory_bytes,
            gpu_bytes: None,
        },
    )
}

pub fn cost(seconds: f64, bytes: f64, memory: Memory) -> Cost {
    Cost {
        seconds: Some(seconds),
        bytes: Some(bytes as u64),
        memory_bytes: Some((PROGRAM_BYTES + memory.host_bytes) as u64),
        gpu_memory_bytes: memory.gpu_bytes.map(|bytes| bytes as u64),
        download_bytes: None,
    }
}

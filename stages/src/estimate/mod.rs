//! How stages describe their outputs to each other before anything has run.
//!
//! Each description can also be measured from a stored output, so an estimate improves as steps
//! finish.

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
    /// The file's size, if the pipeline states it or a copy is at hand.
    pub bytes: Option<u64>,
    /// The path of a copy that is at hand, whose start can be sampled.
    pub path: Option<PathBuf>,
}

impl FileSize {
    /// Describes a file that is on the disk.
    pub fn measure(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).reading(path)?;
        Ok(Self {
            bytes: Some(metadata.len()),
            path: Some(path.to_owned()),
        })
    }
}

/// Describes a tokenizer by its number of subwords.
#[derive(Clone, Copy)]
pub struct Vocabulary(pub usize);

impl Vocabulary {
    /// Describes a stored tokenizer.
    pub fn measure(path: &Path) -> Result<Self> {
        Ok(Self(Subwords::read(path)?.size()))
    }
}

/// Describes a stored model, by its config.
pub fn measure_model(folder: &Path) -> Result<Config> {
    Ok(ModelFolder::open(folder)?.config)
}

/// Returns the size of a file of weights.
pub fn weights_bytes(config: &Config) -> f64 {
    4.0 * config.parameters() as f64
}

/// Returns the cost of a step that uses no GPU, and needs `memory_bytes` beyond the program's own.
pub fn host_cost(seconds: f64, bytes: f64, memory_bytes: f64) -> Cost {
    let memory = Memory {
        host_bytes: memory_bytes,
        gpu_bytes: None,
    };
    cost(seconds, bytes, memory)
}

/// Returns the cost of a step that writes `bytes`, and needs `memory` beyond the program's own.
pub fn cost(seconds: f64, bytes: f64, memory: Memory) -> Cost {
    Cost {
        seconds: Some(seconds),
        bytes: Some(bytes as u64),
        memory_bytes: Some((PROGRAM_BYTES + memory.host_bytes) as u64),
        gpu_memory_bytes: memory.gpu_bytes.map(|bytes| bytes as u64),
        download_bytes: None,
    }
}

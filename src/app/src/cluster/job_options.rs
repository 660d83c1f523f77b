//! The options that a submitting command passes on to its jobs.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::hardware::HardwareOptions;

/// The options of `pipe run` that hold for each of its jobs. Each job's spec stores them.
#[derive(Clone, Serialize, Deserialize)]
pub struct JobOptions {
    /// What the jobs compute on, within what Slurm gives them.
    pub hardware: HardwareOptions,
    /// A folder that is searched for a file before it is downloaded.
    pub mirror: Option<PathBuf>,
    /// A folder below which each training writes TensorBoard event files.
    pub tensorboard: Option<PathBuf>,
}

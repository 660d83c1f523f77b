//! The hardware and the surroundings of a run.

use std::path::PathBuf;
use std::sync::Arc;

use crate::RankGroup;

/// Where and how the steps of a run do their work. None of it enters a key.
#[derive(Clone)]
pub struct Machine {
    /// How many threads compute on the CPU.
    pub threads: usize,
    /// The device that models run on.
    pub device: Device,
    /// The implementation that models run with.
    pub engine: Engine,
    /// A folder in which downloads look for their files first.
    pub mirror: Option<PathBuf>,
    /// Whether downloads must do without the network.
    pub offline: bool,
    /// A folder into which a training also writes its curves, for TensorBoard.
    pub tensorboard: Option<PathBuf>,
    /// The ranks that take part in each training, if there are several.
    pub rank_group: Option<Arc<RankGroup>>,
}

/// The CPU or GPU that a model runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    /// The first GPU if there is one, and else the CPU.
    Auto,
    Cpu,
    /// The GPU with this index.
    Cuda(usize),
}

/// The implementation of a model's operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    /// Our own kernels, which are the fast choice.
    Fused,
    /// Stock candle tensors, which are the reference.
    Portable,
}

/// The hardware that an estimate is for.
#[derive(Clone, Copy)]
pub struct Assumptions<'a> {
    /// The machine that makes the estimate.
    pub machine: &'a Machine,
    /// How many ranks share a training.
    pub ranks: usize,
    /// The name of a kind of GPU to estimate for, in place of this machine's device.
    pub gpu: Option<&'a str>,
    /// Whether a step may spend a second or two on timing the machine. If not, it assumes a slow
    /// one.
    pub may_time: bool,
}

use std::path::PathBuf;
use std::sync::Arc;

use crate::RankGroup;

/// Where work runs. None of it enters a key.
#[derive(Clone)]
pub struct Machine {
    pub threads: usize,
    pub device: Device,
    pub engine: Engine,
    pub mirror: Option<PathBuf>,
    pub offline: bool,
    /// Where a training also writes its curves.
    pub tensorboard: Option<PathBuf>,
    /// Set if other ranks take part in each training.
    pub rank_group: Option<Arc<RankGroup>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    /// The first GPU if there is one, and else the CPU.
    Auto,
    Cpu,
    Cuda(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Fused,
    Portable,
}

/// The hardware that an estimate is for.
#[derive(Clone, Copy)]
pub struct Assumptions<'a> {
    pub machine: &'a Machine,
    /// How many ranks share a training.
    pub ranks: usize,
    /// Names a kind of GPU to estimate for, in place of this machine's device.
    pub gpu: Option<&'a str>,
    /// Whether a step may spend a second or two on timing the machine. If not, it assumes a slow one.
    pub may_time: bool,
}

//! Describes where work runs: the threads, the device, and the other ranks of a data-parallel
//! training.

mod kernel_cost;
mod machine;
mod ranks;

pub use kernel_cost::KernelCost;
pub use machine::{Assumptions, Device, Engine, Machine};
pub use ranks::{RankGroup, Ranks, all_reduce_timeout, timeout_from_variable};

//! Describes the machine, and checks that the kernels compute the right values on it.

mod checks;
mod machine;

pub use checks::{CheckEvent, CheckedDevice, Findings, KernelChecks, check_kernels};
pub use machine::{GpuSearch, MachineReport};

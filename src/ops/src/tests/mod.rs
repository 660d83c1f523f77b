//! Runs the cases of `check` on every CPU path that this machine has, and on the simulated GPU.

mod comparison;
mod cuda;
mod matmul;
mod operations;
mod simulator;
mod tampering;

//! Data-parallel training.
//!
//! Rank 0 broadcasts the model once, and then each update's pairs, so the other ranks read and
//! write no file. Every rank takes the same step with the same summed gradient, and so they hold
//! the same weights throughout.

mod coordinator;
mod protocol;
mod worker;

pub use coordinator::{DataParallelTrainer, stop_workers};
pub use worker::run_worker;

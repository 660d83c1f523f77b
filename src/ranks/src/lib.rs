//! The ranks of a data-parallel training: processes that a launcher started, or threads with a GPU
//! each.

mod abort;
mod join;
mod launcher;
#[cfg(feature = "mpi")]
mod mpi;
mod queue;
mod threads;

pub use abort::ShowError;
pub use join::{HAS_MPI, Joined, without_mpi};
pub use launcher::Launcher;
pub use threads::in_process;

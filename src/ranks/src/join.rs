//! Connects a process to the others that its launcher started.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pipe_machine::Ranks;
use pipe_messages::{Error, Result};

use crate::abort::ShowError;
use crate::launcher::Launcher;

/// Whether this build can use MPI.
pub const HAS_MPI: bool = cfg!(feature = "mpi");

/// This process as one rank of an MPI job. Dropping it disconnects from the others.
pub struct Joined {
    /// The connection to the other ranks.
    pub ranks: Arc<dyn Ranks>,
    /// This rank's index among the ranks of its host.
    pub local_rank: usize,
    /// How many ranks run on the same cores as this one, itself included.
    pub sharers: usize,
    #[cfg(feature = "mpi")]
    _shutdown: crate::mpi::ShutdownGuard,
}

/// Returns the error for a build that lacks MPI.
pub fn without_mpi() -> Error {
    Error::usage("this pipe was built without MPI")
        .remedy("with an MPI library installed, run `cargo install --locked --features mpi --path .` in its source")
}

impl Launcher {
    /// Starts MPI. From then on, setting `stop` on any rank sets it on rank 0 too.
    #[cfg(feature = "mpi")]
    pub fn join(&self, stop: &Arc<AtomicBool>, show_error: ShowError) -> Result<Joined> {
        let connection = crate::mpi::connect(self, Arc::clone(stop), show_error)?;
        Ok(Joined {
            ranks: connection.ranks,
            local_rank: connection.placement.local_rank,
            sharers: connection.placement.ranks_on_same_cores,
            _shutdown: connection.shutdown,
        })
    }

    /// Fails, since this build lacks MPI.
    #[cfg(not(feature = "mpi"))]
    pub fn join(&self, _stop: &Arc<AtomicBool>, _show_error: ShowError) -> Result<Joined> {
        Err(without_mpi())
    }
}

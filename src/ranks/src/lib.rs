//! The ranks of a data-parallel training: processes that a launcher started, or threads with a GPU each.

mod launcher;
#[cfg(feature = "mpi")]
mod mpi;
mod threads;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pipe_machine::Ranks;
use pipe_messages::{Error, Result};

pub use launcher::Launcher;
pub use threads::in_process;

pub const HAS_MPI: bool = cfg!(feature = "mpi");

/// Shows the error that ends all ranks.
pub type Show = fn(&Error);

/// This process among those of a launcher. Dropping it takes leave of the others.
pub struct Joined {
    pub ranks: Arc<dyn Ranks>,
    /// Its number among the ranks of its host.
    pub local_rank: usize,
    /// How many ranks run on its cores, itself included.
    pub sharers: usize,
    #[cfg(feature = "mpi")]
    _courier: mpi::Leave,
}

pub fn without_mpi() -> Error {
    Error::usage("this pipe was built without MPI")
        .remedy("with an MPI library installed, run `cargo install --locked --features mpi --path .` in its source")
}

impl Launcher {
    /// A raised `stop` on any rank raises rank 0's.
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    pub fn join(&self, stop: &Arc<AtomicBool>, show: Show) -> Result<Joined> {
        #[cfg(feature = "mpi")]
        return mpi::join(self, Arc::clone(stop), show);
        #[cfg(not(feature = "mpi"))]
        Err(without_mpi())
    }
}

/// Without running exit handlers, which may wait for a GPU that waits for a lost rank.
fn exit(error: &Error) -> ! {
    signal_hook::low_level::exit(error.exit_code().into())
}

//! Turns the signals that ask a process to end into a flag, so that running steps can save first.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pipe_messages::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1};
use signal_hook::flag;

/// Slurm sends `SIGUSR1` shortly before a job's time limit.
const STOP_SIGNALS: [i32; 3] = [SIGINT, SIGTERM, SIGUSR1];

/// Returns a flag that the first signal raises. A second signal ends the process at once.
pub fn stop_flag() -> Result<Arc<AtomicBool>> {
    // This is not the stop flag itself, which another rank may raise just before this one gets the
    // same signal.
    let was_signalled = Arc::<AtomicBool>::default();
    let exit_code = Error::INTERRUPTED.into();
    for signal in STOP_SIGNALS {
        // Handlers run in the order of their registration, so the first signal does not exit.
        flag::register_conditional_shutdown(signal, exit_code, Arc::clone(&was_signalled))
            .map_err(cannot_handle)?;
        flag::register(signal, Arc::clone(&was_signalled)).map_err(cannot_handle)?;
    }
    job_stop_flag()
}

/// Returns a flag that every signal raises, and no signal ends the process. Slurm may send several
/// while a job saves, and kills the job itself if that takes too long.
pub fn job_stop_flag() -> Result<Arc<AtomicBool>> {
    let stop = Arc::<AtomicBool>::default();
    for signal in STOP_SIGNALS {
        flag::register(signal, Arc::clone(&stop)).map_err(cannot_handle)?;
    }
    Ok(stop)
}

fn cannot_handle(cause: io::Error) -> Error {
    Error::failure(format!("cannot handle signals: {cause}"))
}

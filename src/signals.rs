use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pipe_messages::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1};
use signal_hook::flag;

const SIGNALS: [i32; 3] = [SIGINT, SIGTERM, SIGUSR1];

fn refused(cause: std::io::Error) -> Error {
    Error::failure(format!("cannot handle signals: {cause}"))
}

/// Every signal only raises it. Slurm may send several while a job saves, and kills the job itself if that takes long.
pub fn patient_stop_flag() -> Result<Arc<AtomicBool>> {
    let stop = Arc::<AtomicBool>::default();
    SIGNALS
        .into_iter()
        .try_for_each(|signal| flag::register(signal, Arc::clone(&stop)).map(drop))
        .map_err(refused)?;
    Ok(stop)
}

/// The first signal raises the flag, so that work is saved. A second one exits at once.
pub fn stop_flag() -> Result<Arc<AtomicBool>> {
    // Not the flag itself, which another rank may raise just before this one gets the same signal.
    let signalled = Arc::<AtomicBool>::default();
    for signal in SIGNALS {
        flag::register_conditional_shutdown(
            signal,
            Error::INTERRUPTED.into(),
            Arc::clone(&signalled),
        )
        .and_then(|_| flag::register(signal, Arc::clone(&signalled)))
        .map_err(refused)?;
    }
    patient_stop_flag()
}

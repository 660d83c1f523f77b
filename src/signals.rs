use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pipe_contract::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1};
use signal_hook::flag;

/// `EX_TEMPFAIL`: run the same command again.
pub const INTERRUPTED: u8 = 75;

/// The first signal raises the flag, so that work is saved. A second one exits at once.
pub fn stop_flag() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGUSR1] {
        flag::register_conditional_shutdown(signal, INTERRUPTED.into(), Arc::clone(&stop))
            .and_then(|_| flag::register(signal, Arc::clone(&stop)))
            .map_err(|cause| Error::failure(format!("cannot handle signals: {cause}")))?;
    }
    Ok(stop)
}

//! Turns the signals that ask a process to end into a flag, so that running steps can save first.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use pipe_messages::{Error, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

use crate::screen;

/// Slurm sends `SIGUSR1` shortly before a job's time limit.
const STOP_SIGNALS: [i32; 3] = [SIGINT, SIGTERM, SIGUSR1];

/// The same signal twice within this time is one request. `timeout`, for one, signals both the
/// process and its group.
const SAME_REQUEST_WITHIN: Duration = Duration::from_millis(250);

/// Returns a flag that the first signal raises. A later signal ends the process at once.
pub fn stop_flag() -> Result<Arc<AtomicBool>> {
    let signals = Signals::new(STOP_SIGNALS).map_err(cannot_handle)?;
    thread::spawn(|| exit_on_second_request(signals));
    job_stop_flag()
}

/// Returns a flag that every signal raises, and no signal ends the process. Slurm may send several
/// while a job saves, and kills the job itself if that takes too long.
pub fn job_stop_flag() -> Result<Arc<AtomicBool>> {
    let stop = Arc::<AtomicBool>::default();
    for signal in STOP_SIGNALS {
        flag::register(signal, Arc::clone(&stop)).map_err(cannot_handle)?;
    }
    if !is_hang_up_ignored() {
        flag::register(SIGHUP, Arc::clone(&stop)).map_err(cannot_handle)?;
    }
    Ok(stop)
}

fn exit_on_second_request(mut signals: Signals) {
    let mut first_request = None;
    for signal in signals.forever() {
        let (first_signal, first_time) = *first_request.get_or_insert((signal, Instant::now()));
        if signal != first_signal || first_time.elapsed() >= SAME_REQUEST_WITHIN {
            screen::error(&Error::interrupted("ended at once, without saving"));
            // This is what a shell reports for a process that the signal killed.
            low_level::exit(128 + signal);
        }
    }
}

/// Returns whether the process was started by `nohup`, and so must go on when its terminal closes.
fn is_hang_up_ignored() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = field.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    ignored.is_none_or(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}

fn cannot_handle(cause: io::Error) -> Error {
    Error::failure(format!("cannot handle signals: {cause}"))
}

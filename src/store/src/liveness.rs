//! Tells whether the process that owns a lease still runs.
//!
//! A held lock proves that it does, but a free lock proves nothing: on GPFS, BeeGFS, Lustre with
//! `localflock` and NFS with `nolock`, other nodes do not see a lock. So a lease of another host is
//! judged by its heartbeat.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, SystemTime};

use pipe_messages::{OnPath, Result};

use crate::{disk, process};

/// The file in a lease's folder that lists the protected keys, one on each line. It is locked for
/// as long as the lease lives.
pub const USES: &str = "uses";
/// The empty file in a lease's folder whose modification time the owner keeps renewing.
pub const HEARTBEAT: &str = "heartbeat";

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);
/// This allows for NFS's cache of attributes, and for clocks that disagree.
const SILENT_AFTER: Duration = Duration::from_secs(5 * 60);
/// This is long, since a job that the scheduler has suspended is silent too.
const DEAD_AFTER: Duration = Duration::from_secs(24 * 3600);
/// The first release's leases have no heartbeat, and may be idle while they work.
const DEAD_WITHOUT_HEARTBEAT_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);

/// What is known about the owner of a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Alive,
    /// It has probably died, but not surely, so its files and what it protects stay.
    Silent,
    Dead,
}

impl Liveness {
    /// Judges the lease that has this folder.
    pub fn of(folder: &Path) -> Self {
        let lock_attempt = File::open(folder.join(USES)).map(|file| file.try_lock_shared());
        if let Ok(Err(TryLockError::WouldBlock)) = lock_attempt {
            return Self::Alive;
        }
        match process::local_owner(&disk::name(folder)) {
            Some(pid) if process::exists(pid) => Self::Alive,
            Some(_) => Self::Dead,
            None => Self::on_other_host(folder),
        }
    }

    fn on_other_host(folder: &Path) -> Self {
        let Ok(last_beat) = modified(&folder.join(HEARTBEAT)) else {
            let idle_time = modified(folder).map(age).unwrap_or_default();
            return if idle_time > DEAD_WITHOUT_HEARTBEAT_AFTER {
                Self::Dead
            } else {
                Self::Alive
            };
        };
        let silence = age(last_beat);
        if silence > DEAD_AFTER {
            Self::Dead
        } else if silence > SILENT_AFTER {
            Self::Silent
        } else {
            Self::Alive
        }
    }
}

fn modified(path: &Path) -> std::io::Result<SystemTime> {
    fs::metadata(path)?.modified()
}

/// A time in the future, from a clock that is ahead, counts as now.
fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}

/// A thread that renews a lease's heartbeat until this is dropped.
pub struct Heartbeat {
    /// Dropping it disconnects the channel, which ends the thread.
    _stop: Sender<()>,
}

impl Heartbeat {
    pub fn start(folder: &Path) -> Result<Self> {
        Self::with_interval(folder, HEARTBEAT_INTERVAL)
    }

    pub fn with_interval(folder: &Path, interval: Duration) -> Result<Self> {
        let path = folder.join(HEARTBEAT);
        File::create(&path).writing(&path)?;
        let (sender, stop) = mpsc::channel();
        thread::spawn(move || {
            while stop.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                // The file is not kept open, since NFS cannot remove a folder with an open file. A
                // beat that fails is made up for by the next.
                let file = File::options().write(true).open(&path);
                let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
            }
        });
        Ok(Self { _stop: sender })
    }
}

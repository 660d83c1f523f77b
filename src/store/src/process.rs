//! Names that tell which process, on which host, made something in a shared store.

use std::hash::{BuildHasher, RandomState};

use rustix::process::Pid;

/// Returns this host's name, in a form that can be part of a file name.
pub fn host() -> String {
    let system = rustix::system::uname();
    system.nodename().to_string_lossy().replace('/', "_")
}

/// Returns a new name of the form `PID-RANDOM-HOST`, which no other process will choose.
pub fn unique_name() -> String {
    let random = RandomState::new().hash_one(0);
    format!("{}-{random:016x}-{}", std::process::id(), host())
}

/// Returns the process that chose a [`unique_name`], if it did so on this host.
pub fn local_owner(name: &str) -> Option<Pid> {
    let (pid, rest) = name.split_once('-')?;
    let (_random, owner_host) = rest.split_once('-')?;
    if owner_host != host() {
        return None;
    }
    let pid: i32 = pid.parse().ok()?;
    if pid > 0 { Pid::from_raw(pid) } else { None }
}

/// Returns whether a process of this host still exists.
pub fn exists(pid: Pid) -> bool {
    rustix::process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH)
}

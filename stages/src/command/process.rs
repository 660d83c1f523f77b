//! Runs a program so that neither it nor a child of it outlives the step, even if pipe is killed.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use pipe_contract::Job;
use pipe_messages::{Error, Result};
use rustix::process::{Pid, Signal, kill_process_group};

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);
const SHOWN_LINES: usize = 20;

/// Leads the program's process group, and kills it when its own input closes: at a drop, or at pipe's death.
struct Guard(Child);

impl Guard {
    fn start() -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", "trap '' TERM; read -r _; kill -s KILL 0"])
            .process_group(0);
        let started = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        started
            .map(Self)
            .map_err(|cause| Error::failure(format!("cannot start /bin/sh: {cause}")))
    }

    fn group(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // The program may have killed the guard itself.
        let _ = kill_process_group(self.group(), Signal::KILL);
        drop(self.0.wait());
    }
}

pub fn run(mut program: Command, log: &Path, job: &Job) -> Result<()> {
    let (guard, name) = (Guard::start()?, program.get_program().display().to_string());
    let mut child = program
        .process_group(guard.group().as_raw_nonzero().get())
        .spawn()
        .map_err(|cause| {
            Error::usage(format!("cannot start {name}: {cause}")).remedy(
                "name a program on the PATH, or list an executable under `files` and write {NAME}",
            )
        })?;
    let mut told: Option<Instant> = None;
    job.progress.begin(0, None, "bytes");
    let status = loop {
        match (child.try_wait().map_err(Error::failure)?, told) {
            (Some(status), _) => break status,
            (None, None) if job.stop_requested() => {
                let _ = kill_process_group(guard.group(), Signal::TERM);
                told = Some(Instant::now());
            }
            (None, Some(told)) if told.elapsed() > GRACE => drop(child.kill()),
            _ => {}
        }
        let (length, lines) = last_lines(log);
        job.progress
            .advance(length, lines.last().map_or("", String::as_str));
        std::thread::sleep(POLL);
    };
    // A program that ends well when it is told to stop may still have left its work half done.
    job.stop_if_requested()?;
    if status.success() {
        return Ok(());
    }
    last_lines(log)
        .1
        .iter()
        .for_each(|line| job.progress.note(line));
    Err(Error::failure(format!("{name} ended with {status}"))
        .remedy("see what it printed last; nothing was kept"))
}

/// With the log's length.
fn last_lines(log: &Path) -> (u64, Vec<String>) {
    let read = || {
        let file = File::open(log)?;
        let length = file.metadata()?.len();
        let mut end = vec![0; length.min(8192) as usize];
        let start = length - end.len() as u64;
        file.read_exact_at(&mut end, start).map(|()| (length, end))
    };
    let (length, end) = read().unwrap_or_default();
    let text = String::from_utf8_lossy(&end);
    let lines: Vec<_> = text
        .split(['\n', '\r'])
        .filter(|line| !line.trim().is_empty())
        .collect();
    (
        length,
        lines[lines.len().saturating_sub(SHOWN_LINES)..]
            .iter()
            .map(|line| pipe_messages::words::printable(line))
            .collect(),
    )
}

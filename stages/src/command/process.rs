//! Runs a program so that neither it nor its children outlive the step, even if `pipe` is killed.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use pipe_contract::Job;
use pipe_messages::{Error, Result, words};
use rustix::process::{Pid, Signal, kill_process_group};

/// How long a program has to end after SIGTERM, before it gets SIGKILL.
const GRACE_PERIOD: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

// When a program fails, at most this much of the end of its log is shown.
const TAIL_LINES: usize = 20;
const TAIL_BYTES: u64 = 8192;

/// Runs `program` to its end, and fails unless it succeeds. Its messages must go to the file `log`,
/// whose last line is shown as its progress.
pub fn run(mut program: Command, log: &Path, job: &Job) -> Result<()> {
    let name = program.get_program().display().to_string();
    let group = ProcessGroup::create()?;
    program.process_group(group.id().as_raw_nonzero().get());
    let mut child = program.spawn().map_err(|cause| {
        Error::usage(format!("cannot start {name}: {cause}")).remedy(
            "name a program on the PATH, or list an executable under `files` and write {NAME}",
        )
    })?;
    let status = wait(&mut child, &group, log, job)?;

    // A program that succeeds after it was told to stop may still have left its work half done.
    job.stop_if_requested()?;
    if status.success() {
        return Ok(());
    }
    for line in LogTail::read(log).unwrap_or_default().lines {
        job.progress.note(&line);
    }
    Err(Error::failure(format!("{name} ended with {status}"))
        .remedy("see what it printed last; nothing was kept"))
}

/// Waits for `child` to end, and ends it if the job is asked to stop.
fn wait(child: &mut Child, group: &ProcessGroup, log: &Path, job: &Job) -> Result<ExitStatus> {
    let mut terminated_at: Option<Instant> = None;
    job.progress.begin(0, None, "bytes");
    loop {
        if let Some(status) = child.try_wait().map_err(Error::failure)? {
            return Ok(status);
        }
        if terminated_at.is_none() && job.stop_requested() {
            group.signal(Signal::TERM);
            terminated_at = Some(Instant::now());
        }
        if terminated_at.is_some_and(|time| time.elapsed() > GRACE_PERIOD) {
            // If this fails, the next round tries again.
            let _ = child.kill();
        }
        let tail = LogTail::read(log).unwrap_or_default();
        let last_line = tail.lines.last().map_or("", String::as_str);
        job.progress.advance(tail.log_bytes, last_line);
        thread::sleep(POLL_INTERVAL);
    }
}

/// A process group that is killed when this value is dropped, or when `pipe` dies.
///
/// Its leader is a shell that waits on a pipe from this process. The system closes that pipe
/// however this process ends, and the shell then kills its own group.
struct ProcessGroup {
    leader: Child,
}

impl ProcessGroup {
    fn create() -> Result<Self> {
        let leader = Command::new("/bin/sh")
            .args(["-c", "trap '' TERM; read -r _; kill -s KILL 0"])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|cause| Error::failure(format!("cannot start /bin/sh: {cause}")))?;
        Ok(Self { leader })
    }

    fn id(&self) -> Pid {
        Pid::from_child(&self.leader)
    }

    fn signal(&self, signal: Signal) {
        // This fails if the group is gone already, as when the program has killed it.
        let _ = kill_process_group(self.id(), signal);
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.leader.wait();
    }
}

/// The end of a program's log.
#[derive(Default)]
struct LogTail {
    /// The size of the whole log.
    log_bytes: u64,
    /// The last lines that are not blank, without control characters.
    lines: Vec<String>,
}

impl LogTail {
    fn read(log: &Path) -> io::Result<Self> {
        let file = File::open(log)?;
        let log_bytes = file.metadata()?.len();
        let start = log_bytes.saturating_sub(TAIL_BYTES);
        let mut bytes = vec![0; (log_bytes - start) as usize];
        file.read_exact_at(&mut bytes, start)?;

        // A progress bar separates its states by carriage returns.
        let text = String::from_utf8_lossy(&bytes);
        let all_lines: Vec<&str> = text
            .split(['\n', '\r'])
            .filter(|line| !line.trim().is_empty())
            .collect();
        let last_lines = &all_lines[all_lines.len().saturating_sub(TAIL_LINES)..];
        let lines = last_lines.iter().map(|line| words::printable(line));
        Ok(Self {
            log_bytes,
            lines: lines.collect(),
        })
    }
}

//! Calls Slurm's commands. None needs accounting, and no text passes through a shell.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::{Command, Stdio};

use pipe_messages::{Error, Result};

/// The whole batch script. Its arguments are the job's command.
pub const SCRIPT: &str = "#!/bin/sh\nexec \"$@\"\n";

const NAMES_PER_QUERY: usize = 500;

/// A job that the controller still remembers, as it does for some minutes after the job's end.
#[derive(Clone)]
pub struct QueueEntry {
    pub id: String,
    pub name: String,
    pub state: SlurmState,
    /// Slurm's word for why the job is pending, such as `Resources`.
    pub reason: String,
}

/// A job's state in `squeue`.
#[derive(Clone, PartialEq, Eq)]
pub enum SlurmState {
    Pending,
    Running,
    /// The job's processes are being stopped.
    Completing,
    /// Any other state of a job that has not ended, such as `SUSPENDED`, by Slurm's name for it.
    OtherLive(String),
    Completed,
    Cancelled,
    Failed,
    NodeFail,
    OutOfMemory,
    Preempted,
    Timeout,
}

impl SlurmState {
    fn parse(name: &str) -> Self {
        match name {
            "PENDING" => Self::Pending,
            "RUNNING" => Self::Running,
            "COMPLETING" => Self::Completing,
            "COMPLETED" => Self::Completed,
            "CANCELLED" => Self::Cancelled,
            "FAILED" | "BOOT_FAIL" | "DEADLINE" => Self::Failed,
            "NODE_FAIL" => Self::NodeFail,
            "OUT_OF_MEMORY" => Self::OutOfMemory,
            "PREEMPTED" => Self::Preempted,
            "TIMEOUT" => Self::Timeout,
            _ => Self::OtherLive(name.to_owned()),
        }
    }

    /// Says whether the job will never run again.
    pub fn has_ended(&self) -> bool {
        !matches!(
            self,
            Self::Pending | Self::Running | Self::Completing | Self::OtherLive(_)
        )
    }
}

/// What `sbatch` is asked for.
pub struct BatchRequest<'a> {
    pub name: &'a str,
    pub resource_flags: &'a [String],
    /// The job starts when the jobs with these ids have succeeded, and is cancelled if one of them
    /// cannot.
    pub dependencies: &'a [&'a str],
    pub log: &'a Path,
    /// A file that holds [`SCRIPT`].
    pub script: &'a Path,
    /// The program that the job runs, and its arguments.
    pub command: &'a [OsString],
}

/// Fails unless Slurm's controller answers.
pub fn require() -> Result<()> {
    queue(&["pipe"])?;
    Ok(())
}

/// Returns the jobs that have one of the `names`. They may be any user's, since a store may be
/// shared.
pub fn queue(names: &[&str]) -> Result<Vec<QueueEntry>> {
    let mut entries = Vec::new();
    for names in names.chunks(NAMES_PER_QUERY) {
        let name_flag = format!("--name={}", names.join(","));
        let arguments = [
            "--noheader",
            "--all",
            "--states=all",
            "--format=%i|%j|%T|%r",
            &name_flag,
        ];
        let listing = call("squeue", arguments)?;
        entries.extend(listing.lines().filter_map(parse_queue_line));
    }
    Ok(entries)
}

fn parse_queue_line(line: &str) -> Option<QueueEntry> {
    let mut fields = line.splitn(4, '|');
    Some(QueueEntry {
        id: fields.next()?.to_owned(),
        name: fields.next()?.to_owned(),
        state: SlurmState::parse(fields.next()?),
        reason: fields.next()?.to_owned(),
    })
}

/// Submits a job, and returns its id.
pub fn submit(request: &BatchRequest) -> Result<String> {
    let fixed_flags = [
        "--parsable",
        "--requeue",
        "--open-mode=append",
        "--kill-on-invalid-dep=yes",
    ];
    let mut arguments: Vec<OsString> = request.resource_flags.iter().map(Into::into).collect();
    arguments.extend(fixed_flags.map(OsString::from));
    arguments.push(format!("--job-name={}", request.name).into());
    if !request.dependencies.is_empty() {
        arguments.push(format!("--dependency=afterok:{}", request.dependencies.join(":")).into());
    }
    let mut output_flag = OsString::from("--output=");
    output_flag.push(escape_file_name(request.log));
    arguments.push(output_flag);
    arguments.push(request.script.into());
    arguments.extend_from_slice(request.command);

    let answer = call("sbatch", arguments)?;
    match parse_job_id(&answer) {
        Some(id) => Ok(id.to_owned()),
        None => Err(Error::failure(format!(
            "sbatch gave no job id, but {answer:?}"
        ))),
    }
}

/// A site's wrapper may print lines before the id, and `;CLUSTER` may follow it.
fn parse_job_id(answer: &str) -> Option<&str> {
    let last_line = answer.lines().last()?;
    let id = last_line.trim().split(';').next()?;
    id.parse::<u64>().is_ok().then_some(id)
}

/// In a file's name Slurm expands `%`, unless the name has a backslash, and then it drops single
/// backslashes.
fn escape_file_name(path: &Path) -> OsString {
    let bytes = path.as_os_str().as_bytes();
    let special = if bytes.contains(&b'\\') { b'\\' } else { b'%' };
    let mut escaped = Vec::new();
    for &byte in bytes {
        escaped.push(byte);
        if byte == special {
            escaped.push(byte);
        }
    }
    OsString::from_vec(escaped)
}

/// Replaces the jobs that the job `id` waits for. It keeps its position in the queue.
pub fn set_dependencies(id: &str, dependencies: &[&str]) -> Result<()> {
    let job = format!("JobId={id}");
    let dependency = format!("Dependency=afterok:{}", dependencies.join(":"));
    call("scontrol", ["update", &job, &dependency])?;
    Ok(())
}

/// Cancels the jobs with these ids.
pub fn cancel(ids: &[&str]) -> Result<()> {
    if !ids.is_empty() {
        call("scancel", ["--quiet"].iter().chain(ids))?;
    }
    Ok(())
}

/// Puts a running job back in the queue.
pub fn requeue(id: &str) -> Result<()> {
    call("scontrol", ["requeue", id])?;
    Ok(())
}

/// Runs one of Slurm's commands, and returns its stdout.
fn call(program: &str, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null());
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(is_misleading_variable) {
            command.env_remove(name);
        }
    }
    let output = command.output().map_err(|cause| {
        Error::usage(format!("cannot run {program}: {cause}"))
            .remedy("use a host that has Slurm's commands")
    })?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let complaint = stderr.replace(&format!("{program}: error: "), "");
        let lines: Vec<&str> = complaint.lines().collect();
        let message = format!("{program} failed: {}", lines.join("; "));
        return Err(Error::failure(message));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn is_misleading_variable(name: &str) -> bool {
    match name.split_once('_') {
        // A user's filters would hide jobs.
        Some(("SQUEUE" | "SCANCEL", _)) => true,
        // What describes the job that this process is in must not describe the next one.
        Some(("SLURM", rest)) => {
            let is_in_job = env::var_os("SLURM_JOB_ID").is_some();
            let describes_cluster = rest.starts_with("CONF") || rest == "MPI_TYPE";
            is_in_job && !describes_cluster
        }
        _ => false,
    }
}

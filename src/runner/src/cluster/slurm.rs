//! Slurm's commands. None needs accounting, and no text passes through a shell.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::{Command, Stdio};

use pipe_messages::{Error, Result};

/// The whole batch script. Its arguments are the job's command.
pub const SCRIPT: &str = "#!/bin/sh\nexec \"$@\"\n";

const NAMES_PER_QUERY: usize = 500;

/// A job that the controller still remembers, as it does for some minutes after its end.
#[derive(Clone)]
pub struct Entry {
    pub id: String,
    pub name: String,
    pub state: String,
    pub reason: String,
}

impl Entry {
    pub fn has_ended(&self) -> bool {
        let ends = "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT";
        ends.split(' ').any(|end| end == self.state)
    }

    /// Its processes are being stopped. It does not show yet whether it ends or is requeued.
    pub fn is_changing(&self) -> bool {
        self.state == "COMPLETING"
    }
}

fn call(program: &str, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
    let mut command = Command::new(program);
    // A user's filters would hide jobs, and what describes the job around us must not describe the next.
    let is_in_job = env::var_os("SLURM_JOB_ID").is_some();
    let misleads = |name: &str| match name.split_once('_') {
        Some(("SQUEUE" | "SCANCEL", _)) => true,
        Some(("SLURM", rest)) => is_in_job && !rest.starts_with("CONF") && rest != "MPI_TYPE",
        _ => false,
    };
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(misleads)) {
        command.env_remove(name);
    }
    let output = command
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| {
            Error::usage(format!("cannot run {program}: {cause}"))
                .remedy("use a host that has Slurm's commands")
        })?;
    if !output.status.success() {
        let said =
            String::from_utf8_lossy(&output.stderr).replace(&format!("{program}: error: "), "");
        return Err(Error::failure(format!(
            "{program} failed: {}",
            said.lines().collect::<Vec<_>>().join("; ")
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn require() -> Result<()> {
    queue(&["pipe"]).map(drop)
}

/// Of any user, since a store may be shared.
pub fn queue(names: &[&str]) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for names in names.chunks(NAMES_PER_QUERY) {
        let names = format!("--name={}", names.join(","));
        let listed = call(
            "squeue",
            [
                "--noheader",
                "--all",
                "--states=all",
                "--format=%i|%j|%T|%r",
                &names,
            ],
        )?;
        entries.extend(listed.lines().filter_map(|line| {
            let mut fields = line.splitn(4, '|').map(str::to_owned);
            Some(Entry {
                id: fields.next()?,
                name: fields.next()?,
                state: fields.next()?,
                reason: fields.next()?,
            })
        }));
    }
    Ok(entries)
}

/// Returns the job's id. It starts when all of `after` have succeeded, and is cancelled if one cannot.
pub fn submit(
    name: &str,
    mut flags: Vec<String>,
    after: &[&str],
    log: &Path,
    script: &[&OsStr],
) -> Result<String> {
    flags.extend(
        [
            "--parsable",
            "--requeue",
            "--open-mode=append",
            "--kill-on-invalid-dep=yes",
        ]
        .map(String::from),
    );
    flags.push(format!("--job-name={name}"));
    flags.extend((!after.is_empty()).then(|| format!("--dependency=afterok:{}", after.join(":"))));
    let mut output = OsString::from("--output=");
    output.push(literal(log));
    let said = call(
        "sbatch",
        flags
            .iter()
            .map(OsStr::new)
            .chain([&*output])
            .chain(script.iter().copied()),
    )?;
    // A site's wrapper may print before it, and a cluster's name may follow.
    let id = said
        .lines()
        .last()
        .and_then(|line| line.trim().split(';').next())
        .filter(|id| id.parse::<u64>().is_ok());
    id.map(str::to_owned)
        .ok_or_else(|| Error::failure(format!("sbatch gave no job id, but {said:?}")))
}

/// In a file's name Slurm expands `%`, unless the name has a backslash, and then it drops single backslashes.
fn literal(path: &Path) -> OsString {
    let bytes = path.as_os_str().as_bytes();
    let special = if bytes.contains(&b'\\') { b'\\' } else { b'%' };
    OsString::from_vec(
        bytes
            .iter()
            .flat_map(|byte| vec![*byte; 1 + usize::from(*byte == special)])
            .collect(),
    )
}

/// In place of what it waited for. It keeps its place in the queue.
pub fn wait_for(id: &str, after: &[&str]) -> Result<()> {
    call(
        "scontrol",
        [
            "update",
            &format!("JobId={id}"),
            &format!("Dependency=afterok:{}", after.join(":")),
        ],
    )
    .map(drop)
}

pub fn cancel(ids: &[&str]) -> Result<()> {
    if ids.is_empty() {
        Ok(())
    } else {
        call("scancel", ["--quiet"].iter().chain(ids)).map(drop)
    }
}

pub fn requeue(id: &str) -> Result<()> {
    call("scontrol", ["requeue", id]).map(drop)
}

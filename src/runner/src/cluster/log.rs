//! Reads the end of a job's log. Without accounting, only the log remembers what Slurm did to a
//! job.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use super::slurm::SlurmState;

/// Starts the first line of each attempt in the log.
pub const ATTEMPT_HEADING: &str = "== job ";

const TAIL_BYTES: i64 = 16_384;

/// One way in which Slurm ends a job.
struct Kill {
    /// The job's state in `squeue`.
    state: SlurmState,
    /// Slurm's line in the log has one of these.
    phrases: &'static [&'static str],
    explanation: &'static str,
}

static KILLS: [Kill; 4] = [
    Kill {
        state: SlurmState::OutOfMemory,
        phrases: &["oom_kill", "oom-kill", "memory limit"],
        explanation: "it ran out of memory; raise resources.memory",
    },
    Kill {
        state: SlurmState::Timeout,
        phrases: &["TIME LIMIT"],
        explanation: "it reached its time limit before it could save; submit it again",
    },
    Kill {
        state: SlurmState::NodeFail,
        phrases: &["NODE FAILURE"],
        explanation: "its node failed; submit it again",
    },
    Kill {
        state: SlurmState::Preempted,
        phrases: &["PREEMPTION"],
        explanation: "it was preempted, and the cluster did not requeue it; submit it again",
    },
];

/// The last lines of a log. A missing log has none.
#[derive(Default)]
pub struct LogTail {
    /// The lines that are not blank, last first.
    lines: Vec<String>,
    /// The time since the log was last written, which is unset if there is no log.
    pub age: Option<Duration>,
}

impl LogTail {
    /// Reads as much of the log's end as can be read.
    pub fn read(path: &Path) -> Self {
        let Ok(mut file) = File::open(path) else {
            return Self::default();
        };
        let modified = file
            .metadata()
            .and_then(|metadata| metadata.modified())
            .ok();
        // The file server's clock may be ahead of this host's.
        let age = modified.map(|time| time.elapsed().unwrap_or_default());
        let mut bytes = Vec::new();
        // A shorter file is read from its start.
        drop(file.seek(SeekFrom::End(-TAIL_BYTES)));
        drop(file.read_to_end(&mut bytes));
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.lines().rev().filter(|line| !line.trim().is_empty());
        Self {
            lines: lines.map(str::to_owned).collect(),
            age,
        }
    }

    /// Returns why the last attempt failed, if the log or `state`, the job's state in `squeue`,
    /// says so.
    pub fn failure(&self, state: Option<&SlurmState>) -> Option<&str> {
        for kill in &KILLS {
            let is_logged = kill.phrases.iter().any(|phrase| self.slurm_said(phrase));
            if state == Some(&kill.state) || is_logged {
                return Some(kill.explanation);
            }
        }
        // The first error is the cause of any later ones.
        let mut oldest_first = self.last_attempt().iter().rev();
        oldest_first.find_map(|line| line.strip_prefix("error: "))
    }

    /// Says whether Slurm logged that it cancelled the last attempt, for whatever reason.
    pub fn is_cancelled(&self) -> bool {
        self.slurm_said("CANCELLED")
    }

    /// Returns the last line of the last attempt.
    pub fn last_line(&self) -> Option<&str> {
        self.last_attempt().first().map(String::as_str)
    }

    fn last_attempt(&self) -> &[String] {
        let heading = self
            .lines
            .iter()
            .position(|line| line.starts_with(ATTEMPT_HEADING));
        &self.lines[..heading.unwrap_or(self.lines.len())]
    }

    fn slurm_said(&self, phrase: &str) -> bool {
        self.last_attempt()
            .iter()
            .any(|line| is_from_slurm(line) && line.contains(phrase))
    }
}

/// Slurm's lines start with `slurmstepd: error: ` or `slurmstepd-HOST: error: `, and since 25.05
/// with `[TIME] error: `.
fn is_from_slurm(line: &str) -> bool {
    let after_time = line
        .strip_prefix('[')
        .and_then(|rest| rest.split_once("] "));
    line.starts_with("slurmstepd")
        || after_time.is_some_and(|(_, message)| message.starts_with("error: "))
}

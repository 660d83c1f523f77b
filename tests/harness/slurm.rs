//! Starts a real Slurm for one test, with `scripts/slurm`.

use std::fs;
use std::ops::Deref;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::answer::Answer;
use super::files::in_repository;
use super::project::Project;
use super::report::Report;

/// This limit only keeps a broken build from hanging.
const LONGEST_WAIT: Duration = Duration::from_secs(180);

/// A project with a Slurm of its own, which stops when this is dropped.
pub struct Cluster(Project);

impl Cluster {
    /// Starts Slurm, with `settings` added to its `slurm.conf`.
    pub fn new(mut project: Project, settings: &str) -> Self {
        let configuration = project.path("slurm/slurm.conf");
        project.variables.insert("SLURM_CONF", configuration.into());
        project.write("more.conf", settings);

        let mut start = Command::new(in_repository("scripts/slurm"));
        start.arg("start").arg(project.path("slurm")).arg("-");
        start.stdin(fs::File::open(project.path("more.conf")).unwrap());
        Answer::of(&mut start).ok();
        Self(project)
    }

    /// Runs one of Slurm's commands, and returns its stdout.
    pub fn slurm(&self, line: &str) -> String {
        let (program, arguments) = line.split_once(' ').unwrap();
        let mut command = self.program(program);
        command.args(arguments.split_whitespace());
        Answer::of(&mut command).ok().stdout
    }

    /// Submits `tiny.toml`.
    pub fn submit(&self, options: &str) -> Report {
        self.run(&format!("--executor slurm {options}"))
    }

    pub fn status(&self, options: &str) -> Report {
        self.pipe(&format!("status --json {options}")).ok().report()
    }

    #[track_caller]
    pub fn wait_until(&self, condition: impl Fn() -> bool) {
        let start = Instant::now();
        while !condition() {
            assert!(
                start.elapsed() < LONGEST_WAIT,
                "still waiting: {:?}",
                self.pipe("status")
            );
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Waits until no job is queued or running.
    #[track_caller]
    pub fn drain(&self) {
        self.wait_until(|| self.slurm("squeue --noheader").is_empty());
    }

    /// Waits for every job, and checks that all steps are done.
    #[track_caller]
    pub fn finish(&self) -> Report {
        self.drain();
        let status = self.status("");
        assert!(!status.steps().is_empty(), "{}", status.stderr);
        for step in status.steps() {
            assert_eq!(step["status"], "done", "{step}\n{}", log(step));
        }
        status
    }

    /// Returns how many jobs Slurm has ever accepted.
    pub fn job_count(&self) -> usize {
        let log = self.read("slurm/slurmctld.log");
        log.matches("_slurm_rpc_submit_batch_job: JobId").count()
    }
}

impl Deref for Cluster {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let mut stop = Command::new(in_repository("scripts/slurm"));
        stop.arg("stop").arg(self.path("slurm"));
        // A panic here would hide the failure of the test itself.
        let _ = stop.output();
    }
}

/// Returns the job's log of a step that `run` or `status` lists, or nothing if it has none yet.
pub fn log(step: &Value) -> String {
    let Some(path) = step["log"].as_str() else {
        return String::new();
    };
    fs::read_to_string(path).unwrap_or_default()
}

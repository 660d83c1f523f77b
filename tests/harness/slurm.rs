use std::ops::Deref;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::*;

/// A project with a real Slurm of its own.
pub struct Cluster(Project);

impl Cluster {
    /// `settings` are added to slurm.conf.
    pub fn new(mut project: Project, settings: &str) -> Self {
        project
            .variables
            .insert("SLURM_CONF", project.path("slurm/slurm.conf").into());
        project.write("more.conf", settings);
        let (cluster, more) = (
            project.path("slurm"),
            fs::File::open(project.path("more.conf")).unwrap(),
        );
        Answer::of(
            Command::new(own("scripts/slurm"))
                .arg("start")
                .arg(cluster)
                .arg("-")
                .stdin(more),
        )
        .ok();
        Self(project)
    }

    /// Runs one of Slurm's commands.
    pub fn slurm(&self, line: &str) -> String {
        let (program, arguments) = line.split_once(' ').unwrap();
        Answer::of(self.program(program).args(arguments.split_whitespace()))
            .ok()
            .stdout
    }

    pub fn submit(&self, options: &str) -> Report {
        self.run(&format!("--executor slurm {options}"))
    }

    pub fn status(&self, options: &str) -> Report {
        self.pipe(&format!("status --json {options}")).ok().report()
    }

    /// The limit only keeps a broken build from hanging.
    #[track_caller]
    pub fn wait_until(&self, holds: impl Fn() -> bool) {
        let start = Instant::now();
        while !holds() {
            assert!(
                start.elapsed() < Duration::from_secs(180),
                "still waiting: {:?}",
                self.pipe("status")
            );
            std::thread::sleep(Duration::from_millis(50));
        }
    }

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
        status
            .steps()
            .iter()
            .for_each(|step| assert_eq!(step["status"], "done", "{step}\n{}", log(step)));
        status
    }

    /// The jobs that Slurm has ever taken.
    pub fn job_count(&self) -> usize {
        self.read("slurm/slurmctld.log")
            .matches("_slurm_rpc_submit_batch_job: JobId")
            .count()
    }
}

/// Of a step of `run` or `status`.
pub fn log(step: &Value) -> String {
    step["log"]
        .as_str()
        .and_then(|path| fs::read_to_string(path).ok())
        .unwrap_or_default()
}

impl Deref for Cluster {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        drop(
            Command::new(own("scripts/slurm"))
                .arg("stop")
                .arg(self.path("slurm"))
                .output(),
        );
    }
}

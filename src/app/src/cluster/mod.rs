//! Submits pipelines to Slurm, runs the resulting jobs, and reports on or cancels them.
//!
//! `pipe_runner::cluster` deals with Slurm and the jobs' files. This module adds what needs a
//! knowledge of the stages and the hardware.

mod devices;
mod job;
mod job_options;
mod status;
mod submit;

pub use job::run_job;
pub use job_options::JobOptions;
pub use status::{CurrentRuns, RunFilter, SubmittedRun, cancel, status};
pub use submit::{SlurmRun, SubmitOutcome};

//! Runs steps as Slurm jobs. No process of ours stays alive: Slurm holds the order, and the store
//! holds the rest.
//!
//! A step's key is not known until the steps before it have run. So a job is filed under its
//! *definition hash*, a digest of the step's settings and of the definition hashes of the steps
//! that it reads. The job computes its key when it starts.
//!
//! [`Submitter`] makes the jobs, [`JobRunner`] is what runs inside one, and [`Submissions`] reports
//! on them and cancels them. The three talk through the files of `job_files`.

mod job;
mod job_command;
mod job_files;
mod job_runner;
mod jobs;
mod log;
mod placer;
mod progress;
mod resources;
mod saved_work;
mod slurm;
mod step_resources;
mod submission;
mod submissions;
mod submitter;

pub use job::JobState;
pub use job_command::JobCommand;
pub use job_files::JobSpec;
pub use job_runner::JobRunner;
pub use placer::AssignedJob;
pub(crate) use resources::Resources;
pub use submission::Submission;
pub use submissions::{CancelledJobs, Submissions, SubmittedStepStatus};
pub use submitter::{PlacedStep, Placement, Submitter};

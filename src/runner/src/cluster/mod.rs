//! Steps as Slurm jobs. Nothing of ours stays alive: Slurm holds the order, and the store holds the rest.
//!
//! A step's key is not known until the steps before it have run. So a job is filed under its *recipe*, a digest of the
//! step's settings and of the recipes of what it reads, and computes its key when it starts.

mod job;
mod job_runner;
mod log;
mod placer;
mod resources;
mod slurm;
mod submissions;
mod submit;

pub use job::{JobSpec, JobState};
pub use job_runner::JobRunner;
pub(crate) use resources::Resources;
pub use submissions::{StepStatus, Submission, Submissions};
pub use submit::{Placed, Submitter};

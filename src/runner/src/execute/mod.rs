//! Runs the steps that a plan asks for in this process, and records the run in the history.

mod execution;
mod fetcher;
mod hosted_sources;
mod journal;
mod report;
mod run;
mod scheduler;
mod step_run;

pub use execution::Execution;
pub(crate) use journal::Journal;
pub use report::{Observer, RunReport, Status, StepReport};

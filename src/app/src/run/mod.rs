//! Runs pipelines in this process.

mod local;
mod preflight;
mod results;
mod step_summary;

pub use local::{LocalRun, RunEvent, RunOutcome, combine as combine_errors};
pub use results::{ExampleTranslation, PipelineRun, RunResults, StepScores};
pub use step_summary::{FinishedStep, JobOrigin, ResultOrigin, StepOutcome, StepSummary};

//! Describes each step for the report's graph of the pipeline.

use serde::Serialize;

use crate::results::{ResultStatus, StepResult};

/// One step in the graph. The optional fields are set once the step has finished.
#[derive(Serialize)]
pub struct StepSummary {
    pub name: String,
    /// The indices of the steps whose outputs it reads.
    pub reads: Vec<usize>,
    pub status: ResultStatus,
    /// What the step made, or else where it would resume or why it has to run.
    pub summary: String,
    /// How long it ran.
    pub seconds: Option<f64>,
    /// Whether it resumed from saved state, so that `seconds` is only part of its time.
    pub resumed: Option<bool>,
    /// The size of its output.
    pub bytes: Option<u64>,
}

impl StepSummary {
    pub(super) fn of(result: &StepResult) -> Self {
        let record = result.record.as_ref();
        Self {
            name: result.step.name.clone(),
            reads: result.sources(),
            status: result.status,
            summary: result.summary.clone(),
            seconds: record.map(|record| record.seconds),
            resumed: record.map(|record| record.outcome.resumed),
            bytes: record.map(|record| record.files.bytes()),
        }
    }
}

//! Turns the names in a selection into the steps that it takes.

use std::collections::BTreeSet;

use pipe_messages::Result;

use super::selection::Selection;
use crate::graph::Step;
use crate::pipeline::Pipeline;

/// The indices of the steps that a [`Selection`] takes of one pipeline.
pub struct SelectedSteps {
    /// The steps whose outputs are wanted for their own sake.
    pub targets: BTreeSet<usize>,
    pub forced: BTreeSet<usize>,
    /// The targets, the forced steps, and all that those depend on.
    pub all: BTreeSet<usize>,
}

impl SelectedSteps {
    pub fn of(pipeline: &Pipeline, selection: &Selection) -> Result<Self> {
        let targets = if selection.until.is_empty() {
            final_steps(pipeline)
        } else {
            indices_of(pipeline, &selection.until)?
        };
        let forced = indices_of(pipeline, &selection.force)?;
        Ok(Self {
            all: with_dependencies(pipeline, &targets | &forced),
            targets,
            forced,
        })
    }
}

fn indices_of(pipeline: &Pipeline, names: &[String]) -> Result<BTreeSet<usize>> {
    names.iter().map(|name| pipeline.position(name)).collect()
}

/// Returns the indices of the steps that no other step reads.
fn final_steps(pipeline: &Pipeline) -> BTreeSet<usize> {
    let all: BTreeSet<usize> = (0..pipeline.steps.len()).collect();
    let read: BTreeSet<usize> = pipeline.steps.iter().flat_map(Step::sources).collect();
    &all - &read
}

/// Adds to some steps' indices those of all the steps that they depend on.
fn with_dependencies(pipeline: &Pipeline, mut indices: BTreeSet<usize>) -> BTreeSet<usize> {
    // A step reads only earlier ones, so one pass backwards is enough.
    for (index, step) in pipeline.steps.iter().enumerate().rev() {
        if indices.contains(&index) {
            indices.extend(step.sources());
        }
    }
    indices
}

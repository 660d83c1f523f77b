//! Turns a definition into ordered steps, and finds every mistake that shows without running one.

mod configure;
mod connect;
mod files;
mod inherit;
mod order;
mod references;
mod step;

use std::collections::BTreeMap;

use pipe_contract::StageKind;
use pipe_messages::Result;

pub use configure::{CommonSettings, IMPORT_SETTING};
pub use files::{FoundFile, Hidden, find_files};
pub use step::{Edge, Step, StepFile};

use crate::definition::{Definition, HEADER_TABLE};

/// Returns a definition's steps, each after those that it reads. Where that leaves a choice, they
/// are in the order of `stages`, and then of their names.
pub fn build(definition: &Definition, stages: &'static [StageKind]) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for (name, table) in &definition.tables {
        if name != HEADER_TABLE {
            steps.push(configure::configure_step(definition, stages, name, table)?);
        }
    }
    steps.sort_by_key(|step| {
        let stage_position = stages.iter().position(|stage| step.is(stage));
        (stage_position, step.name.clone())
    });

    let mut references = BTreeMap::new();
    for step in &steps {
        let resolved = references::resolve(definition, &steps, step)?;
        references.insert(step.name.clone(), resolved);
    }
    order::sort_topologically(definition, &references, &mut steps)?;

    for index in 0..steps.len() {
        for reference in &references[&steps[index].name] {
            let edge = connect::connect(definition, &steps, &steps[index], reference)?;
            steps[index].edges.push(edge);
        }
    }
    inherit::inherit_settings(definition, &mut steps)?;
    Ok(steps)
}

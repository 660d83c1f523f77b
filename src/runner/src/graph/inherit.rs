//! Gives a step the settings that its stage takes from other steps.

use std::collections::BTreeSet;
use std::slice;

use pipe_contract::{Inherited, Relation};
use pipe_messages::Result;
use serde_json::Map;

use super::configure::configure_step;
use super::step::Step;
use crate::definition::Definition;

/// Configures each step again whose stage inherits a setting that the step's table leaves unset.
pub fn inherit_settings(definition: &Definition, steps: &mut [Step]) -> Result<()> {
    for index in 0..steps.len() {
        let step = &steps[index];
        let mut table = definition.tables[&step.name].clone();
        let mut inherited = Map::new();
        for wish in step.stage.inherited_settings() {
            if table.get(wish.setting).is_none() {
                let giver = find_giver(steps, index, &wish);
                let settings = giver.map(|giver| giver.stage.keyed_settings());
                let given = settings.and_then(|settings| settings.pointer(wish.pointer).cloned());
                inherited.insert(wish.setting.to_owned(), given.unwrap_or(wish.default));
            }
        }
        if inherited.is_empty() {
            continue;
        }
        for (setting, value) in &inherited {
            table[setting] = value.clone();
        }
        let stages = slice::from_ref(step.kind);
        let configured = configure_step(definition, stages, &step.name, &table)?;
        steps[index].stage = configured.stage;
        steps[index].inherited = inherited;
    }
    Ok(())
}

/// Returns the step that the step at `index` inherits a setting from, if the pipeline has one.
fn find_giver<'a>(steps: &'a [Step], index: usize, wish: &Inherited) -> Option<&'a Step> {
    let is_giver = |step: &&Step| step.kind.name == wish.stage;
    match wish.relation {
        Relation::Source => {
            let mut sources = steps[index].sources().map(|source| &steps[source]);
            sources.find(is_giver)
        }
        Relation::Reader => {
            let mut givers = readers(steps, index).into_iter().filter(is_giver);
            let named_after_stage = givers.clone().find(|step| step.name == wish.stage);
            named_after_stage.or_else(|| givers.next())
        }
    }
}

/// Returns the steps that read the one at `index`, directly or not. The search ends at other steps
/// of the same stage, since what follows those belongs to them.
fn readers(steps: &[Step], index: usize) -> Vec<&Step> {
    let mut reached = BTreeSet::from([index]);
    let mut readers = Vec::new();
    for (later, step) in steps.iter().enumerate().skip(index + 1) {
        let is_reader = step.sources().any(|source| reached.contains(&source));
        if is_reader && !step.is(steps[index].kind) {
            reached.insert(later);
            readers.push(step);
        }
    }
    readers
}

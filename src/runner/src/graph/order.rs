//! Puts each step after those that it reads, and finds cycles.

use std::collections::BTreeMap;

use pipe_messages::Result;

use super::references::Reference;
use super::step::Step;
use crate::definition::Definition;

/// Moves steps forward as far as is needed to put each before those that read it. `references`
/// holds each step's inputs, by the step's name.
pub fn sort_topologically(
    definition: &Definition,
    references: &BTreeMap<String, Vec<Reference>>,
    steps: &mut [Step],
) -> Result<()> {
    let mut search = DepthFirstSearch {
        definition,
        references,
        path: Vec::new(),
        finished: Vec::new(),
    };
    for step in steps.iter() {
        search.visit(&step.name)?;
    }
    steps.sort_by_key(|step| search.finished.iter().position(|name| *name == step.name));
    Ok(())
}

struct DepthFirstSearch<'a> {
    definition: &'a Definition,
    references: &'a BTreeMap<String, Vec<Reference>>,
    /// The steps that are being visited. Each reads the next.
    path: Vec<String>,
    /// The steps that have been visited, each after those that it reads.
    finished: Vec<String>,
}

impl DepthFirstSearch<'_> {
    fn visit(&mut self, step: &str) -> Result<()> {
        if let Some(start) = self.path.iter().position(|name| name == step) {
            let problem = format!("a cycle: {} -> {step}", self.path[start..].join(" -> "));
            let error = self.definition.error(&format!("{step}.inputs"), problem);
            return Err(error.remedy("no step can read what depends on it"));
        }
        if self.finished.iter().any(|name| name == step) {
            return Ok(());
        }
        self.path.push(step.to_owned());
        for reference in &self.references[step] {
            self.visit(&reference.source)?;
        }
        self.path.pop();
        self.finished.push(step.to_owned());
        Ok(())
    }
}

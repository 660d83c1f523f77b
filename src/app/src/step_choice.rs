//! Which of a pipeline's steps a command is about.

use pipe_messages::Result;
use pipe_runner::{Pipeline, Selection};

/// The steps to run, by their names. The default is every step that is not cached.
#[derive(Clone, Debug, Default)]
pub struct StepChoice {
    /// These steps run, and so do the steps that they need.
    pub until: Vec<String>,
    /// These steps run alone. The steps that they need must be cached.
    pub only: Vec<String>,
    /// These steps run even if they are cached.
    pub force: Vec<String>,
}

impl StepChoice {
    /// Fails if one of the pipelines lacks a step that is named here.
    pub fn check(&self, pipelines: &[Pipeline]) -> Result<()> {
        for pipeline in pipelines {
            for name in self.until.iter().chain(&self.only).chain(&self.force) {
                pipeline.position(name)?;
            }
        }
        Ok(())
    }

    /// Returns the choice in the form that the planner takes.
    pub(crate) fn selection(&self) -> Selection {
        Selection {
            until: self.until.iter().chain(&self.only).cloned().collect(),
            force: self.force.clone(),
            ..Selection::default()
        }
    }

    /// Says whether it is an error if a step that is not named here has to run.
    pub(crate) fn requires_cached_inputs(&self) -> bool {
        !self.only.is_empty()
    }
}

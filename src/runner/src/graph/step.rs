//! A node of the pipeline's graph, and the edges that lead into it.

use std::collections::BTreeMap;

use pipe_contract::{LocalFile, Output, Stage, StageKind};
use serde_json::{Map, Value};

use super::files::FoundFile;
use crate::cluster::Resources;

/// One step of a pipeline: a stage with its settings, connected to the steps that it reads.
///
/// Steps refer to each other by their *index* in [`Pipeline::steps`](crate::Pipeline::steps).
pub struct Step {
    /// The name of the step's table in the pipeline file.
    pub name: String,
    /// Which stage the step runs.
    pub kind: &'static StageKind,
    /// That stage, configured with the step's settings.
    pub stage: Box<dyn Stage>,
    /// What the step's job asks of a cluster.
    pub(crate) resources: Resources,
    /// The step's `inputs` table, as the user wrote it.
    pub(super) written_inputs: BTreeMap<String, String>,
    /// An edge for each of [`Stage::inputs`], in the same order.
    pub(crate) edges: Vec<Edge>,
    /// The user's own files that the step reads.
    pub(crate) files: Vec<StepFile>,
    /// The settings that the step took from other steps, since its own table leaves them unset.
    pub(crate) inherited: Map<String, Value>,
}

/// Leads from one step's output to another step's input.
pub struct Edge {
    /// The name of the input.
    pub input: String,
    /// The index of the step that makes the output.
    pub source: usize,
    /// The part of that step's folder that is read.
    pub output: Output,
}

/// One of the user's files that a step reads.
pub struct StepFile {
    /// The stage's declaration. If it is of a folder or a pattern, many files share it.
    pub declared: LocalFile,
    /// The file itself.
    pub found: FoundFile,
}

impl Step {
    /// Returns whether the step runs the given stage.
    pub fn is(&self, stage: &StageKind) -> bool {
        self.kind.name == stage.name
    }

    /// Returns, for each input, the index of the step that it reads.
    pub fn sources(&self) -> impl Iterator<Item = usize> {
        self.edges.iter().map(|edge| edge.source)
    }

    /// Returns the index of the step that an input reads, and the path of the output below that
    /// step's folder. Returns `None` if the step has no such input.
    pub fn source_of(&self, input: &str) -> Option<(usize, &str)> {
        let edge = self.edges.iter().find(|edge| edge.input == input)?;
        Some((edge.source, &edge.output.path))
    }
}

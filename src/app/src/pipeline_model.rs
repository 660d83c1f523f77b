//! Decides which of a pipeline's models is "its" model, for every command that needs one.

use std::path::{Path, PathBuf};

use pipe_messages::{Error, Result};
use pipe_runner::{Pipeline, Step};
use pipe_stages::stage;
use pipe_store::Store;

use crate::CATALOGUE;
use crate::results::{is_of_model, locate};

/// Locates a model among a pipeline's outputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelOutput {
    /// The index of the step that makes the model.
    pub step: usize,
    /// The model's path in that step's folder. It is empty for the folder itself.
    pub path: String,
}

/// Returns the model that the pipeline's main decode step reads, or else the last model that it
/// makes.
pub fn pipeline_model(pipeline: &Pipeline) -> Option<ModelOutput> {
    let decoded = main_decode_step(pipeline).and_then(|step| step.source_of("model"));
    if let Some((step, path)) = decoded {
        let path = path.to_owned();
        return Some(ModelOutput { step, path });
    }
    let step = pipeline
        .steps
        .iter()
        .rposition(|step| step.stage.makes_model())?;
    Some(ModelOutput {
        step,
        path: String::new(),
    })
}

/// Returns the folder that a `--model` stands for: itself, or else the model of the pipeline that
/// it names. `open_store` is called only if it is no folder.
pub fn model_folder(name: &Path, open_store: impl Fn() -> Result<Store>) -> Result<PathBuf> {
    let Some(wanted) = name.to_str().filter(|_| !name.is_dir()) else {
        return Ok(name.to_owned());
    };
    let store = open_store()?;
    if !CATALOGUE.knows(wanted, &store)? {
        return Ok(name.to_owned());
    }
    let pipeline = CATALOGUE
        .load(wanted, &[], &store)?
        .one_member(None, None)?;
    let no_model = || Error::usage(format!("{} makes no model", pipeline.name()));
    let model = pipeline_model(&pipeline).ok_or_else(no_model)?;
    let step = &pipeline.steps[model.step].name;
    let located = locate(&pipeline, &store, step)?;
    if located.is_snapshot() {
        let remedy =
            format!("`pipe run` resumes it, and `pipe path {wanted} {step}` has a snapshot");
        return Err(Error::usage(format!("{step} has not finished")).remedy(remedy));
    }
    located.require_intact(|file| is_of_model(file, &model.path), &store)?;
    Ok(located.path.join(model.path))
}

/// Returns the step named `decode`, or else the last decode step. Earlier ones usually make
/// training data.
pub(crate) fn main_decode_step(pipeline: &Pipeline) -> Option<&Step> {
    let mut decode_steps = pipeline.steps.iter().filter(|step| step.is(&stage::DECODE));
    let is_named_after_its_stage = |step: &&Step| step.name == stage::DECODE.name;
    let named = decode_steps.clone().find(is_named_after_its_stage);
    named.or_else(|| decode_steps.next_back())
}

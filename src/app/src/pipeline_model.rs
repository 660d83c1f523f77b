//! Decides which of a pipeline's models is "its" model, for every command that needs one.

use std::path::{Path, PathBuf};

use pipe_messages::{Error, Result};
use pipe_runner::{Pipeline, Step};
use pipe_stages::stage;
use pipe_store::Store;

use crate::results::{is_of_model, locate};
use crate::{CATALOGUE, LanguagePair};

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

/// The model that a `--model` stands for.
pub struct NamedModel {
    pub folder: PathBuf,
    /// They are known for a pipeline, and for a folder that `pipe export` wrote.
    pub languages: Option<LanguagePair>,
}

impl NamedModel {
    /// Finds a folder, or else the model of a pipeline. `open_store` is called only if `name` is no
    /// folder.
    pub fn find(name: &Path, open_store: impl Fn() -> Result<Store>) -> Result<Self> {
        if let Some(wanted) = name.to_str().filter(|_| !name.is_dir()) {
            let store = open_store()?;
            if CATALOGUE.knows(wanted, &store)? {
                return Self::of_pipeline(wanted, &store);
            }
        }
        Ok(Self {
            folder: name.to_owned(),
            languages: LanguagePair::of_folder(name)?,
        })
    }

    fn of_pipeline(wanted: &str, store: &Store) -> Result<Self> {
        let pipeline = CATALOGUE.load(wanted, &[], store)?.one_member(None, None)?;
        let no_model = || Error::usage(format!("{} makes no model", pipeline.name()));
        let model = pipeline_model(&pipeline).ok_or_else(no_model)?;
        let step = &pipeline.steps[model.step].name;
        let located = locate(&pipeline, store, step)?;
        if located.is_snapshot() {
            let remedy =
                format!("`pipe run` resumes it, and `pipe path {wanted} {step}` has a snapshot");
            return Err(Error::usage(format!("{step} has not finished")).remedy(remedy));
        }
        located.require_intact(|file| is_of_model(file, &model.path), store)?;
        Ok(Self {
            folder: located.path.join(model.path),
            languages: LanguagePair::of_pipeline(&pipeline),
        })
    }
}

/// Returns the step named `decode`, or else the last decode step. Earlier ones usually make
/// training data.
pub(crate) fn main_decode_step(pipeline: &Pipeline) -> Option<&Step> {
    let mut decode_steps = pipeline.steps.iter().filter(|step| step.is(&stage::DECODE));
    let is_named_after_its_stage = |step: &&Step| step.name == stage::DECODE.name;
    let named = decode_steps.clone().find(is_named_after_its_stage);
    named.or_else(|| decode_steps.next_back())
}

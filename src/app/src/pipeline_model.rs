//! Decides which of a pipeline's models is "its" model, for every command that needs one.

use pipe_runner::{Pipeline, Step};
use pipe_stages::stage;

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

/// Returns the step named `decode`, or else the last decode step. Earlier ones usually make
/// training data.
fn main_decode_step(pipeline: &Pipeline) -> Option<&Step> {
    let mut decode_steps = pipeline.steps.iter().filter(|step| step.is(&stage::DECODE));
    let is_named_after_its_stage = |step: &&Step| step.name == stage::DECODE.name;
    let named = decode_steps.clone().find(is_named_after_its_stage);
    named.or_else(|| decode_steps.next_back())
}

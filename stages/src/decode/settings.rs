//! The settings of a `decode` step. Those of the search itself are in [`Search`].

use pipe_contract::{Input, Settings, schema};
use pipe_messages::SettingError;
use pipe_model::{Precision, Search};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kind;
use crate::setting::at_least;

/// All settings of a `decode` step. Serialising it gives those that are in the step's key.
#[derive(Serialize)]
pub struct Decode {
    #[serde(flatten)]
    pub search: Search,
    pub precision: Precision,
    #[serde(skip)]
    pub save_every: Option<usize>,
    /// A key holds the digests of these models, and not the names of their steps.
    #[serde(skip)]
    pub ensemble: Vec<String>,
    /// Whether it reads a shortlist, if the pipeline has one. That input is then in the key.
    #[serde(skip)]
    pub reads_shortlist: bool,
}

/// The settings that the stage has beside those of the search.
#[derive(Deserialize, JsonSchema)]
struct StageSettings {
    /// The number format of matrix multiplications. `int8` runs only on the CPU.
    #[serde(default)]
    precision: Precision,
    /// Further models to translate with, each as `STEP` or `STEP:OUTPUT`. The probabilities of all
    /// the models are averaged for each token.
    #[serde(default)]
    ensemble: Vec<String>,
    /// Whether a beam search uses the pipeline's `shortlist` step, if it has one. If unset, it does.
    /// Set it to false for a model of another direction. Sampling never uses a shortlist.
    shortlist: Option<bool>,
    /// How many sentences to translate between saves. An interrupted step resumes from its last
    /// save. If unset, it is 256 for each thread, or 8192 on a GPU. Changing it reruns nothing.
    save_every: Option<usize>,
}

impl Decode {
    /// Reads and checks a step's settings.
    pub fn new(mut settings: Settings) -> Result<Self, SettingError> {
        let search: Search = settings.take()?;
        let stage: StageSettings = settings.finish()?;
        at_least(1, stage.save_every.unwrap_or(1), "save_every")?;
        Ok(Self {
            reads_shortlist: stage.shortlist != Some(false) && search.sample.is_none(),
            search: search.checked()?,
            precision: stage.precision,
            save_every: stage.save_every,
            ensemble: stage.ensemble,
        })
    }

    /// Returns the JSON schema of the search's settings and the stage's own, as one table.
    pub fn schema() -> Value {
        schema::joined([schema::of::<Search>(), schema::of::<StageSettings>()])
    }

    /// Returns an input for the model, and one for each further member of the ensemble.
    pub fn model_inputs(&self) -> Vec<Input> {
        let default_steps = ["average", "train", "pretrained"];
        let mut inputs = vec![Input::new("model", kind::MODEL, &default_steps)];
        for (number, step) in (1..).zip(&self.ensemble) {
            let name = format!("ensemble_{number}");
            inputs.push(Input::named_by("ensemble", step, &name, kind::MODEL));
        }
        inputs
    }

    /// Returns how many hypotheses are kept for each sentence. Sampling keeps one.
    pub fn effective_beam(&self) -> usize {
        if self.search.sample.is_some() {
            1
        } else {
            self.search.beam
        }
    }
}

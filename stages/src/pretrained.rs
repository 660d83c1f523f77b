//! The `pretrained` stage copies a user's model folder into the store.

use std::fs;

use pipe_contract::{
    Estimate, EstimateRequest, Input, Job, LocalFile, Outcome, Output, Settings, Stage, StageKind,
    schema,
};
use pipe_messages::{OnPath, Result, SettingError, words};
use pipe_model::ModelFolder;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::estimate::{DISK_BYTES_PER_SECOND, Vocabulary, host_cost, measure_model, weights_bytes};
use crate::kind;

/// Registers the stage under its name.
pub const KIND: StageKind = StageKind {
    name: "pretrained",
    version: 1,
    configure,
    schema: schema::of::<Pretrained>,
};

/// Brings in a model that is already trained, so that other steps can fine-tune it, translate with
/// it or use its tokenizer.
#[derive(Deserialize, JsonSchema)]
struct Pretrained {
    /// The model's folder, which must hold `model.safetensors`, `tokenizer.json` and `config.json`.
    /// `pipe export` writes such a folder.
    folder: String,
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let pretrained: Pretrained = settings.finish()?;
    Ok(Box::new(pretrained))
}

impl Stage for Pretrained {
    /// Returns no settings, since the digests of the local files alone decide the output.
    fn keyed_settings(&self) -> Value {
        json!({})
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new("model", kind::MODEL, ""),
            kind::tokenizer_output(),
        ]
    }

    fn local_files(&self) -> Vec<LocalFile> {
        let folder = self.folder.trim_end_matches('/');
        let files = ModelFolder::FILES.iter().map(|name| LocalFile {
            setting: "folder".to_owned(),
            written: format!("{folder}/{name}"),
            if_missing: Some("`pipe export PIPELINE DIR` writes a model folder".to_owned()),
        });
        files.collect()
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        let files = request.local_files.get("folder");
        let Some(folder) = files.and_then(|files| files.first()?.parent()) else {
            return Ok(Estimate::default());
        };
        let config = measure_model(folder)?;
        let bytes = weights_bytes(&config);
        let cost = host_cost(bytes / DISK_BYTES_PER_SECOND, bytes, 0.0);
        Ok(Estimate::new(cost)
            .with_output("tokenizer", Vocabulary(config.vocab_size))
            .with_output("model", config))
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let mut originals = Vec::new();
        for file in self.local_files() {
            originals.push(job.one_local_file(&file.setting, &file.written)?);
        }
        // Reading the config and the tokenizer shows here, and not in a later step, if one is bad.
        let folder = originals[0].parent().unwrap_or(originals[0]);
        let model = ModelFolder::open(folder)?;
        model.subwords()?;

        for (name, original) in ModelFolder::FILES.iter().zip(originals) {
            // A hard link would not do, since the store makes its files read-only.
            let copy = job.output.join(name);
            fs::copy(original, &copy).writing(&copy)?;
        }
        let parameters = model.config.parameters();
        Ok(Outcome::new(words::count(parameters, "parameter")).metric("parameters", parameters))
    }
}

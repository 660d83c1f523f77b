//! `pretrained`: takes a model folder into the store, to fine-tune, to decode with, or for its tokenizer.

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

pub const KIND: StageKind = StageKind {
    name: "pretrained",
    version: 1,
    configure,
    schema: schema::of::<Pretrained>,
};

/// A model folder of your own, as a step.
#[derive(Deserialize, JsonSchema)]
struct Pretrained {
    /// It has model.safetensors, tokenizer.json and config.json.
    folder: String,
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    Ok(Box::new(settings.finish::<Pretrained>()?))
}

impl Stage for Pretrained {
    /// The files' digests say it all.
    fn keyed_settings(&self) -> Value {
        json!({})
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new("model", kind::MODEL, ""),
            crate::tokenizer_output(),
        ]
    }

    fn local_files(&self) -> Vec<LocalFile> {
        let if_missing = Some("`pipe export PIPELINE DIR` writes a model folder".to_owned());
        let file = |name| LocalFile {
            setting: "folder".to_owned(),
            written: format!("{}/{name}", self.folder.trim_end_matches('/')),
            if_missing: if_missing.clone(),
        };
        ModelFolder::FILES.iter().map(file).collect()
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        let folder = request
            .local_files
            .get("folder")
            .and_then(|files| files.first()?.parent());
        let Some(folder) = folder else {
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
        let find = |LocalFile {
                        setting, written, ..
                    }| job.one_local_file(&setting, &written);
        let originals: Vec<_> = self
            .local_files()
            .into_iter()
            .map(find)
            .collect::<Result<_>>()?;
        let model = ModelFolder::open(originals[0].parent().unwrap_or(originals[0]))?;
        let parameters = model.subwords().map(|_| model.config.parameters())?;
        for (name, original) in ModelFolder::FILES.iter().zip(originals) {
            let copy = job.output.join(name);
            // Not a link, since the store makes its files read-only.
            fs::copy(original, &copy).writing(&copy)?;
        }
        Ok(Outcome::new(words::count(parameters, "parameter")).metric("parameters", parameters))
    }
}

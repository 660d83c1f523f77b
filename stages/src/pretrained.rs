//! `pretrained`: takes a model folder into the store, to fine-tune, to decode with, or for its tokenizer.

use std::fs;

use pipe_contract::*;
use pipe_model::ModelFolder;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::kind;

pub const KIND: StageKind = StageKind { name: "pretrained", version: 1, configure, schema: schema::of::<Pretrained> };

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
        vec![Output::new("model", kind::MODEL, ""), crate::tokenizer_output()]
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

    fn run(&self, job: &Job) -> Result<Outcome> {
        let mut parameters = 0;
        for (name, LocalFile { setting, written, .. }) in ModelFolder::FILES.iter().zip(self.local_files()) {
            let (original, copy) = (job.one_local_file(&setting, &written)?, job.output.join(name));
            if parameters == 0 {
                let model = ModelFolder::open(original.parent().unwrap_or(original))?;
                parameters = model.subwords().map(|_| model.config.parameters())?;
            }
            // Not a link, since the store makes its files read-only.
            fs::copy(original, &copy).writing(&copy)?;
        }
        Ok(Outcome::new(words::count(parameters, "parameter")).metric("parameters", parameters))
    }
}

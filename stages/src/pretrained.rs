//! The `pretrained` stage brings a trained model into the store, from a folder or from the Hub.

use std::path::{Path, PathBuf};

use pipe_contract::{
    Estimate, EstimateRequest, HostedSource, Input, Job, LocalFile, Outcome, Output, Settings,
    Stage, StageKind, schema,
};
use pipe_hash::keyed;
use pipe_messages::{Error, Result, SettingError, words};
use pipe_model::{HuggingFaceFolder, ModelFolder, Prompt};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::estimate::{DISK_BYTES_PER_SECOND, Vocabulary, host_cost, weights_bytes};
use crate::hub::HubModel;
use crate::kind;

/// Registers the stage under its name.
pub const KIND: StageKind = StageKind {
    name: "pretrained",
    version: 1,
    configure,
    schema: schema::of::<PretrainedSettings>,
};

const FOLDER: &str = "folder";

/// Brings in a model that is already trained, so that other steps can fine-tune it, translate with
/// it or use its tokenizer. It may be one of pipe's own, or a Hugging Face model of the type
/// `marian`, `m2m_100`, `mbart`, `bart` or `t5`.
#[derive(Deserialize, JsonSchema)]
struct PretrainedSettings {
    /// The model's folder, as `pipe export` or Hugging Face's `save_pretrained` writes it.
    folder: Option<String>,
    /// The model's name on the Hugging Face Hub, such as `google-t5/t5-small`, in place of `folder`.
    hub: Option<String>,
    /// The branch, tag or commit of the `hub` model. It is `main` if unset. Each run that is not
    /// offline looks a branch or a tag up, and the step runs again if the model's files have changed.
    revision: Option<String>,
    /// The text to put before every source, such as T5's `translate English to German: `.
    prefix: Option<String>,
    /// The model's own code of the source language, if it has language tokens, such as `eng_Latn`.
    source_language: Option<String>,
    /// The model's own code of the target language, if it has language tokens, such as `deu_Latn`.
    target_language: Option<String>,
}

struct Pretrained {
    source: Source,
    prompt: Prompt,
}

enum Source {
    Folder(String),
    Hub(HubModel),
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let settings: PretrainedSettings = settings.finish()?;
    let revision = settings.revision.as_deref();
    let source = match (settings.folder, &settings.hub) {
        (None, Some(name)) => Source::Hub(HubModel::new(name, revision)?),
        (Some(folder), None) => {
            SettingError::unless(revision.is_none(), "revision", "needs `hub`")?;
            Source::Folder(folder)
        }
        (Some(_), Some(_)) => return Err(SettingError::new("hub", "cannot stand beside `folder`")),
        (None, None) => return Err(SettingError::new("", "needs a `folder` or a `hub`")),
    };
    let prompt = Prompt {
        prefix: settings.prefix,
        source_language: settings.source_language,
        target_language: settings.target_language,
    };
    Ok(Box::new(Pretrained { source, prompt }))
}

impl Stage for Pretrained {
    /// The model itself is in the key by the digests of its files.
    fn keyed_settings(&self) -> Value {
        keyed(&self.prompt)
    }

    fn hosted_source(&self) -> Option<&dyn HostedSource> {
        match &self.source {
            Source::Hub(model) => Some(model),
            Source::Folder(_) => None,
        }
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

    fn uses_network(&self) -> bool {
        matches!(self.source, Source::Hub(_))
    }

    /// Returns the config first, and then every other file that a model folder may have.
    fn local_files(&self) -> Vec<LocalFile> {
        let Source::Folder(folder) = &self.source else {
            return Vec::new();
        };
        let folder = folder.trim_end_matches('/');
        let mut paths = vec![format!("{folder}/{}", ModelFolder::CONFIG)];
        for name in HuggingFaceFolder::WEIGHT_FILES {
            paths.push(format!("{folder}/{name}"));
            paths.push(format!("{folder}/{}", HuggingFaceFolder::index_name(name)));
        }
        paths.extend(HuggingFaceFolder::SMALL_FILES.map(|name| format!("{folder}/{name}")));
        let literal_folder = glob::Pattern::escape(folder);
        paths.extend(
            HuggingFaceFolder::SHARD_PATTERNS.map(|shards| format!("{literal_folder}/{shards}")),
        );

        let files = paths
            .into_iter()
            .enumerate()
            .map(|(index, written)| LocalFile {
                setting: FOLDER.to_owned(),
                written,
                if_missing: Some("`pipe export PIPELINE DIR` writes a model folder".to_owned()),
                is_optional: index > 0,
            });
        files.collect()
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        let folder = match &self.source {
            Source::Hub(model) => model.cached().map(|snapshot| snapshot.folder),
            Source::Folder(_) => {
                let files = request.local_files.get(FOLDER);
                files
                    .and_then(|files| files.first())
                    .map(|config| folder_of(config))
            }
        };
        let Some(folder) = folder else {
            return Ok(Estimate::default());
        };
        let config = ModelFolder::open_with(&folder, &self.prompt)?.config;
        let bytes = weights_bytes(&config);
        let cost = host_cost(bytes / DISK_BYTES_PER_SECOND, bytes, bytes);
        Ok(Estimate::new(cost)
            .with_output("tokenizer", Vocabulary(config.vocab_size))
            .with_output("model", config))
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let Source::Hub(model) = &self.source else {
            let config = &self.local_files()[0];
            let config = job.one_local_file(&config.setting, &config.written)?;
            return self.bring_in(&folder_of(config), job);
        };
        let files = job.hosted_files.ok_or_else(Error::own_fault)?;
        let pinned = model.at(&files.revision);
        let snapshot = pinned.fetch(job.machine.offline, job.progress, job.stop)?;
        if snapshot.digests()? != files.digests {
            let folder = snapshot.folder.display();
            let problem = format!("the files in {folder} have changed since they were fetched");
            let remedy = "remove the model from the Hugging Face cache, or take them with --force";
            return Err(Error::usage(problem).remedy(remedy));
        }
        if !model.is_pinned() {
            let note = format!("to pin these files, set revision = \"{}\"", snapshot.commit);
            job.progress.note(&note);
        }
        let outcome = self.bring_in(&snapshot.folder, job)?;
        Ok(outcome
            .metric("hub", model.name.as_str())
            .metric("revision", snapshot.commit))
    }
}

impl Pretrained {
    /// Writes the model in `folder` into the step's output, in our own format.
    fn bring_in(&self, folder: &Path, job: &Job) -> Result<Outcome> {
        let model = ModelFolder::open_with(folder, &self.prompt)?;
        job.require_space(weights_bytes(&model.config) as u64, "")?;
        let parameters = model.config.parameters();
        let mut outcome =
            Outcome::new(words::count(parameters, "parameter")).metric("parameters", parameters);

        let foreign = HuggingFaceFolder::open(folder)?;
        if foreign.is_some() || !self.prompt.is_empty() {
            model.write_own(job.output)?;
        } else {
            // Reading the tokenizer shows here, and not in a later step, if it is bad.
            model.subwords()?;
            for name in ModelFolder::FILES {
                model.copy_file(name, job.output)?;
            }
        }
        if let Some(foreign) = foreign {
            let licence = foreign.licence();
            let shown = licence.as_deref().unwrap_or("not stated");
            outcome.summary += &format!(", {}, licence {shown}", foreign.model_type());
            outcome = outcome
                .metric("model_type", foreign.model_type())
                .metric("licence", licence);
        }
        Ok(outcome)
    }
}

fn folder_of(file: &Path) -> PathBuf {
    file.parent().unwrap_or(file).to_owned()
}

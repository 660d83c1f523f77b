//! Finds the model that `--from` names, and how to tell it the direction of the translation.

use std::path::Path;
use std::sync::atomic::AtomicBool;

use pipe_formats::Language;
use pipe_messages::{Error, Progress, Result, words};
use pipe_model::{Config, HuggingFaceFolder, ModelFolder, Prompt, PromptChoices};
use pipe_stages::hub::HubModel;

use super::options::InitOptions;

/// The model that a new pipeline fine-tunes.
pub struct Parent {
    /// Its folder or its name on the Hub, as the user gave it.
    pub name: String,
    /// The commit of a model from the Hub.
    pub commit: Option<String>,
    pub licence: Option<String>,
    pub prompt: Prompt,
    pub config: Config,
}

impl Parent {
    /// Opens the folder `name`, or else fetches the model of that name.
    pub fn find(
        name: &str,
        options: &InitOptions,
        progress: &dyn Progress,
        stop: &AtomicBool,
    ) -> Result<Self> {
        let mut folder = Path::new(name).to_owned();
        let mut commit = None;
        if !folder.exists() {
            let model = HubModel::new(name, None).map_err(|_| {
                let shown = words::printable(name);
                Error::usage(format!(
                    "--from {shown} is neither a folder nor a model's name"
                ))
            })?;
            let snapshot = model.fetch(false, progress, stop)?;
            folder = snapshot.folder;
            commit = Some(snapshot.commit);
        }

        let mut prompt = Prompt::default();
        let mut licence = None;
        if folder.join(ModelFolder::CONFIG).is_file()
            && let Some(foreign) = HuggingFaceFolder::open(&folder)?
        {
            prompt = choose_prompt(&foreign.prompt_choices()?, options)?;
            licence = foreign.licence();
        }
        Ok(Self {
            name: name.to_owned(),
            commit,
            licence,
            config: ModelFolder::open_with(&folder, &prompt)?.config,
            prompt,
        })
    }
}

fn choose_prompt(choices: &PromptChoices, options: &InitOptions) -> Result<Prompt> {
    let mut prompt = Prompt {
        prefix: None,
        source_language: choose_language(&choices.source_languages, &options.source, "--source")?,
        target_language: choose_language(&choices.target_languages, &options.target, "--target")?,
    };
    if choices.takes_instruction {
        let source = Language::new(&options.source);
        let target = Language::new(&options.target);
        let names = [source.english_name(), target.english_name()];
        prompt.prefix = Some(format!("translate {}: ", names.join(" to ")));
    }
    Ok(prompt)
}

/// Returns the model's own code for the user's. A model without `codes` needs none.
fn choose_language(codes: &[String], wanted: &str, flag: &str) -> Result<Option<String>> {
    if codes.is_empty() {
        return Ok(None);
    }
    let (problem, candidates) = match Language::new(wanted).closest_labels(codes).as_slice() {
        [only] => return Ok(Some((*only).clone())),
        [] => ("is none of the model's languages", codes.to_vec()),
        several => (
            "fits several of the model's languages",
            several.iter().copied().cloned().collect(),
        ),
    };
    let remedy = format!("give one of its own codes: `{}`", candidates.join("`, `"));
    Err(Error::usage(format!("{flag} {wanted} {problem}")).remedy(remedy))
}

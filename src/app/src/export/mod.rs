//! Writes one of a pipeline's models to a folder of its own, with a model card.

mod format;
mod model_card;
mod usage;

use std::fs;
use std::path::{self, Path, PathBuf};

use pipe_messages::{Error, OnPath, Result, words};
use pipe_model::{Ctranslate2Vocabulary, ModelFolder, Search, Shortlist};
use pipe_runner::{Pipeline, Step};
use pipe_stages::stage;
use pipe_store::Store;

use crate::results::{StepResults, is_of_model, locate};
use crate::{LanguagePair, ModelOutput, pipeline_model};
use model_card::ModelCard;
use usage::Usage;

pub use format::ExportFormat;

/// The kind of the outputs that hold a model, and also the name of the one that a step's name alone
/// stands for.
const MODEL: &str = "model";

/// What to export, and where to.
pub struct ExportOptions {
    /// The folder to write. It must be new or empty.
    pub folder: PathBuf,
    /// The model, as `STEP` or `STEP:OUTPUT`. The default is that of [`pipeline_model`].
    pub model: Option<String>,
    pub format: ExportFormat,
}

/// Writes the model and its model card, `README.md`. If that fails, the folder gets no file.
pub fn export(pipeline: &Pipeline, store: &Store, options: &ExportOptions) -> Result<()> {
    let output = match &options.model {
        Some(reference) => named_model(pipeline, reference)?,
        None => pipeline_model(pipeline)
            .ok_or_else(|| Error::usage(format!("{} makes no model", pipeline.name())))?,
    };
    let step = &pipeline.steps[output.step].name;
    let located = locate(pipeline, store, step)?;
    if located.is_snapshot() {
        return Err(
            Error::usage(format!("{step} has not finished")).remedy("`pipe run` resumes it")
        );
    }
    require_new_or_empty(&options.folder)?;
    located.require_intact(|name| is_of_model(name, &output.path), store)?;

    let model = ModelFolder::open(&located.path.join(&output.path))?;
    let subwords = model.subwords()?;
    let shortlist = match shortlist_file(pipeline, store, &output)? {
        Some(path) => Some(Shortlist::read(&path, &subwords)?),
        None => None,
    };
    let search = search_of(pipeline, &output);
    let usage = Usage {
        format: options.format,
        search: &search,
        framing: model.config.framing(&subwords)?,
        vocabulary: Ctranslate2Vocabulary::new(&model.config, &subwords, shortlist.is_some()),
        has_shortlist: shortlist.is_some(),
    };
    let model_card = ModelCard {
        pipeline,
        results: &StepResults::of(pipeline, store, Some(step))?,
        output: &output,
        config: &model.config,
        usage,
    }
    .to_markdown();
    write_all_or_nothing(&options.folder, |draft| {
        let format = options.format;
        format.write_model(&model, &search, shortlist.as_ref(), draft)?;
        // Another of the pipeline's models may translate in the other direction.
        if pipeline_model(pipeline).is_some_and(|main| main.step == output.step)
            && let Some(languages) = LanguagePair::of_pipeline(pipeline)
        {
            languages.write(draft)?;
        }
        fs::write(draft.join("README.md"), model_card).writing(draft)
    })
}

/// Returns the `decode` steps that translate with a model.
fn decodings_of<'a>(pipeline: &'a Pipeline, model: &ModelOutput) -> Vec<&'a Step> {
    let this_model = Some((model.step, model.path.as_str()));
    let uses_model =
        |step: &&Step| step.is(&stage::DECODE) && step.source_of("model") == this_model;
    pipeline.steps.iter().filter(uses_model).collect()
}

/// Returns the first beam search that the pipeline runs with a model, or else the default one.
fn search_of(pipeline: &Pipeline, model: &ModelOutput) -> Search {
    let decodings = decodings_of(pipeline, model).into_iter();
    let mut searches = decodings
        .filter_map(|step| serde_json::from_value::<Search>(step.stage.keyed_settings()).ok());
    searches
        .find(|search| search.sample.is_none())
        .unwrap_or_default()
}

/// Returns the file of the shortlist that belongs to a model, if the pipeline has one.
fn shortlist_file(
    pipeline: &Pipeline,
    store: &Store,
    model: &ModelOutput,
) -> Result<Option<PathBuf>> {
    let Some(step) = shortlist_step(pipeline, model) else {
        return Ok(None);
    };
    let located = locate(pipeline, store, &pipeline.steps[step].name)?;
    located.require_intact(|name| name == Shortlist::FILE, store)?;
    Ok(Some(located.path.join(Shortlist::FILE)))
}

/// Returns the step whose shortlist the model is decoded with. A model that no step decodes with
/// gets the pipeline's only shortlist.
fn shortlist_step(pipeline: &Pipeline, model: &ModelOutput) -> Option<usize> {
    let steps = &pipeline.steps;
    let decodings = decodings_of(pipeline, model);
    if !decodings.is_empty() {
        let (step, _) = decodings
            .iter()
            .find_map(|step| step.source_of("shortlist"))?;
        return Some(step);
    }
    let mut shortlists = (0..steps.len()).filter(|&index| steps[index].is(&stage::SHORTLIST));
    let first = shortlists.next()?;
    shortlists.next().is_none().then_some(first)
}

/// Returns the model that `STEP` or `STEP:OUTPUT` names.
fn named_model(pipeline: &Pipeline, reference: &str) -> Result<ModelOutput> {
    let (step_name, output_name) = reference.split_once(':').unwrap_or((reference, MODEL));
    let step = pipeline.position(step_name)?;
    let mut models = pipeline.steps[step].stage.outputs();
    models.retain(|output| output.kind == MODEL);
    if models.is_empty() {
        return Err(Error::usage(format!("{step_name} makes no model")));
    }
    let Some(model) = models.iter().find(|model| model.name == output_name) else {
        let names = models.iter().map(|model| &model.name);
        let shown = words::printable(output_name);
        return Err(Error::usage(format!("{step_name} has no model `{shown}`"))
            .remedy(words::suggest(output_name, names)));
    };
    let path = model.path.clone();
    Ok(ModelOutput { step, path })
}

fn require_new_or_empty(folder: &Path) -> Result<()> {
    let is_empty = || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    if !folder.exists() || is_empty() {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{} exists, and is not an empty folder",
        folder.display()
    ))
    .remedy("name a new one"))
}

/// Lets `fill` write into a draft, and moves the files into `folder` only once all are written.
///
/// An existing folder is filled and not replaced, since it may be a shell's working directory.
fn write_all_or_nothing(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let target = fs::canonicalize(folder)
        .or_else(|_| path::absolute(folder))
        .writing(folder)?;
    // The draft has to be on the target's file system, or it could not be renamed.
    let draft_parent = match target.parent() {
        Some(parent) if !target.exists() => parent,
        _ => &target,
    };
    fs::create_dir_all(draft_parent).writing(draft_parent)?;
    let temporary = tempfile::tempdir_in(draft_parent).writing(draft_parent)?;
    // A temporary folder itself is private, which the model should not be.
    let draft = temporary.path().join("model");
    fs::create_dir(&draft).writing(&draft)?;
    fill(&draft)?;

    if !target.exists() {
        return fs::rename(&draft, &target).writing(folder);
    }
    for file in fs::read_dir(&draft).reading(&draft)?.flatten() {
        fs::rename(file.path(), target.join(file.file_name())).writing(folder)?;
    }
    Ok(())
}

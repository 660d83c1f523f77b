mod card;

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use pipe_messages::{Error, OnPath, Result, words};
use pipe_model::ModelFolder;
use pipe_runner::Pipeline;

use super::options::{Member, Places, Which};
use super::path::locate;
use super::step_results::StepResults;
use crate::screen;

/// Write a model, with a card that says how it was made, to take elsewhere
#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    which: Which,
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// STEP, or STEP:OUTPUT such as train:best [default: the model that `decode` reads]
    #[arg(long)]
    step: Option<String>,
    /// Who will read it
    #[arg(long, default_value = "pipe")]
    format: Format,
    #[command(flatten)]
    member: Member,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A model folder, for `pipe translate` and for fine-tuning
    Pipe,
    /// For CTranslate2, with the tokenizer beside it
    Ctranslate2,
}

impl Export {
    pub fn run(self, places: &Places) -> Result<()> {
        let (store, folder) = (places.store()?, &self.folder);
        let pipeline = self.member.of(&self.which.load(&store)?)?;
        let (place, below) = self.model(&pipeline)?;
        let name = &pipeline.steps[place].name;
        let (stored, Some(_)) = locate(&pipeline, &store, name)? else {
            return Err(Error::usage(format!("{name} has not finished"))
                .remedy("`pipe run` goes on with it"));
        };
        if folder.exists()
            && fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_some())
        {
            return Err(Error::usage(format!(
                "{} exists, and is no empty folder",
                folder.display()
            ))
            .remedy("name a new one"));
        }
        let (model, step_results) = (
            ModelFolder::open(&stored.join(&below))?,
            StepResults::of(&pipeline, &store, Some(name))?,
        );
        let card = card::write(
            &pipeline,
            &step_results,
            (place, &below),
            &model.config,
            self.format,
        );
        write_whole(folder, |draft| {
            match self.format {
                Format::Pipe => ModelFolder::FILES
                    .iter()
                    .try_for_each(|file| model.copy_file(file, draft))?,
                Format::Ctranslate2 => model.write_ctranslate2(draft)?,
            }
            fs::write(draft.join("README.md"), card).writing(draft)
        })?;
        screen::data(folder.display())
    }

    /// A step's place, and the model's path in its folder.
    fn model(&self, pipeline: &Pipeline) -> Result<(usize, String)> {
        let Some(wanted) = &self.step else {
            return match pipe_app::pipeline_model(pipeline) {
                Some(model) => Ok((model.step, model.path)),
                None => Err(Error::usage(format!("{} makes no model", pipeline.name()))),
            };
        };
        let (step, output) = wanted.split_once(':').unwrap_or((wanted, "model"));
        let place = pipeline.position(step)?;
        let models: Vec<_> = pipeline.steps[place]
            .stage
            .outputs()
            .into_iter()
            .filter(|output| output.kind == "model")
            .collect();
        match models.iter().find(|model| model.name == output) {
            Some(model) => Ok((place, model.path.clone())),
            None if models.is_empty() => Err(Error::usage(format!("{step} makes no model"))),
            None => Err(Error::usage(format!(
                "{step} has no model `{}`",
                words::printable(output)
            ))
            .remedy(words::suggest(
                output,
                models.iter().map(|model| &model.name),
            ))),
        }
    }
}

/// The folder gets no file until all are written. An existing one stays, since a shell may stand in it.
fn write_whole(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let whole = fs::canonicalize(folder)
        .or_else(|_| std::path::absolute(folder))
        .writing(folder)?;
    let parent = whole.parent().filter(|_| !whole.exists()).unwrap_or(&whole);
    let beside = fs::create_dir_all(parent)
        .and_then(|()| tempfile::tempdir_in(parent))
        .writing(parent)?;
    // A temporary folder itself is private, which the model should not be.
    let draft = beside.path().join("model");
    fs::create_dir(&draft).writing(&draft)?;
    fill(&draft)?;
    if !whole.exists() {
        return fs::rename(&draft, &whole).writing(folder);
    }
    let mut files = fs::read_dir(&draft).reading(&draft)?.flatten();
    files
        .try_for_each(|file| fs::rename(file.path(), whole.join(file.file_name())))
        .writing(folder)
}

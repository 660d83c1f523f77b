//! Writes a pipeline file for the user's own corpus.
//!
//! It first surveys the files, then fits a preset to their size, and then fills in a template.

mod corpus_set;
mod options;
mod preset;
mod survey;
mod template;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use pipe_messages::{Error, OnPath, Result};

use options::PIPELINES_FOLDER;
use survey::Survey;
use template::Template;

pub use corpus_set::{CorpusSet, SentencePair};
pub use options::{InitOptions, Split};
pub use preset::{FittedPreset, Preset};
pub use survey::SurveyProgress;

/// What [`init`] wrote.
pub struct NewPipeline {
    /// The pipeline file.
    pub path: PathBuf,
    /// The model and the schedule that were chosen.
    pub preset: FittedPreset,
    /// The splits for which the user gave no files, and which are held out of the training set.
    pub held_out_splits: Vec<Split>,
}

/// Reads the corpus, and writes `pipelines/NAME.toml` in the working directory.
///
/// It never overwrites a file, and it ends with an error soon after `stop` is set.
pub fn init(
    options: &InitOptions,
    progress: &dyn SurveyProgress,
    stop: &AtomicBool,
) -> Result<NewPipeline> {
    options.check()?;
    let path = Path::new(PIPELINES_FOLDER).join(format!("{}.toml", options.name));
    // Reading a corpus takes long, so this is checked before it as well as when the file is
    // created.
    if path.exists() {
        return Err(already_exists(&path));
    }
    let survey = Survey::take(options, progress, stop)?;
    let preset = FittedPreset::for_corpus(&survey)?;
    let template = Template {
        options,
        survey: &survey,
        fitted: &preset,
    };
    write_new_file(&path, &template.to_string())?;
    Ok(NewPipeline {
        path,
        preset,
        held_out_splits: survey.missing_splits(),
    })
}

fn write_new_file(path: &Path, text: &str) -> Result<()> {
    let folder = Path::new(PIPELINES_FOLDER);
    fs::create_dir_all(folder).writing(folder)?;
    let mut file = match File::create_new(path) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Err(already_exists(path)),
        other => other.writing(path)?,
    };
    let written = file.write_all(text.as_bytes());
    if written.is_err() {
        // Half a file would make the next attempt fail. If it cannot be removed, the first error
        // still says more.
        let _ = fs::remove_file(path);
    }
    written.writing(path)
}

fn already_exists(path: &Path) -> Error {
    Error::usage(format!("{} exists", path.display())).remedy("choose another name, or remove it")
}

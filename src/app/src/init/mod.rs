//! Writes a pipeline file for the user's own corpus.
//!
//! It first surveys the files, then fits a preset to their size, and then fills in a template.

mod corpus_set;
mod fine_tuning;
mod options;
mod parent;
mod preset;
mod size;
mod survey;
mod template;
mod time_limit;

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use pipe_messages::{Error, OnPath, Result, words};

use options::PIPELINES_FOLDER;
use parent::Parent;
use size::CorpusSize;
use survey::Survey;
use template::Template;

pub use corpus_set::{CorpusSet, SentencePair};
pub use fine_tuning::FineTuning;
pub use options::{InitOptions, Split};
pub use preset::{FittedPreset, Preset};
pub use survey::SurveyProgress;
pub use time_limit::TimeLimit;

/// With fewer pairs than this, a new model learns too little to be of use.
const FEWEST_PAIRS_TO_LEARN_FROM: u64 = 10_000;

/// How a new pipeline gets its model.
pub enum Training {
    FromScratch(FittedPreset),
    FineTuning(Box<FineTuning>),
}

impl Display for Training {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FromScratch(preset) => preset.fmt(formatter),
            Self::FineTuning(fine_tuning) => fine_tuning.fmt(formatter),
        }
    }
}

/// What [`init`] wrote.
pub struct NewPipeline {
    /// The pipeline file.
    pub path: PathBuf,
    /// The model and the schedule that were chosen.
    pub training: Training,
    /// How many pairs each of the `held_out_splits` has.
    pub held_out: u64,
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
    let find_parent = |name| Parent::find(name, options, progress, stop);
    let parent = options.from.as_deref().map(find_parent).transpose()?;
    let survey = Survey::take(options, progress, stop)?;
    let size = CorpusSize::of(&survey)?;
    if parent.is_none() && size.pairs < FEWEST_PAIRS_TO_LEARN_FROM {
        progress.warn(&format!(
            "a new model learns little from {}; to fine-tune a public one, add --from with a \
             model such as Helsinki-NLP/opus-mt-en-de or google-t5/t5-small",
            words::count(size.pairs, "pair")
        ));
    }
    let training = match (parent, &options.time_limit) {
        (Some(parent), _) => Training::FineTuning(Box::new(FineTuning::new(parent, size))),
        (None, Some(limit)) => Training::FromScratch(limit.fit(size)?),
        (None, None) => Training::FromScratch(FittedPreset::for_size(size)),
    };
    let template = Template {
        options,
        survey: &survey,
        training: &training,
        held_out: size.held_out(),
    };
    write_new_file(&path, &template.to_string())?;
    Ok(NewPipeline {
        path,
        training,
        held_out: size.held_out(),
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

//! Reads the user's files as the `corpus` stage will, and groups them into sets.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use pipe_formats::{Language, Part, Request, Source};
use pipe_messages::{Error, OnPath, Progress, Result};
use pipe_runner::{Hidden, find_files};

use super::corpus_set::CorpusSet;
use super::options::{InitOptions, Split};

/// A file with one of these words in its name is probably not meant for training.
const EVALUATION_WORDS: [&str; 5] = ["dev", "test", "valid", "val", "validation"];

/// Hears of each set as soon as it has been read, and of the readers' notes and warnings.
pub trait SurveyProgress: Progress {
    /// Is called once for each set. An error ends the survey.
    fn set_read(&self, split: Split, set: &CorpusSet) -> Result<()>;
}

/// The sets of each split. A split for which the user gave no files has none.
pub struct Survey {
    pub train: Vec<CorpusSet>,
    pub dev: Vec<CorpusSet>,
    pub test: Vec<CorpusSet>,
}

impl Survey {
    /// Reads every file that `options` names.
    pub fn take(
        options: &InitOptions,
        progress: &dyn SurveyProgress,
        stop: &AtomicBool,
    ) -> Result<Self> {
        // Archives are unpacked here, since the system's temporary folder is often too small for a
        // corpus.
        let scratch = tempfile::Builder::new()
            .prefix(".pipe-init-")
            .tempdir_in(".")
            .writing(Path::new("."))?;
        let languages = [
            Language::new(&options.source),
            Language::new(&options.target),
        ];
        let request_for = |split: Split| Request {
            languages: &languages,
            hints: &options.hints,
            for_scoring: split != Split::Train,
            scratch: scratch.path(),
            progress,
            stop,
        };
        let read = |split: Split| {
            read_sets(
                split,
                options.arguments(split),
                &request_for(split),
                progress,
            )
        };
        Ok(Self {
            train: read(Split::Train)?,
            dev: read(Split::Dev)?,
            test: read(Split::Test)?,
        })
    }

    /// Returns the sets of one split.
    pub fn sets(&self, split: Split) -> &[CorpusSet] {
        match split {
            Split::Train => &self.train,
            Split::Dev => &self.dev,
            Split::Test => &self.test,
        }
    }

    /// Returns the splits that have no set.
    pub fn missing_splits(&self) -> Vec<Split> {
        let mut splits = Split::ALL.to_vec();
        splits.retain(|split| self.sets(*split).is_empty());
        splits
    }
}

fn read_sets(
    split: Split,
    arguments: &[String],
    request: &Request,
    progress: &dyn SurveyProgress,
) -> Result<Vec<CorpusSet>> {
    if arguments.is_empty() {
        return Ok(Vec::new());
    }
    let parts = Part::find(&find_sources(arguments)?, request)?;
    if split == Split::Train {
        warn_about_evaluation_files(&parts, progress);
    }
    let mut sets = Vec::new();
    for group in group_into_sets(arguments, parts) {
        let set = CorpusSet::read(group.arguments, &group.parts, request)?;
        progress.set_read(split, &set)?;
        if Language::seem_swapped(request.languages, &set.samples) {
            let [source, target] = request.languages;
            progress.warn(&format!(
                "{} seems to have {target} first, and then {source}",
                set.description
            ));
        }
        sets.push(set);
    }
    Ok(sets)
}

/// Returns the files that the arguments name or match. A file's `origin` is the index of its
/// argument.
fn find_sources(arguments: &[String]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for (origin, argument) in arguments.iter().enumerate() {
        for file in find_files(Path::new(""), argument, Hidden::Skipped) {
            if file.path.exists() && !file.path.is_file() {
                return Err(Error::usage(format!(
                    "{} is an empty folder, or no regular file",
                    file.name
                )));
            }
            let is_named = file.name == *argument;
            sources.push(Source::new(&file.path, &file.name, is_named, origin)?);
        }
    }
    Ok(sources)
}

/// Warns of dev or test files that a folder, an archive or a pattern has brought into the training
/// data.
fn warn_about_evaluation_files(parts: &[Part], progress: &dyn Progress) {
    for part in parts {
        let file = &part.files[0];
        let file_name = file.name.rsplit('/').next().unwrap_or_default();
        let mut words = file_name.split(['.', '-', '_']);
        if !file.is_named && words.any(|word| EVALUATION_WORDS.contains(&word)) {
            progress.warn(&format!(
                "{} will be trained on; to score on it, give it to --dev or --test",
                file.name
            ));
        }
    }
}

/// The arguments that make one set, and the parts that they hold.
#[derive(Default)]
struct Group {
    arguments: Vec<String>,
    parts: Vec<Part>,
}

/// Puts arguments into one group if some part needs them together, as a source file needs its
/// target file.
///
/// Every other argument makes a set of its own, so that it can get its own weight or score.
fn group_into_sets(arguments: &[String], parts: Vec<Part>) -> Vec<Group> {
    // Each argument starts in a group of its own, and each part merges the groups of its files.
    let mut group_of_argument: Vec<usize> = (0..arguments.len()).collect();
    for part in &parts {
        for file in &part.files {
            let kept = group_of_argument[part.files[0].origin];
            let merged = group_of_argument[file.origin];
            for group in &mut group_of_argument {
                if *group == merged {
                    *group = kept;
                }
            }
        }
    }

    let mut groups = BTreeMap::<usize, Group>::new();
    for part in parts {
        let number = group_of_argument[part.files[0].origin];
        groups.entry(number).or_default().parts.push(part);
    }
    for (argument, number) in arguments.iter().zip(&group_of_argument) {
        if let Some(group) = groups.get_mut(number) {
            group.arguments.push(argument.clone());
        }
    }
    groups.into_values().collect()
}

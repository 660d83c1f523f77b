//! The settings of one set of a corpus: where its pairs come from, and how they are read.

use std::slice;

use pipe_formats::{Column, Hints, TextFormat};
use pipe_messages::SettingError;
use pipe_text::grammar::Split;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::setting::is_default;

/// One set of sentence pairs.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Set {
    /// The files, folders or patterns to read. Write `[SOURCE, TARGET]` for two aligned files. With
    /// `download` or `archive`, these are paths inside that archive.
    pub files: Option<Vec<String>>,
    /// The file to read from the `download` step, by the name that it has there, or a list of such
    /// names.
    pub download: Option<Names>,
    /// Another step's output to read, as `STEP` or `STEP:OUTPUT`, or a list of them. It can be
    /// translations, a table of another corpus, or a file that a program wrote.
    #[serde(skip_serializing)]
    pub step: Option<Names>,
    /// The path of a zip or tar archive to read. `files` can choose some of its members.
    pub archive: Option<String>,
    /// How many English-German pairs to generate from the demo's grammar, instead of reading files.
    pub synthetic: Option<usize>,
    /// For a dev or test set, how many pairs to take out of the training sets, instead of reading
    /// files.
    pub hold_out: Option<usize>,
    /// The most rows to use, counted after those that `skip` leaves out. The rest of the set is
    /// still read, so that errors in it are reported.
    pub limit: Option<usize>,
    /// How many rows at the start of the set to leave out.
    pub skip: Option<usize>,
    /// Whether to swap the source and the target of each pair, as back-translation needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reverse: bool,
    /// A text to put before each source sentence, followed by a space. It can mark a domain, or
    /// pairs that are back-translated.
    pub tag: Option<String>,
    /// For a training set, how many times an epoch trains on each pair. With 0.25, each epoch draws
    /// a fresh quarter of the pairs. It is 1 if unset.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub weight: f64,
    /// For a training set whose `step` is a `rescore` step, the share of its pairs to drop. Those
    /// with the lowest scores go.
    pub drop_worst: Option<f64>,
    /// Whether the files are plain text with a sentence on each line, or tables. If unset, it is
    /// guessed, and two files that could be either are read as plain text.
    format: Option<TextFormat>,
    /// The character encoding of files that are not UTF-8 or UTF-16, such as `windows-1250`. If
    /// unset, it is guessed.
    encoding: Option<String>,
    /// The character between the cells of a CSV or TSV file. If unset, it is guessed.
    delimiter: Option<char>,
    /// Whether the first row of a table names its columns. If unset, it is guessed.
    header: Option<bool>,
    /// The columns of a table that hold the source, the target and any further references, each by
    /// its name or by its number from 1. If unset, they are guessed.
    pub columns: Option<Vec<Column>>,
    /// The name of the sheet to read from a spreadsheet. If unset, every sheet with a header is
    /// read.
    sheet: Option<String>,
    /// A hint to show if the set's files do not exist, such as where to get them. Changing it
    /// reruns nothing.
    #[serde(skip_serializing)]
    pub if_missing: Option<String>,
    /// About how many pairs the set has. It only improves the estimates of `pipe plan` for a set in
    /// an archive or a download, so changing it reruns nothing.
    #[serde(skip_serializing)]
    pub expected_pairs: Option<u64>,
}

fn one() -> f64 {
    1.0
}

fn is_one(weight: &f64) -> bool {
    *weight == 1.0
}

/// One name, or a list of names.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name, or a list of them")]
pub enum Names {
    One(String),
    Several(Vec<String>),
}

fn as_list(names: Option<&Names>) -> &[String] {
    match names {
        Some(Names::One(name)) => slice::from_ref(name),
        Some(Names::Several(names)) => names,
        None => &[],
    }
}

impl Set {
    /// Returns the names in `download`.
    pub fn downloads(&self) -> &[String] {
        as_list(self.download.as_ref())
    }

    /// Returns the references in `step`.
    pub fn steps(&self) -> &[String] {
        as_list(self.step.as_ref())
    }

    /// Returns `files` if they are members of archives, and not paths on the disk.
    pub fn members(&self) -> Option<&[String]> {
        if self.download.is_some() || self.archive.is_some() {
            self.files.as_deref()
        } else {
            None
        }
    }

    /// Returns the settings that overrule a reader's guesses.
    pub fn hints(&self) -> Hints {
        Hints {
            format: self.format,
            encoding: self.encoding.clone(),
            delimiter: self.delimiter,
            header: self.header,
            columns: self.columns.clone(),
            sheet: self.sheet.clone(),
        }
    }

    /// Checks each setting of a set of `split`. An error's path starts at the setting's own name.
    pub fn check_values(&self, split: Split) -> Result<(), SettingError> {
        self.check_lists()?;
        if let Some(tag) = &self.tag {
            let is_one_line = !tag.trim().is_empty() && !tag.contains('\n');
            SettingError::unless(is_one_line, "tag", "must be some text on one line")?;
        }
        SettingError::unless(self.limit != Some(0), "limit", "must be at least 1")?;
        SettingError::unless(self.synthetic != Some(0), "synthetic", "must be at least 1")?;
        if let Some(pairs) = self.hold_out {
            self.check_hold_out(pairs, split)?;
        }
        let is_in_range = (0.001..=1000.0).contains(&self.weight);
        SettingError::unless(is_in_range, "weight", "must be from 0.001 to 1000")?;
        let has_effect = self.weight == 1.0 || split == Split::Train;
        SettingError::unless(has_effect, "weight", "is for training sets")?;
        if let Some(share) = self.drop_worst {
            let is_share = (0.0..1.0).contains(&share);
            SettingError::unless(is_share, "drop_worst", "must be at least 0 and below 1")?;
            let has_scores = split == Split::Train && self.steps().len() == 1;
            let problem = "is for a training set whose `step` is one `rescore` step";
            SettingError::unless(has_scores, "drop_worst", problem)?;
        }
        self.hints().check()
    }

    fn check_lists(&self) -> Result<(), SettingError> {
        if self.files.as_ref().is_some_and(Vec::is_empty) {
            return Err(SettingError::new("files", "names no file"));
        }
        if self.download.is_some() && self.downloads().is_empty() {
            return Err(SettingError::new("download", "names no file"));
        }
        if self.step.is_some() && self.steps().is_empty() {
            return Err(SettingError::new("step", "names no step"));
        }
        Ok(())
    }

    fn check_hold_out(&self, pairs: usize, split: Split) -> Result<(), SettingError> {
        if self.skip.is_some() || self.reverse || self.tag.is_some() {
            let problem = "takes no `skip`, `reverse` or `tag`";
            return Err(SettingError::new("hold_out", problem));
        }
        if self.limit.is_some() {
            return Err(SettingError::new("limit", "has no use beside `hold_out`"));
        }
        let is_in_range = (1..=1_000_000).contains(&pairs);
        SettingError::unless(is_in_range, "hold_out", "must be from 1 to 1,000,000")?;
        SettingError::unless(
            split != Split::Train,
            "hold_out",
            "is for dev and test sets",
        )
    }

    /// Returns what is wrong, unless the settings name exactly one origin for the pairs.
    pub fn origin_problem(&self) -> Option<&'static str> {
        let origins = [
            self.download.is_some(),
            self.step.is_some(),
            self.archive.is_some(),
            self.synthetic.is_some(),
            self.hold_out.is_some(),
        ];
        let origin_count = origins.iter().filter(|is_set| **is_set).count();
        if origin_count > 1 {
            return Some(
                "has more than one of `download`, `step`, `archive`, `synthetic` and `hold_out`",
            );
        }
        let Some(files) = &self.files else {
            return (origin_count == 0).then_some("`files` is missing");
        };
        let archive_count = self.downloads().len();
        if self.synthetic.is_some() || self.hold_out.is_some() {
            Some("has `files` beside `synthetic` or `hold_out`")
        } else if self.step.is_some() {
            Some("has `files` beside `step`")
        } else if archive_count > 1 && files.len() != archive_count {
            Some("needs one of `files` for each archive")
        } else {
            None
        }
    }
}

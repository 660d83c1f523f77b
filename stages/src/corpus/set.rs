//! One set's settings.

use pipe_contract::{Input, LocalFile};
use pipe_formats::{Column, Hints, TextFormat};
use pipe_messages::SettingError;
use pipe_text::grammar::Split;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Set {
    /// Files, folders or patterns: your own, or members of `download` or `archive`.
    pub files: Option<Vec<String>>,
    /// The name of a file in the `download` step, or a list of them.
    pub download: Option<Names>,
    /// STEP or STEP:OUTPUT, or a list of them: translations, a corpus's table, or a program's files.
    #[serde(skip_serializing)]
    pub step: Option<Names>,
    /// An archive of your own.
    pub archive: Option<String>,
    /// This many pairs from the demo's grammar.
    pub synthetic: Option<usize>,
    /// This many pairs taken out of the training sets.
    pub hold_out: Option<usize>,
    /// Only this many rows are used. The rest is still read, so that its faults show.
    pub limit: Option<usize>,
    /// This many first rows are left out.
    pub skip: Option<usize>,
    /// Swaps source and target.
    #[serde(default, skip_serializing_if = "crate::setting::is_default")]
    pub reverse: bool,
    /// Is put before each source, with a space.
    pub tag: Option<String>,
    /// How often an epoch has each pair. 1 if unset.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub weight: f64,
    /// Of files that could be either sides or tables.
    format: Option<TextFormat>,
    /// Of files that are not plainly Unicode, such as `windows-1250`.
    encoding: Option<String>,
    /// Between a table's cells.
    delimiter: Option<char>,
    /// Whether a table's first row names its columns.
    header: Option<bool>,
    /// The source, the target and further references, by name or by number from 1.
    pub columns: Option<Vec<Column>>,
    /// Of a spreadsheet.
    sheet: Option<String>,
    /// Tells a user who lacks the files where to get them.
    #[serde(skip_serializing)]
    if_missing: Option<String>,
    /// About how many pairs the set has. It only serves the estimate of a set that lies in an archive or a download.
    #[serde(skip_serializing)]
    pub expected_pairs: Option<u64>,
}

fn one() -> f64 {
    1.0
}

fn is_one(weight: &f64) -> bool {
    *weight == 1.0
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name, or a list of them")]
pub enum Names {
    One(String),
    Several(Vec<String>),
}

fn listed(names: &Option<Names>) -> &[String] {
    match names {
        Some(Names::One(name)) => std::slice::from_ref(name),
        Some(Names::Several(names)) => names,
        None => &[],
    }
}

impl Set {
    pub fn downloads(&self) -> &[String] {
        listed(&self.download)
    }

    pub fn hints(&self) -> Hints {
        let Self {
            format,
            encoding,
            delimiter,
            header,
            columns,
            sheet,
            ..
        } = self;
        let (encoding, columns, sheet) = (encoding.clone(), columns.clone(), sheet.clone());
        Hints {
            format: *format,
            encoding,
            delimiter: *delimiter,
            header: *header,
            columns,
            sheet,
        }
    }
}

/// A set, and where it stands in the corpus.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub split: Split,
    pub name: &'a str,
    pub set: &'a Set,
}

impl Placed<'_> {
    /// Its dotted path.
    pub fn setting(&self) -> String {
        format!("{}.{}", super::table_of(self.split), self.name)
    }

    /// Whether its `files` are members of archives.
    pub fn reads_members(&self) -> bool {
        self.set.files.is_some() && (self.set.download.is_some() || self.set.archive.is_some())
    }

    /// What it reads of other steps, downloads aside.
    pub fn inputs(&self) -> Vec<Input> {
        let setting = format!("{}.step", self.setting());
        let input = |(number, step): (_, &String)| {
            Input::named_by(&setting, step, &format!("{setting}_{number}"), Input::ANY)
        };
        (1..).zip(listed(&self.set.step)).map(input).collect()
    }

    pub fn check(&self) -> Result<(), SettingError> {
        let (Self { split, set, .. }, setting) = (*self, self.setting());
        let require = |holds: bool, key: &str, problem: &str| {
            SettingError::unless(holds, &format!("{setting}.{key}"), problem)
        };
        require(
            set.files.as_ref().is_none_or(|files| !files.is_empty()),
            "files",
            "names no file",
        )?;
        require(
            set.download.is_none() || !set.downloads().is_empty(),
            "download",
            "names no file",
        )?;
        require(
            set.step.is_none() || !listed(&set.step).is_empty(),
            "step",
            "names no step",
        )?;
        require(
            set.tag
                .as_ref()
                .is_none_or(|tag| !tag.trim().is_empty() && !tag.contains('\n')),
            "tag",
            "must be some text on one line",
        )?;
        let is_shaped = set.skip.is_some() || set.reverse || set.tag.is_some();
        require(
            !is_shaped || set.hold_out.is_none(),
            "hold_out",
            "takes no `skip`, `reverse` or `tag`",
        )?;
        require(set.limit != Some(0), "limit", "must be at least 1")?;
        require(
            set.limit.is_none() || set.hold_out.is_none(),
            "limit",
            "has no use beside `hold_out`",
        )?;
        require(set.synthetic != Some(0), "synthetic", "must be at least 1")?;
        require(
            set.hold_out
                .is_none_or(|count| (1..=1_000_000).contains(&count)),
            "hold_out",
            "must be from 1 to 1,000,000",
        )?;
        require(
            set.hold_out.is_none() || split != Split::Train,
            "hold_out",
            "is for dev and test sets",
        )?;
        require(
            (0.001..=1000.0).contains(&set.weight),
            "weight",
            "must be from 0.001 to 1000",
        )?;
        require(
            set.weight == 1.0 || split == Split::Train,
            "weight",
            "is for training sets",
        )?;
        set.hints()
            .check()
            .or_else(|error| require(false, &error.path[0], &error.problem))?;
        let is_made = [set.synthetic, set.hold_out].map(|count| count.is_some());
        let origins = [
            set.download.is_some(),
            set.step.is_some(),
            set.archive.is_some(),
            is_made[0],
            is_made[1],
        ];
        let problem = match (
            origins.iter().filter(|given| **given).count(),
            &set.files,
            set.downloads().len(),
        ) {
            (0, None, _) => "`files` is missing",
            (2.., ..) => {
                "has more than one of `download`, `step`, `archive`, `synthetic` and `hold_out`"
            }
            (_, Some(_), _) if is_made.contains(&true) => {
                "has `files` beside `synthetic` or `hold_out`"
            }
            (_, Some(_), _) if set.step.is_some() => "has `files` beside `step`",
            (_, Some(files), archives @ 2..) if files.len() != archives => {
                "needs one of `files` for each archive"
            }
            _ => return Ok(()),
        };
        let forms = "write { files = [FILE] } or { files = [SOURCE, TARGET] }, with `download` or `archive` if they \
                     lie in one, or { download = [SOURCE, TARGET] }";
        Err(SettingError::new(&setting, problem).remedy(forms))
    }

    pub fn local_files(&self) -> Vec<LocalFile> {
        let (key, names) = match (&self.set.archive, &self.set.download) {
            (Some(archive), _) => ("archive", std::slice::from_ref(archive)),
            (_, Some(_)) => return Vec::new(),
            _ => ("files", self.set.files.as_deref().unwrap_or_default()),
        };
        let setting = format!("{}.{key}", self.setting());
        let file = |written: &String| LocalFile {
            setting: setting.clone(),
            written: written.clone(),
            if_missing: self.set.if_missing.clone(),
        };
        names.iter().map(file).collect()
    }
}

//! One set's settings, and where its rows come from.

use pipe_contract::{Error, Job, LocalFile, Progress, Result, SettingError};
use pipe_formats::{Column, Hints, Language, Part, Request, Row, Source, TREE, TextFormat};
use pipe_text::grammar::{self, Split};
use serde::{Deserialize, Serialize};

use super::trees;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Set {
    /// Files, folders or patterns: the user's own, or in `download` or `archive`.
    files: Option<Vec<String>>,
    download: Option<Downloads>,
    /// An archive of the user's own.
    archive: Option<String>,
    /// This many pairs from the demo's grammar.
    pub synthetic: Option<usize>,
    /// This many pairs taken out of the training sets.
    pub hold_out: Option<usize>,
    /// Only this many first rows are used. The rest is still read, so that its faults show.
    pub limit: Option<usize>,
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub weight: f64,
    format: Option<TextFormat>,
    encoding: Option<String>,
    delimiter: Option<char>,
    header: Option<bool>,
    columns: Option<Vec<Column>>,
    sheet: Option<String>,
    /// Tells a user who lacks the files where to get them.
    #[serde(skip_serializing)]
    if_missing: Option<String>,
}

fn one() -> f64 {
    1.0
}

fn is_one(weight: &f64) -> bool {
    *weight == 1.0
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected the name of a file in `download`, or a list of them")]
enum Downloads {
    One(String),
    Several(Vec<String>),
}

impl Set {
    pub fn downloads(&self) -> &[String] {
        match &self.download {
            Some(Downloads::One(name)) => std::slice::from_ref(name),
            Some(Downloads::Several(names)) => names,
            None => &[],
        }
    }

    fn hints(&self) -> Hints {
        let Self { format, encoding, delimiter, header, columns, sheet, .. } = self;
        let (encoding, columns, sheet) = (encoding.clone(), columns.clone(), sheet.clone());
        Hints { format: *format, encoding, delimiter: *delimiter, header: *header, columns, sheet }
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

    pub fn check(&self) -> Result<(), SettingError> {
        let (Self { split, set, .. }, setting) = (*self, self.setting());
        let require =
            |holds: bool, key: &str, problem: &str| SettingError::unless(holds, &format!("{setting}.{key}"), problem);
        require(set.files.as_ref().is_none_or(|files| !files.is_empty()), "files", "names no file")?;
        require(set.download.is_none() || !set.downloads().is_empty(), "download", "names no file")?;
        require(set.limit != Some(0), "limit", "must be at least 1")?;
        require(set.limit.is_none() || set.hold_out.is_none(), "limit", "has no use beside `hold_out`")?;
        require(set.synthetic != Some(0), "synthetic", "must be at least 1")?;
        require(
            set.hold_out.is_none_or(|count| (1..=1_000_000).contains(&count)),
            "hold_out",
            "must be from 1 to 1,000,000",
        )?;
        require(set.hold_out.is_none() || split != Split::Train, "hold_out", "is for dev and test sets")?;
        require((0.001..=1000.0).contains(&set.weight), "weight", "must be from 0.001 to 1000")?;
        require(set.weight == 1.0 || split == Split::Train, "weight", "is for training sets")?;
        set.hints().check().or_else(|error| require(false, &error.path[0], &error.problem))?;
        let is_made = [set.synthetic, set.hold_out].map(|count| count.is_some());
        let origins = [set.download.is_some(), set.archive.is_some(), is_made[0], is_made[1]];
        let problem = match (origins.iter().filter(|given| **given).count(), &set.files, set.downloads().len()) {
            (0, None, _) => "`files` is missing",
            (2.., ..) => "has more than one of `download`, `archive`, `synthetic` and `hold_out`",
            (_, Some(_), _) if is_made.contains(&true) => "has `files` beside `synthetic` or `hold_out`",
            (_, Some(files), archives @ 2..) if files.len() != archives => "needs one of `files` for each archive",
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

    /// `progress` hears what was guessed or left out.
    pub fn read(
        &self,
        job: &Job,
        languages: &[Language; 2],
        progress: &dyn Progress,
        take: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let mut wanted = 0..self.set.limit.unwrap_or(usize::MAX);
        let has_trees = languages[1].to_string() == TREE;
        let mut take = |row| {
            let row = if has_trees { trees::parse(row, self.split)? } else { row };
            wanted.next().map_or(Ok(()), |_| take(row))
        };
        if let Some(count) = self.set.synthetic {
            let (file, sentences) = ("synthetic".into(), grammar::sentences(self.split).take(count));
            return (1..)
                .zip(sentences)
                .try_for_each(|(line, [source, target])| take(Row::new(&file, line, Some(source), [target])));
        }
        let (scratch, hints, for_scoring) = (&job.shelf.draft()?, &self.set.hints(), self.split != Split::Train);
        let request = Request { languages, hints, for_scoring, scratch, progress, stop: job.stop };
        let mut read = || {
            let (parts, mut is_empty) = (Part::find(&self.sources(job, &request)?, &request)?, true);
            let name = parts[0].to_string();
            // Each part's unpacked files go as soon as it is read.
            for part in parts {
                part.read(&request, &mut |row| {
                    is_empty = false;
                    take(row)
                })?;
            }
            if is_empty {
                Err(Error::usage(format!("there are no rows in {name}")).remedy("check the files"))
            } else {
                Ok(())
            }
        };
        read().map_err(|error| error.within(self.setting()))
    }

    fn sources(&self, job: &Job, request: &Request) -> Result<Vec<Source>> {
        let mut files = Vec::new();
        for (origin, name) in self.set.downloads().iter().enumerate() {
            files.push(Source::new(job.input(name), name, true, origin)?);
        }
        for (origin, LocalFile { setting, written, .. }) in self.local_files().iter().enumerate() {
            for (name, path) in job.local_files(setting, written) {
                files.push(Source::new(path, name, name == written, origin)?);
            }
        }
        let in_archives = self.set.download.is_some() || self.set.archive.is_some();
        let Some(wanted) = self.set.files.as_ref().filter(|_| in_archives) else { return Ok(files) };
        let own = |place: usize| if self.set.downloads().len() > 1 { &wanted[place..=place] } else { wanted };
        let members = files.iter().enumerate().map(|(place, archive)| archive.members(own(place), request));
        Ok(members.collect::<Result<Vec<_>>>()?.concat())
    }
}

//! Where one set's two sides come from, and reading them in step.

use std::path::Path;

use pipe_contract::{Error, Job, LocalFile, Result, SettingError, words};
use pipe_text::grammar::{self, Split};
use pipe_text::{Line, Segments};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Set {
    /// Source, then target: the user's own files, or members of `download` or `archive`.
    files: Option<Vec<String>>,
    download: Option<Downloads>,
    /// A tar archive of the user's own.
    archive: Option<String>,
    /// This many pairs from the demo's grammar.
    synthetic: Option<usize>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected the name of an archive in `download`, or a list of two of its files")]
enum Downloads {
    Archive(String),
    Sides([String; 2]),
}

pub struct Row<'a> {
    pub source: &'a str,
    pub target: &'a str,
    /// The source's file and line.
    pub file: &'a str,
    pub line: u64,
    pub intact: bool,
}

/// One side's file.
struct Side<'a> {
    path: &'a Path,
    member: Option<&'a str>,
    name: &'a str,
}

impl Set {
    pub fn check(&self, setting: &str) -> Result<(), SettingError> {
        let two_files = "must name two files: the source's, then the target's";
        SettingError::unless(
            self.files.as_ref().is_none_or(|files| files.len() == 2),
            &format!("{setting}.files"),
            two_files,
        )?;
        let problem = match (&self.files, &self.download, &self.archive, self.synthetic) {
            (Some(_), _, None, None) | (Some(_), None, Some(_), None) => return Ok(()),
            (None, Some(Downloads::Sides(_)), None, None) | (None, None, None, Some(1..)) => return Ok(()),
            (None, None, None, Some(0)) => "`synthetic` must be at least 1",
            (None, _, _, None) => "`files` is missing",
            _ => "has more than one of `download`, `archive` and `synthetic`, or `files` beside `synthetic`",
        };
        let forms = "write { files = [SOURCE, TARGET] }, with `download` or `archive` if they lie in one, \
                     or { download = [SOURCE, TARGET] }";
        Err(SettingError::new(setting, problem).remedy(forms))
    }

    pub fn downloads(&self) -> &[String] {
        match &self.download {
            Some(Downloads::Archive(name)) => std::slice::from_ref(name),
            Some(Downloads::Sides(names)) => names,
            None => &[],
        }
    }

    pub fn local_files(&self, setting: &str) -> Vec<LocalFile> {
        let file =
            |key: &str, written: &String| LocalFile { setting: format!("{setting}.{key}"), written: written.clone() };
        match &self.archive {
            Some(archive) => vec![file("archive", archive)],
            None => self
                .files
                .iter()
                .flatten()
                .filter(|_| self.download.is_none())
                .map(|name| file("files", name))
                .collect(),
        }
    }

    fn side<'a>(&'a self, job: &'a Job, setting: &str, side: usize) -> Side<'a> {
        let named = self.files.as_ref().map(|files| files[side].as_str());
        let download = self.downloads().get(side).or(self.downloads().first());
        let name = named.or(download.map(String::as_str)).expect("the set was checked");
        match (download, &self.archive) {
            (Some(download), _) => Side { path: job.input(download), member: named, name },
            (_, Some(archive)) => {
                Side { path: job.local_file(&format!("{setting}.archive"), archive), member: named, name }
            }
            _ => Side { path: job.local_file(&format!("{setting}.files"), name), member: None, name },
        }
    }

    pub fn read(&self, job: &Job, setting: &str, split: Split, take: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        if let Some(count) = self.synthetic {
            return (1..).zip(grammar::sentences(split).take(count)).try_for_each(|(line, [source, target])| {
                take(Row { source: &source, target: &target, file: "synthetic", line, intact: true })
            });
        }
        let sides = [0, 1].map(|side| self.side(job, setting, side));
        // Finding a member means unpacking all that lies before it.
        let open = |side: &Side| Segments::open(side.path, side.member, side.name);
        let (sources, targets) = rayon::join(|| open(&sides[0]), || open(&sides[1]));
        let (mut sources, mut targets, mut pairs) = (sources?, targets?, 0);
        loop {
            match (sources.next().transpose()?, targets.next().transpose()?) {
                (None, None) if pairs == 0 => {
                    return Err(Error::usage(format!("{} and {} are empty", sides[0].name, sides[1].name)));
                }
                (None, None) => return Ok(()),
                (Some(source), Some(target)) => {
                    let (line, intact) = (source.number, source.intact && target.intact);
                    let [source, target] = match split {
                        Split::Train => [source.text, target.text],
                        _ => [source.into_intact(sides[0].name)?, target.into_intact(sides[1].name)?],
                    };
                    take(Row { source: &source, target: &target, file: sides[0].name, line, intact })?;
                    pairs += 1;
                }
                (source, target) => {
                    let (source, target) = (Rest::of(source, sources)?, Rest::of(target, targets)?);
                    // Editors leave blank lines at the end of a file, and they shift no pair.
                    if source.blank && target.blank && pairs > 0 {
                        return Ok(());
                    }
                    let [source, target] = [(&sides[0], source), (&sides[1], target)]
                        .map(|(side, rest)| format!("{} has {}", side.name, words::count(pairs + rest.lines, "line")));
                    return Err(Error::usage(format!("the sides differ in length: {source}, and {target}"))
                        .remedy("line N of one file must translate line N of the other"));
                }
            }
        }
    }
}

/// What a side has left when the other has ended.
struct Rest {
    lines: u64,
    blank: bool,
}

impl Rest {
    fn of(first: Option<Line>, mut others: Segments) -> Result<Self> {
        let add =
            |rest: Self, line: Line| Self { lines: rest.lines + 1, blank: rest.blank && line.text.trim().is_empty() };
        let start = first.into_iter().fold(Self { lines: 0, blank: true }, add);
        others.try_fold(start, |rest, line| Ok(add(rest, line?)))
    }
}

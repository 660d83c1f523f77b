//! Reads the user's files as `corpus` will, and says what is in them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use pipe_formats::{Hints, Language, Part, Request, Row, Source};
use pipe_messages::{Error, OnPath, Progress, Result, words};

use crate::screen;

/// Enough text to tell its language by.
const SAMPLE_BYTES: usize = 4000;

pub struct Survey {
    pub train: Vec<Set>,
    pub dev: Vec<Set>,
    pub test: Vec<Set>,
}

#[derive(Default)]
pub struct Set {
    /// As the user wrote them.
    pub files: Vec<String>,
    /// Its first part, and how many more it has.
    pub description: String,
    pub pairs: u64,
    /// Of both sides.
    pub bytes: u64,
    unusable: BTreeMap<&'static str, u64>,
    samples: [String; 2],
    first: Option<Row>,
}

impl Survey {
    pub fn take(
        [train, dev, test]: [&[String]; 3],
        languages: &[Language; 2],
        hints: &Hints,
        stop: &AtomicBool,
    ) -> Result<Self> {
        let scratch = tempfile::Builder::new()
            .prefix(".pipe-init-")
            .tempdir_in(".")
            .writing(Path::new("."))?;
        let request = Request {
            languages,
            hints,
            for_scoring: true,
            scratch: scratch.path(),
            progress: &Notes,
            stop,
        };
        Ok(Self {
            train: sets(
                "train",
                train,
                &Request {
                    for_scoring: false,
                    ..request
                },
            )?,
            dev: sets("dev", dev, &request)?,
            test: sets("test", test, &request)?,
        })
    }
}

/// Arguments make one set if some part needs them together. Otherwise each is its own, and can get a weight or a score.
fn sets(split: &str, arguments: &[String], request: &Request) -> Result<Vec<Set>> {
    if arguments.is_empty() {
        return Ok(Vec::new());
    }
    let mut sources = Vec::new();
    for (origin, written) in arguments.iter().enumerate() {
        for file in pipe_runner::find_files(Path::new(""), written) {
            if file.path.exists() && !file.path.is_file() {
                return Err(Error::usage(format!(
                    "{} is an empty folder, or no regular file",
                    file.name
                )));
            }
            sources.push(Source::new(
                &file.path,
                &file.name,
                file.name == *written,
                origin,
            )?);
        }
    }
    let parts = Part::find(&sources, request)?;
    let is_for_scoring = |word: &str| ["dev", "test", "valid", "val", "validation"].contains(&word);
    for file in parts
        .iter()
        .map(|part| &part.files[0])
        .filter(|file| !request.for_scoring && !file.is_named)
    {
        if file
            .name
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .split(['.', '-', '_'])
            .any(is_for_scoring)
        {
            screen::warning(format_args!(
                "{} will be trained on; to score on it, give it to --dev or --test",
                file.name
            ));
        }
    }
    let mut leaders: Vec<usize> = (0..arguments.len()).collect();
    for (part, file) in parts
        .iter()
        .flat_map(|part| part.files.iter().map(move |file| (part, file)))
    {
        let (kept, merged) = (leaders[part.files[0].origin], leaders[file.origin]);
        leaders
            .iter_mut()
            .filter(|leader| **leader == merged)
            .for_each(|leader| *leader = kept);
    }
    let mut grouped = BTreeMap::<usize, Vec<Part>>::new();
    parts.into_iter().for_each(|part| {
        grouped
            .entry(leaders[part.files[0].origin])
            .or_default()
            .push(part)
    });
    let read = |(leader, parts): (usize, Vec<Part>)| {
        let files = arguments
            .iter()
            .zip(&leaders)
            .filter(|(_, own)| **own == leader)
            .map(|(file, _)| file.clone());
        let set = Set::read(files.collect(), &parts, request)?;
        set.report(split, request).map(|()| set)
    };
    grouped.into_iter().map(read).collect()
}

impl Set {
    fn read(files: Vec<String>, parts: &[Part], request: &Request) -> Result<Self> {
        let more = if parts.len() > 1 {
            format!(" and {} more", parts.len() - 1)
        } else {
            String::new()
        };
        let mut set = Self {
            files,
            description: format!("{}{more}", parts[0]),
            ..Self::default()
        };
        for part in parts {
            part.read(request, &mut |row| {
                set.add(row);
                if request.stop.load(Ordering::Relaxed) {
                    Err(Error::interrupted("interrupted"))
                } else {
                    Ok(())
                }
            })?;
        }
        Ok(set)
    }

    fn add(&mut self, row: Row) {
        let is_empty = row.source.trim().is_empty() || row.target.trim().is_empty();
        if let Some(reason) = row
            .fault
            .map(|fault| fault.name())
            .or(is_empty.then_some("empty"))
        {
            *self.unusable.entry(reason).or_default() += 1;
            return;
        }
        self.pairs += 1;
        self.bytes += (row.source.len() + row.target.len()) as u64;
        for (sample, text) in self.samples.iter_mut().zip([&row.source, &row.target]) {
            if sample.len() < SAMPLE_BYTES {
                sample.extend(text.chars().take(SAMPLE_BYTES).chain([' ']));
            }
        }
        self.first.get_or_insert(row);
    }

    fn report(&self, split: &str, request: &Request) -> Result<()> {
        let others: String = self
            .unusable
            .iter()
            .map(|(reason, n)| format!(", {} {reason}", words::number(n)))
            .collect();
        let found = format!(
            "{}: {}{others}",
            self.description,
            words::count(self.pairs, "pair")
        );
        let Some(first) = &self.first else {
            return Err(Error::usage(found).remedy("check the files and the languages"));
        };
        screen::data(format_args!("{split}: {}", words::printable(&found)))?;
        for (language, text) in request.languages.iter().zip([&first.source, &first.target]) {
            screen::data(format_args!(
                "  {language}: {}",
                console::truncate_str(&words::printable(text), 100, "…")
            ))?;
        }
        if Language::seem_swapped(request.languages, &self.samples) {
            let [source, target] = request.languages;
            screen::warning(format_args!(
                "{} seems to have {target} first, and then {source}",
                self.description
            ));
        }
        Ok(())
    }
}

struct Notes;

impl Progress for Notes {
    fn begin(&self, _: u64, _: Option<u64>, _: &str) {}
    fn advance(&self, _: u64, _: &str) {}

    fn note(&self, message: &str) {
        screen::message(words::printable(message));
    }

    fn warn(&self, message: &str) {
        screen::warning(message);
    }
}

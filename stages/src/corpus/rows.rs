//! Where a set's rows come from.

use pipe_contract::{Job, LocalFile};
use pipe_formats::{Column, Hints, Language, Part, Request, Row, Source, TREE};
use pipe_messages::{Error, Progress, Result, words};
use pipe_text::grammar::{self, Split};

use super::set::{Placed, Set};
use super::trees;

impl Set {
    /// A table of translations is read by its hypotheses, not its references.
    fn hints_for(&self, sources: &[Source]) -> Hints {
        let is_decoded = self.step.is_some()
            && sources
                .iter()
                .all(|source| &*source.name == crate::decode::TABLE);
        let columns = ["source", "hypothesis"].map(|name| Column::Name(name.to_owned()));
        Hints {
            columns: self.columns.clone().or(is_decoded.then(|| columns.into())),
            ..self.hints()
        }
    }

    /// After the row has been read.
    fn shape(&self, mut row: Row) -> Row {
        if self.reverse {
            std::mem::swap(&mut row.source, &mut row.target);
            row.more_references.clear();
        }
        if let Some(tag) = self.tag.as_ref().filter(|_| !row.source.trim().is_empty()) {
            row.source = format!("{tag} {}", row.source);
        }
        row
    }
}

impl Placed<'_> {
    /// `progress` hears what was guessed or left out.
    pub fn read(
        &self,
        job: &Job,
        languages: &[Language; 2],
        progress: &dyn Progress,
        take: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let (first, mut places) = (self.set.skip.unwrap_or(0), 0..);
        let wanted = first..first.saturating_add(self.set.limit.unwrap_or(usize::MAX));
        let has_trees = languages[1].to_string() == TREE;
        let mut take = |row| {
            let row = if has_trees {
                trees::parse(row, self.split)?
            } else {
                row
            };
            places
                .next()
                .filter(|place| wanted.contains(place))
                .map_or(Ok(()), |_| take(self.set.shape(row)))
        };
        if let Some(count) = self.set.synthetic {
            let (file, sentences) = (
                "synthetic".into(),
                grammar::sentences(self.split).take(count),
            );
            return (1..)
                .zip(sentences)
                .try_for_each(|(line, [source, target])| {
                    take(Row::new(&file, line, Some(source), [target]))
                });
        }
        let (scratch, hints, for_scoring) = (
            &job.saved_state.draft()?,
            &self.set.hints(),
            self.split != Split::Train,
        );
        let languages = &if self.set.reverse { [1, 0] } else { [0, 1] }
            .map(|side| Language::new(&languages[side].to_string()));
        let request = Request {
            languages,
            hints,
            for_scoring,
            scratch,
            progress,
            stop: job.stop,
        };
        let mut read = || {
            let sources = self.sources(job, &request)?;
            let request = Request {
                hints: &self.set.hints_for(&sources),
                ..request
            };
            let (parts, mut rows) = (Part::find(&sources, &request)?, 0);
            drop(sources);
            let name = parts[0].to_string();
            // Each part's unpacked files go as soon as it is read.
            for part in parts {
                part.read(&request, &mut |row| {
                    rows += 1;
                    take(row)
                })?;
            }
            if rows == 0 {
                Err(Error::usage(format!("there are no rows in {name}")).remedy("check the files"))
            } else if rows <= first {
                Err(Error::usage(format!(
                    "`skip` leaves none of its {}",
                    words::count(rows, "row")
                )))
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
        for (origin, input) in self.inputs().iter().enumerate() {
            let path = job.input(&input.name);
            if path.is_dir() {
                return Err(Error::usage("that step's output is a folder")
                    .remedy("name a file or table as STEP:OUTPUT"));
            }
            files.push(Source::new(
                path,
                &path.file_name().unwrap_or_default().to_string_lossy(),
                true,
                origin,
            )?);
        }
        for (
            origin,
            LocalFile {
                setting, written, ..
            },
        ) in self.local_files().iter().enumerate()
        {
            for (name, path) in job.local_files(setting, written) {
                files.push(Source::new(path, name, name == written, origin)?);
            }
        }
        let Some(wanted) = self.set.files.as_ref().filter(|_| self.reads_members()) else {
            return Ok(files);
        };
        let own = |place: usize| {
            if self.set.downloads().len() > 1 {
                &wanted[place..=place]
            } else {
                wanted
            }
        };
        let members = files
            .iter()
            .enumerate()
            .map(|(place, archive)| archive.members(own(place), request));
        Ok(members.collect::<Result<Vec<_>>>()?.concat())
    }
}

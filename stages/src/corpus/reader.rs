//! Reads the rows of one set, and applies its `skip`, `limit`, `reverse` and `tag`.

use std::mem;
use std::panic::resume_unwind;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use pipe_contract::Job;
use pipe_formats::{Column, Hints, Language, Part, Request, Row, Source, TREE};
use pipe_messages::{Error, Progress, Result, words};
use pipe_text::grammar::{self, Split};

use super::named_set::NamedSet;
use super::{sources, trees};
use crate::decode;

// A chunk ends when it has this many rows, or this many bytes of text.
const CHUNK_ROWS: usize = 8192;
const CHUNK_BYTES: usize = 16 << 20;

/// A function that is called with each row in turn.
type RowConsumer<'a> = &'a mut dyn FnMut(Row) -> Result<()>;

/// Reads one set of a corpus.
pub struct SetReader<'a> {
    pub set: NamedSet<'a>,
    pub job: &'a Job<'a>,
    /// The source language and the target language of the corpus.
    pub languages: &'a [Language; 2],
    /// Receives the notes on what was guessed about the files, and on which were left out.
    pub notes: &'a dyn Progress,
}

impl SetReader<'_> {
    /// Calls `consume` with the rows in chunks, while another thread unpacks and parses the next.
    pub fn read_chunks(&self, mut consume: impl FnMut(Vec<Row>) -> Result<()>) -> Result<()> {
        let job = self.job;
        let path = self.set.path();
        let (sender, chunks) = mpsc::sync_channel(1);
        job.progress.begin(0, None, "rows");
        thread::scope(|scope| {
            let reading = scope.spawn(move || self.send_chunks(&sender));
            let mut rows_done = 0;
            for chunk in chunks {
                rows_done += chunk.len() as u64;
                consume(chunk)?;
                job.progress.advance(rows_done, &path);
                job.stop_if_requested()?;
            }
            reading.join().unwrap_or_else(|panic| resume_unwind(panic))
        })
    }

    fn send_chunks(&self, sender: &SyncSender<Vec<Row>>) -> Result<()> {
        // The receiver hangs up only when it has failed, and then its own error is reported.
        let hung_up = |_| Error::failure("the rows are no longer wanted");
        let mut chunk = Vec::new();
        let mut chunk_bytes = 0;
        self.read_rows(&mut |row| {
            chunk_bytes += row.source.len() + row.target.len();
            chunk.push(row);
            if chunk.len() >= CHUNK_ROWS || chunk_bytes >= CHUNK_BYTES {
                chunk_bytes = 0;
                sender.send(mem::take(&mut chunk)).map_err(hung_up)?;
            }
            Ok(())
        })?;
        sender.send(chunk).map_err(hung_up)
    }

    /// Calls `consume` with each row that `skip` and `limit` leave. The others are read too, so
    /// that an error anywhere in the files is reported.
    fn read_rows(&self, consume: RowConsumer) -> Result<()> {
        let settings = self.set.settings;
        let skip = settings.skip.unwrap_or(0);
        let wanted = skip..skip.saturating_add(settings.limit.unwrap_or(usize::MAX));
        let [_, target_language] = self.languages;
        let has_trees = target_language.to_string() == TREE;

        let mut index = 0;
        let mut select = |mut row: Row| {
            if has_trees {
                row = trees::parse(row, self.set.split)?;
            }
            if wanted.contains(&index) {
                consume(self.reversed_and_tagged(row))?;
            }
            index += 1;
            Ok(())
        };
        match settings.synthetic {
            Some(pairs) => generate(self.set.split, pairs, &mut select),
            None => self
                .read_files(&mut select)
                .map_err(|error| error.within(self.set.path())),
        }
    }

    fn reversed_and_tagged(&self, mut row: Row) -> Row {
        let settings = self.set.settings;
        if settings.reverse {
            mem::swap(&mut row.source, &mut row.target);
            row.more_references.clear();
        }
        // A blank source gets no tag, so that the rule `empty` still drops it.
        if let Some(tag) = &settings.tag
            && !row.source.trim().is_empty()
        {
            row.source = format!("{tag} {}", row.source);
        }
        row
    }

    /// Calls `consume` with every row of the set's files.
    fn read_files(&self, consume: RowConsumer) -> Result<()> {
        let scratch = self.job.saved_state.draft()?;
        let request = Request {
            languages: &self.languages_of_files(),
            hints: &self.set.settings.hints(),
            for_scoring: self.set.split != Split::Train,
            scratch: &scratch,
            progress: self.notes,
            stop: self.job.stop,
        };
        let files = sources::find(self.set, self.job, &request)?;
        let request = Request {
            hints: &self.hints_for(&files),
            ..request
        };
        let parts = Part::find(&files, &request)?;
        // An unpacked file is deleted when its last owner is dropped. With the parts as the only
        // owners, each frees its disk space as soon as it has been read.
        drop(files);

        let first_name = parts[0].to_string();
        let mut row_count = 0;
        for part in parts {
            part.read(&request, &mut |row| {
                row_count += 1;
                consume(row)
            })?;
        }
        if row_count == 0 {
            let problem = format!("there are no rows in {first_name}");
            return Err(Error::usage(problem).remedy("check the files"));
        }
        if row_count <= self.set.settings.skip.unwrap_or(0) {
            let rows = words::count(row_count, "row");
            return Err(Error::usage(format!("`skip` leaves none of its {rows}")));
        }
        Ok(())
    }

    /// Returns the languages in the order in which the files have them, before `reverse` applies.
    fn languages_of_files(&self) -> [Language; 2] {
        let [source, target] = self.languages;
        let mut codes = [source.to_string(), target.to_string()];
        if self.set.settings.reverse {
            codes.reverse();
        }
        codes.map(|code| Language::new(&code))
    }

    /// Returns the set's hints. Unless the set names its `columns`, a table of translations is read
    /// by its hypotheses and not by its references.
    fn hints_for(&self, files: &[Source]) -> Hints {
        let settings = self.set.settings;
        let mut hints = settings.hints();
        let are_translations =
            settings.step.is_some() && files.iter().all(|file| &*file.name == decode::TABLE);
        if are_translations && settings.columns.is_none() {
            hints.columns = Some(vec![
                Column::Name("source".to_owned()),
                Column::Name("hypothesis".to_owned()),
            ]);
        }
        hints
    }
}

/// Calls `consume` with the first `pairs` pairs that the demo's grammar has for `split`.
fn generate(split: Split, pairs: usize, consume: RowConsumer) -> Result<()> {
    let file = "synthetic".into();
    for (line, [source, target]) in (1..).zip(grammar::sentences(split).take(pairs)) {
        consume(Row::new(&file, line, Some(source), [target]))?;
    }
    Ok(())
}

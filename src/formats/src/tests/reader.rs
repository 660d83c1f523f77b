//! Reads files that a test gives as bytes.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use pipe_messages::{ErrorKind, Progress, Result};

use crate::{Column, Hints, Language, Part, Request, Row, Source};

/// The settings of a set, with a record of the notes and warnings that reading it gave.
pub struct TestReader {
    languages: [&'static str; 2],
    hints: Hints,
    for_scoring: bool,
    /// Whether the user named each file, or only their folder.
    are_named: bool,
    notes: Mutex<String>,
}

impl TestReader {
    /// Returns a reader of an English-German training set whose files the user named.
    pub fn new() -> Self {
        Self {
            languages: ["en", "de"],
            hints: Hints::default(),
            for_scoring: false,
            are_named: true,
            notes: Mutex::default(),
        }
    }

    pub fn languages(mut self, source: &'static str, target: &'static str) -> Self {
        self.languages = [source, target];
        self
    }

    pub fn for_scoring(mut self) -> Self {
        self.for_scoring = true;
        self
    }

    /// Treats the files as found in a folder.
    pub fn in_folder(mut self) -> Self {
        self.are_named = false;
        self
    }

    /// Sets `columns`, each of which is a name or a number.
    pub fn columns(mut self, columns: &[&str]) -> Self {
        let parse = |column: &&str| match column.parse() {
            Ok(number) => Column::Number(number),
            Err(_) => Column::Name((*column).to_owned()),
        };
        self.hints.columns = Some(columns.iter().map(parse).collect());
        self
    }

    pub fn delimiter(mut self, delimiter: char) -> Self {
        self.hints.delimiter = Some(delimiter);
        self
    }

    pub fn header(mut self, has_header: bool) -> Self {
        self.hints.header = Some(has_header);
        self
    }

    pub fn sheet(mut self, name: &str) -> Self {
        self.hints.sheet = Some(name.to_owned());
        self
    }

    pub fn encoding(mut self, name: &str) -> Self {
        self.hints.encoding = Some(name.to_owned());
        self
    }

    /// Reads files, given as names and contents, and checks that no unpacked copy is left behind.
    pub fn read(&self, files: &[(&str, impl AsRef<[u8]>)]) -> Result<Vec<Row>> {
        let folder = tempfile::tempdir().unwrap();
        let mut sources = Vec::new();
        for (index, (name, bytes)) in files.iter().enumerate() {
            let path = folder.path().join(index.to_string());
            std::fs::write(&path, bytes).unwrap();
            sources.push(Source::new(&path, name, self.are_named, index).unwrap());
        }
        let scratch = tempfile::tempdir().unwrap();
        let request = Request {
            languages: &self.languages.map(Language::new),
            hints: &self.hints,
            for_scoring: self.for_scoring,
            scratch: scratch.path(),
            progress: self,
            stop: &AtomicBool::new(false),
        };
        let mut rows = Vec::new();
        for part in Part::find(&sources, &request)? {
            part.read(&request, &mut |row| {
                rows.push(row);
                Ok(())
            })?;
        }
        let copies = scratch.path().read_dir().unwrap().count();
        assert_eq!(copies, 0, "copies are left");
        Ok(rows)
    }

    /// Reads one file called `file`.
    #[track_caller]
    pub fn read_one(&self, bytes: impl AsRef<[u8]>) -> Vec<Row> {
        self.read(&[("file", bytes)]).unwrap()
    }

    /// Reads one file, and returns its rows as [`summarize`] writes them.
    #[track_caller]
    pub fn rows(&self, bytes: impl AsRef<[u8]>) -> Vec<String> {
        summarize(&self.read_one(bytes))
    }

    /// Reads several files, and returns their rows as [`summarize`] writes them.
    #[track_caller]
    pub fn rows_of(&self, files: &[(&str, impl AsRef<[u8]>)]) -> Vec<String> {
        summarize(&self.read(files).unwrap())
    }

    /// Returns the message and the remedy with which one file called `file` is refused.
    #[track_caller]
    pub fn error(&self, bytes: impl AsRef<[u8]>) -> String {
        self.error_of(&[("file", bytes)])
    }

    /// Returns the message and the remedy with which several files are refused.
    #[track_caller]
    pub fn error_of(&self, files: &[(&str, impl AsRef<[u8]>)]) -> String {
        let error = self.read(files).map(|rows| rows.len()).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Usage, "{error}");
        format!("{error}; {}", error.remedy.as_deref().unwrap_or_default())
    }

    /// Returns all the notes and warnings so far.
    pub fn notes(&self) -> String {
        self.notes.lock().unwrap().clone()
    }
}

impl Progress for TestReader {
    fn begin(&self, _: u64, _: Option<u64>, _: &str) {}
    fn advance(&self, _: u64, _: &str) {}

    fn note(&self, message: &str) {
        self.notes.lock().unwrap().push_str(message);
    }

    fn warn(&self, message: &str) {
        self.note(message);
    }
}

/// Writes each row as `source|target|further reference`, or as the name of its fault.
pub fn summarize(rows: &[Row]) -> Vec<String> {
    let mut summaries = Vec::new();
    for row in rows {
        let mut texts = vec![row.source.clone(), row.target.clone()];
        texts.extend_from_slice(&row.more_references);
        summaries.push(match row.fault {
            Some(fault) => fault.name().to_owned(),
            None => texts.join("|"),
        });
    }
    summaries
}

pub fn line_numbers(rows: &[Row]) -> Vec<u64> {
    rows.iter().map(|row| row.line).collect()
}

/// Asserts that a message has each of the `phrases`.
#[track_caller]
pub fn assert_says(message: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(message.contains(phrase), "{phrase:?} is not in: {message}");
    }
}

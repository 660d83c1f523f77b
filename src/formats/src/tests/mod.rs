mod forms;
mod layout;
mod limits;
mod property;
mod tables;
mod xml;

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use pipe_messages::{Progress, Result};

use crate::*;

/// Files in a folder of their own, and how to read them.
struct Trial {
    languages: [&'static str; 2],
    hints: Hints,
    for_scoring: bool,
    /// Whether the user named each file, or only their folder.
    are_named: bool,
    notes: Mutex<String>,
}

impl Trial {
    fn new() -> Self {
        let (hints, notes) = (Hints::default(), Mutex::default());
        Self {
            languages: ["en", "de"],
            hints,
            for_scoring: false,
            are_named: true,
            notes,
        }
    }

    fn hinted(hints: Hints) -> Self {
        Self {
            hints,
            ..Self::new()
        }
    }

    fn read(&self, files: &[(&str, impl AsRef<[u8]>)]) -> Result<Vec<Row>> {
        let (folder, scratch, mut rows) = (
            tempfile::tempdir().unwrap(),
            tempfile::tempdir().unwrap(),
            Vec::new(),
        );
        let write = |(place, (name, bytes)): (usize, &(&str, _))| {
            let path = folder.path().join(place.to_string());
            std::fs::write(&path, bytes).unwrap();
            Source::new(&path, name, self.are_named, place).unwrap()
        };
        let request = Request {
            languages: &self.languages.map(Language::new),
            hints: &self.hints,
            for_scoring: self.for_scoring,
            scratch: scratch.path(),
            progress: self,
            stop: &AtomicBool::new(false),
        };
        for part in Part::find(
            &files.iter().enumerate().map(write).collect::<Vec<_>>(),
            &request,
        )? {
            part.read(&request, &mut |row| {
                rows.push(row);
                Ok(())
            })?;
        }
        assert_eq!(
            scratch.path().read_dir().unwrap().count(),
            0,
            "copies are left"
        );
        Ok(rows)
    }

    /// Each row as `source|target`, or as its reason.
    #[track_caller]
    fn rows(&self, bytes: impl AsRef<[u8]>) -> Vec<String> {
        brief(&self.read(&[("file", bytes)]).unwrap())
    }

    /// The error's message and remedy.
    #[track_caller]
    fn refusal(&self, files: &[(&str, impl AsRef<[u8]>)]) -> String {
        let error = self.read(files).map(|rows| rows.len()).unwrap_err();
        assert_eq!(error.kind, pipe_messages::ErrorKind::Usage, "{error}");
        format!("{error}; {}", error.remedy.as_deref().unwrap_or_default())
    }

    fn notes(&self) -> String {
        self.notes.lock().unwrap().clone()
    }
}

impl Progress for Trial {
    fn begin(&self, _: u64, _: Option<u64>, _: &str) {}
    fn advance(&self, _: u64, _: &str) {}

    fn note(&self, message: &str) {
        self.notes.lock().unwrap().push_str(message);
    }

    fn warn(&self, message: &str) {
        self.note(message);
    }
}

fn brief(rows: &[Row]) -> Vec<String> {
    let texts = |row: &Row| {
        [
            &[row.source.clone(), row.target.clone()],
            &row.more_references[..],
        ]
        .concat()
        .join("|")
    };
    rows.iter()
        .map(|row| {
            row.fault
                .map_or_else(|| texts(row), |fault| fault.name().to_owned())
        })
        .collect()
}

#[track_caller]
fn assert_says(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

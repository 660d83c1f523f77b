//! Reads a glossary with the readers of corpus files.

use std::path::Path;
use std::sync::atomic::AtomicBool;

use pipe_documents::Glossary;
use pipe_formats::{Column, Hints, Language, Part, Request, Row, Source};
use pipe_messages::{Error, OnPath, Progress, Result, words};

use crate::LanguagePair;

/// Reads the terms of a table or a translation memory. Without `languages`, a table's first two
/// columns are the source and the target.
pub fn read_glossary(
    path: &Path,
    languages: Option<&LanguagePair>,
    progress: &dyn Progress,
) -> Result<Glossary> {
    let mut hints = Hints::default();
    let codes = match languages {
        Some(pair) => [pair.source.as_str(), pair.target.as_str()],
        None => {
            hints.columns = Some(vec![Column::Number(1), Column::Number(2)]);
            ["source", "target"]
        }
    };
    let scratch = tempfile::tempdir().writing(&std::env::temp_dir())?;
    let request = Request {
        languages: &codes.map(Language::new),
        hints: &hints,
        for_scoring: true,
        scratch: scratch.path(),
        progress,
        stop: &AtomicBool::new(false),
    };
    let name = path.display().to_string();
    let mut glossary = Glossary::default();
    let mut add = |row: Row| {
        if row.fault.is_none() && !glossary.add(&row.source, &row.target) {
            let term = words::printable(&row.source);
            progress.warn(&format!(
                "{}:{}: `{term}` has an earlier translation, which is used",
                row.file, row.line
            ));
        }
        Ok(())
    };
    let source = Source::new(path, &name, true, 0)?;
    let parts = Part::find(&[source], &request).map_err(with_glossary_remedy)?;
    for part in parts {
        part.read(&request, &mut add)
            .map_err(with_glossary_remedy)?;
    }
    if glossary.is_empty() {
        return Err(with_glossary_remedy(Error::usage(format!(
            "{name} has no terms"
        ))));
    }
    Ok(glossary)
}

/// The readers' own remedies name the settings of a corpus.
fn with_glossary_remedy(error: Error) -> Error {
    error.remedy("a glossary is a table with the columns `source` and `target`, or with those of the model's languages")
}

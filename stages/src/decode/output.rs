//! Writes the files of a `decode` step, and reads a few examples back from them.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::iter;
use std::path::{Path, PathBuf};

use pipe_messages::{OnPath, Result};
use pipe_tables::{Cell, TableReader, TableWriter, schemas};

use super::input::{Sentence, SentenceReader};
use super::parts::Decoded;
use super::settings::Decode;

/// The table of sources, hypotheses and references.
pub const TABLE: &str = "translations.parquet";
/// The hypotheses alone, one on each line.
pub const TEXT: &str = "translations.txt";
const N_BEST_TABLE: &str = "n_best.parquet";

/// Writes each translation into all of the step's files.
pub struct TranslationWriter {
    table: TableWriter,
    n_best_table: Option<TableWriter>,
    text: BufWriter<File>,
    text_path: PathBuf,
}

impl TranslationWriter {
    /// Creates the files in `folder`, with the columns that the `input` needs.
    pub fn create(folder: &Path, settings: &Decode, input: &SentenceReader) -> Result<Self> {
        let columns = schemas::with(
            schemas::TRANSLATIONS,
            schemas::MORE_REFERENCES,
            input.has_more_references,
        );
        let mut table = TableWriter::create_streaming(&folder.join(TABLE), &columns)?;
        // With this, a table that is copied elsewhere still says how it was searched.
        table.annotate("beam", settings.effective_beam().to_string());

        let n_best_table = if settings.search.n_best.is_some() {
            let path = folder.join(N_BEST_TABLE);
            Some(TableWriter::create_streaming(&path, schemas::N_BEST)?)
        } else {
            None
        };
        let text_path = folder.join(TEXT);
        let text_file = File::create(&text_path).writing(&text_path)?;
        Ok(Self {
            table,
            n_best_table,
            text: BufWriter::new(text_file),
            text_path,
        })
    }

    /// Appends the translation of one sentence.
    pub fn push(&mut self, sentence: &Sentence, decoded: &Decoded) -> Result<()> {
        let best = &decoded.best;
        self.table.push(&[
            Cell::Whole(sentence.id),
            Cell::Text(&sentence.set),
            Cell::Text(&sentence.source),
            Cell::Text(&best.text),
            Cell::Text(&sentence.reference),
            Cell::Real(best.log_prob),
            Cell::Texts(&sentence.more_references),
        ])?;
        writeln!(self.text, "{}", best.text).writing(&self.text_path)?;
        if let Some(table) = &mut self.n_best_table {
            let candidates = iter::once(best).chain(&decoded.runners_up);
            for (rank, candidate) in (1..).zip(candidates) {
                table.push(&[
                    Cell::Whole(sentence.id),
                    Cell::Whole(rank),
                    Cell::Text(&candidate.text),
                    Cell::Real(candidate.log_prob),
                ])?;
            }
        }
        Ok(())
    }

    /// Completes the files.
    pub fn finish(mut self) -> Result<()> {
        self.text.flush().writing(&self.text_path)?;
        if let Some(table) = self.n_best_table {
            table.finish()?;
        }
        self.table.finish()?;
        Ok(())
    }
}

/// Returns up to `count` pairs of a source and its hypothesis, from the start of the table in a
/// `decode` step's folder.
pub fn first_translations(folder: &Path, count: usize) -> Result<Vec<[String; 2]>> {
    let table = TableReader::open(&folder.join(TABLE), &["source", "hypothesis"])?;
    let Some(first_chunk) = table.into_iter().next() else {
        return Ok(Vec::new());
    };
    let chunk = first_chunk?;
    let sources = chunk.texts("source")?;
    let hypotheses = chunk.texts("hypothesis")?;
    let mut examples = Vec::new();
    for (source, hypothesis) in iter::zip(sources, hypotheses).take(count) {
        examples.push([source.to_owned(), hypothesis.to_owned()]);
    }
    Ok(examples)
}

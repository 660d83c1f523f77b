//! Reads the sentences that a `decode` step translates, a few at a time.

use std::collections::VecDeque;
use std::path::Path;

use pipe_messages::{Error, Result};
use pipe_tables::{Chunk, TableReader};

/// The rows that are decoded at once. With so few, a large table takes no more memory than a small
/// one.
const CHUNK_ROWS: usize = 1024;

/// A source sentence, with the columns that are copied into the table of translations.
pub struct Sentence {
    pub id: u64,
    /// The name of its set in the corpus.
    pub set: String,
    pub source: String,
    /// The target, or for a parser the gold tree.
    pub reference: String,
    pub more_references: Vec<String>,
}

/// Streams a table of a `corpus` step.
pub struct SentenceReader {
    /// The number of rows in the whole table.
    pub rows: usize,
    /// Whether any row has more than one reference.
    pub has_more_references: bool,
    reference_column: &'static str,
    chunks: <TableReader as IntoIterator>::IntoIter,
    /// The sentences that have been read, and not yet taken.
    waiting: VecDeque<Sentence>,
}

impl SentenceReader {
    /// Opens a table. It fails if the table is empty.
    pub fn open(path: &Path) -> Result<Self> {
        let columns = ["id", "set", "source", "target", "tree", "more_references"];
        let table = TableReader::open(path, &columns)?.in_chunks_of(CHUNK_ROWS);
        if table.rows() == 0 {
            return Err(Error::usage("its input `text` has no rows")
                .remedy("add a set to that part of the corpus"));
        }
        Ok(Self {
            rows: table.rows() as usize,
            has_more_references: table.has("more_references") && has_more_references(path)?,
            reference_column: if table.has("tree") { "tree" } else { "target" },
            chunks: table.into_iter(),
            waiting: VecDeque::new(),
        })
    }

    /// Returns the next `count` sentences. The table must have as many left.
    pub fn take(&mut self, count: usize) -> Result<Vec<Sentence>> {
        while self.waiting.len() < count {
            let Some(chunk) = self.chunks.next() else {
                let error = Error::failure("its input `text` has fewer rows than it states");
                return Err(error.remedy("`pipe verify` and then `pipe run` rebuild it"));
            };
            self.queue(&chunk?)?;
        }
        Ok(self.waiting.drain(..count).collect())
    }

    fn queue(&mut self, chunk: &Chunk) -> Result<()> {
        let ids = chunk.wholes("id")?;
        let reference_lists = chunk.text_lists("more_references")?;
        let sets = chunk.texts("set")?;
        let sources = chunk.texts("source")?;
        let references = chunk.texts(self.reference_column)?;
        for (row, more_references) in reference_lists.into_iter().enumerate() {
            self.waiting.push_back(Sentence {
                id: ids[row],
                set: sets[row].to_owned(),
                source: sources[row].to_owned(),
                reference: references[row].to_owned(),
                more_references,
            });
        }
        Ok(())
    }
}

/// Returns whether any row has something in the column of further references.
fn has_more_references(path: &Path) -> Result<bool> {
    for chunk in TableReader::open(path, &["more_references"])?.in_chunks_of(CHUNK_ROWS) {
        let lists = chunk?.text_lists("more_references")?;
        if lists.iter().any(|list| !list.is_empty()) {
            return Ok(true);
        }
    }
    Ok(false)
}

//! Reads the sentences that a `decode` step translates.

use std::path::Path;

use pipe_messages::{Error, Result};
use pipe_tables::TableReader;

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

/// Reads a whole table of a `corpus` step. It fails if the table is empty.
pub fn read_sentences(path: &Path) -> Result<Vec<Sentence>> {
    let columns = ["id", "set", "source", "target", "tree", "more_references"];
    let table = TableReader::open(path, &columns)?;
    let reference_column = if table.has("tree") { "tree" } else { "target" };
    let mut sentences = Vec::with_capacity(table.rows() as usize);
    for chunk in table {
        let chunk = chunk?;
        let ids = chunk.wholes("id")?;
        let reference_lists = chunk.text_lists("more_references")?;
        let sets = chunk.texts("set")?;
        let sources = chunk.texts("source")?;
        let references = chunk.texts(reference_column)?;
        for (row, more_references) in reference_lists.into_iter().enumerate() {
            sentences.push(Sentence {
                id: ids[row],
                set: sets[row].to_owned(),
                source: sources[row].to_owned(),
                reference: references[row].to_owned(),
                more_references,
            });
        }
    }
    if sentences.is_empty() {
        return Err(Error::usage("its input `text` has no rows")
            .remedy("add a set to that part of the corpus"));
    }
    Ok(sentences)
}

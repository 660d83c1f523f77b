//! Finds the file and line that a row of a `corpus` table came from.

use std::path::Path;

use pipe_messages::Result;
use pipe_tables::{Chunk, TableReader};
use serde_json::Value;

use super::pick::pick_rows;

/// A sentence pair, with where it stands in the user's files.
#[derive(Clone)]
pub struct Origin {
    /// The pair's id in its `corpus` table.
    pub id: u64,
    /// The name of the set that it belongs to.
    pub set: String,
    /// The file that it was read from.
    pub file: String,
    /// Its line in that file, counted from 1.
    pub line: u64,
    pub source: String,
    pub target: String,
}

impl Origin {
    /// The columns of a `corpus` table that an origin is read from.
    pub const COLUMNS: [&str; 6] = ["id", "set", "file", "line", "source", "target"];

    /// Returns a cell for each of [`Self::COLUMNS`].
    pub fn into_cells(self) -> Vec<Value> {
        vec![
            self.id.into(),
            self.set.into(),
            self.file.into(),
            self.line.into(),
            self.source.into(),
            self.target.into(),
        ]
    }
}

/// Returns the origins of some rows of a `corpus` table, in the order of `ids`.
pub fn origins(table: &Path, ids: &[u32]) -> Result<Vec<Origin>> {
    let table = TableReader::open(table, &Origin::COLUMNS)?;
    pick_rows(&table, ids, origins_in_chunk)
}

fn origins_in_chunk(chunk: &Chunk, rows: &[usize]) -> Result<Vec<Origin>> {
    let ids = chunk.wholes("id")?;
    let lines = chunk.wholes("line")?;
    let sets = chunk.texts("set")?;
    let files = chunk.texts("file")?;
    let sources = chunk.texts("source")?;
    let targets = chunk.texts("target")?;
    let origin = |&row: &usize| Origin {
        id: ids[row],
        set: sets[row].to_owned(),
        file: files[row].to_owned(),
        line: lines[row],
        source: sources[row].to_owned(),
        target: targets[row].to_owned(),
    };
    Ok(rows.iter().map(origin).collect())
}

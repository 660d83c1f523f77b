//! Typed access to the columns of some rows of a table.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Int32Type, Int64Type};
use pipe_messages::{Error, Result};

/// Consecutive rows of a table. Asking for a column that it lacks, or for the wrong type, is an
/// error that calls the table damaged.
pub struct Chunk {
    path: PathBuf,
    columns: RecordBatch,
}

impl Chunk {
    pub(crate) fn new(path: &Path, columns: RecordBatch) -> Self {
        Self {
            path: path.to_owned(),
            columns,
        }
    }

    /// Returns the number of rows.
    pub fn rows(&self) -> usize {
        self.columns.num_rows()
    }

    /// Returns a column of integers.
    pub fn wholes(&self, name: &str) -> Result<Vec<u64>> {
        self.column(name, |column| {
            let values = column.as_primitive_opt::<Int64Type>()?.values();
            Some(values.iter().map(|value| *value as u64).collect())
        })
    }

    /// Returns a column of floats.
    pub fn reals(&self, name: &str) -> Result<&[f64]> {
        self.column(name, |column| {
            Some(column.as_primitive_opt::<Float64Type>()?.values().as_ref())
        })
    }

    /// Returns a column of floats that may have nulls.
    pub fn optional_reals(&self, name: &str) -> Result<Vec<Option<f64>>> {
        let column = self.columns.column_by_name(name);
        match column.and_then(|column| column.as_primitive_opt::<Float64Type>()) {
            Some(values) => Ok(values.iter().collect()),
            None => Err(self.missing_column(name)),
        }
    }

    /// Returns a column of strings.
    pub fn texts(&self, name: &str) -> Result<Vec<&str>> {
        self.column(name, |column| {
            column.as_string_opt::<i32>()?.iter().collect()
        })
    }

    /// Returns a column of lists of strings. If the table has no such column, all lists are empty.
    pub fn text_lists(&self, name: &str) -> Result<Vec<Vec<String>>> {
        if self.columns.column_by_name(name).is_none() {
            return Ok(vec![Vec::new(); self.rows()]);
        }
        self.column(name, |column| {
            let lists = column.as_list_opt::<i32>()?;
            lists.iter().map(|list| owned_texts(&list?)).collect()
        })
    }

    /// Returns a column of lists of token ids.
    pub fn ids(&self, name: &str) -> Result<Vec<&[u32]>> {
        self.column(name, id_lists)
    }

    /// Applies `view` to a column that has no nulls. `view` returns `None` for the wrong type.
    fn column<'a, T>(
        &'a self,
        name: &str,
        view: impl FnOnce(&'a ArrayRef) -> Option<T>,
    ) -> Result<T> {
        let column = self.columns.column_by_name(name);
        let complete = column.filter(|column| column.null_count() == 0);
        complete
            .and_then(view)
            .ok_or_else(|| self.missing_column(name))
    }

    fn missing_column(&self, name: &str) -> Error {
        let cause = format!("its column `{name}` is missing or of another type");
        damaged(&self.path, cause)
    }
}

fn owned_texts(list: &ArrayRef) -> Option<Vec<String>> {
    let texts = list.as_string_opt::<i32>()?;
    texts.iter().map(|text| text.map(str::to_owned)).collect()
}

/// Borrows each row's ids from the one buffer that holds them all.
fn id_lists(column: &ArrayRef) -> Option<Vec<&[u32]>> {
    let lists = column.as_list_opt::<i32>()?;
    let signed = lists.values().as_primitive_opt::<Int32Type>()?;
    let ids: &[u32] = signed.values().inner().typed_data();
    let bounds = lists.value_offsets().windows(2);
    bounds
        .map(|bounds| ids.get(bounds[0] as usize..bounds[1] as usize))
        .collect()
}

/// Returns the error for a stored table that cannot be read.
pub(crate) fn damaged(path: &Path, cause: impl Display) -> Error {
    let problem = format!("{} is damaged or cut short: {cause}", path.display());
    Error::usage(problem).remedy("`pipe verify` and then `pipe run` rebuild it")
}

use std::fmt::Display;
use std::fs::File;
use std::path::{Path, PathBuf};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Int32Type, Int64Type};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use pipe_contract::{Error, OnPath, Result};

const CHUNK_ROWS: usize = 16_384;

/// Some columns of a table, a chunk of rows at a time.
pub struct TableReader {
    path: PathBuf,
    rows: u64,
    chunks: ParquetRecordBatchReader,
}

impl TableReader {
    pub fn open(path: &Path, columns: &[&str]) -> Result<Self> {
        let file = File::open(path).reading(path)?;
        let builder = ParquetRecordBatchReaderBuilder::try_new(file).map_err(|cause| damaged(path, cause))?;
        let rows = builder.metadata().file_metadata().num_rows().max(0) as u64;
        let wanted = ProjectionMask::columns(builder.parquet_schema(), columns.iter().copied());
        let chunks = builder.with_projection(wanted).with_batch_size(CHUNK_ROWS).build();
        Ok(Self { path: path.to_owned(), rows, chunks: chunks.map_err(|cause| damaged(path, cause))? })
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }
}

impl Iterator for TableReader {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Result<Chunk>> {
        let columns = self.chunks.next()?.map_err(|cause| damaged(&self.path, cause));
        Some(columns.map(|columns| Chunk { path: self.path.clone(), columns }))
    }
}

pub struct Chunk {
    path: PathBuf,
    columns: RecordBatch,
}

impl Chunk {
    pub fn wholes(&self, name: &str) -> Result<Vec<u64>> {
        self.column(name, |column| {
            Some(column.as_primitive_opt::<Int64Type>()?.values().iter().map(|n| *n as u64).collect())
        })
    }

    pub fn reals(&self, name: &str) -> Result<&[f64]> {
        self.column(name, |column| Some(column.as_primitive_opt::<Float64Type>()?.values().as_ref()))
    }

    pub fn texts(&self, name: &str) -> Result<Vec<&str>> {
        self.column(name, |column| column.as_string_opt::<i32>()?.iter().collect())
    }

    pub fn ids(&self, name: &str) -> Result<Vec<&[u32]>> {
        self.column(name, |column| {
            let lists = column.as_list_opt::<i32>()?;
            let ids: &[u32] = lists.values().as_primitive_opt::<Int32Type>()?.values().inner().typed_data();
            lists.value_offsets().windows(2).map(|ends| ids.get(ends[0] as usize..ends[1] as usize)).collect()
        })
    }

    fn column<'a, T>(&'a self, name: &str, view: impl FnOnce(&'a ArrayRef) -> Option<T>) -> Result<T> {
        let whole = self.columns.column_by_name(name).filter(|column| column.null_count() == 0);
        whole
            .and_then(view)
            .ok_or_else(|| damaged(&self.path, format!("its column `{name}` is missing or of another type")))
    }
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::usage(format!("{} is damaged or cut short: {cause}", path.display()))
        .remedy("`pipe verify` and then `pipe run` rebuild it")
}

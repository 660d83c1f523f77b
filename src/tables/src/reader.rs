use std::fmt::Display;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Int32Type, Int64Type};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use pipe_messages::{Error, OnPath, Result};
use rayon::prelude::*;

const CHUNK_ROWS: usize = 16_384;

/// Some columns of a table, a chunk of rows at a time. Columns that the table lacks are left out.
pub struct TableReader {
    path: PathBuf,
    metadata: ArrowReaderMetadata,
    wanted: ProjectionMask,
}

impl TableReader {
    pub fn open(path: &Path, columns: &[&str]) -> Result<Self> {
        let metadata =
            ArrowReaderMetadata::load(&File::open(path).reading(path)?, Default::default());
        let metadata = metadata.map_err(|cause| damaged(path, cause))?;
        let wanted = ProjectionMask::columns(metadata.parquet_schema(), columns.iter().copied());
        Ok(Self {
            path: path.to_owned(),
            metadata,
            wanted,
        })
    }

    pub fn rows(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows().max(0) as u64
    }

    pub fn has(&self, column: &str) -> bool {
        self.metadata.schema().column_with_name(column).is_some()
    }

    /// Calls `take` with each chunk that has some of the sorted `rows`, and with their places in it.
    ///
    /// Row groups are read side by side, and those without a wanted row not at all.
    pub fn pick<T: Send>(
        &self,
        rows: &[u32],
        take: impl Fn(&Chunk, &[usize]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let sizes = self
            .metadata
            .metadata()
            .row_groups()
            .iter()
            .map(|group| group.num_rows() as usize);
        let spans: Vec<_> = sizes
            .scan(0, |next, size| {
                Some((std::mem::replace(next, *next + size), size))
            })
            .collect();
        let within = |first: usize, count: usize| {
            let before = |end: usize| rows.partition_point(|row| (*row as usize) < end);
            &rows[before(first)..before(first + count)]
        };
        let of_group = |(group, &(mut first, size)): (usize, &(usize, usize))| {
            let mut taken = Vec::new();
            if within(first, size).is_empty() {
                return Ok(taken);
            }
            for chunk in self.chunks(vec![group])? {
                let chunk = chunk?;
                let places: Vec<_> = within(first, chunk.rows())
                    .iter()
                    .map(|row| *row as usize - first)
                    .collect();
                taken.extend(
                    (!places.is_empty())
                        .then(|| take(&chunk, &places))
                        .transpose()?,
                );
                first += chunk.rows();
            }
            Ok(taken)
        };
        let groups: Vec<Vec<T>> = spans
            .par_iter()
            .enumerate()
            .map(of_group)
            .collect::<Result<_>>()?;
        Ok(groups.into_iter().flatten().collect())
    }

    fn chunks(
        &self,
        groups: Vec<usize>,
    ) -> Result<impl Iterator<Item = Result<Chunk>> + Send + use<>> {
        let (file, path) = (
            File::open(&self.path).reading(&self.path)?,
            self.path.clone(),
        );
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone());
        let builder = builder
            .with_projection(self.wanted.clone())
            .with_row_groups(groups)
            .with_batch_size(CHUNK_ROWS);
        let batches: ParquetRecordBatchReader =
            builder.build().map_err(|cause| damaged(&path, cause))?;
        Ok(batches.map(move |columns| {
            columns
                .map(|columns| Chunk {
                    path: path.clone(),
                    columns,
                })
                .map_err(|cause| damaged(&path, cause))
        }))
    }
}

/// Every chunk in order. The next one is decoded meanwhile.
impl IntoIterator for TableReader {
    type Item = Result<Chunk>;
    type IntoIter = mpsc::IntoIter<Result<Chunk>>;

    fn into_iter(self) -> Self::IntoIter {
        let (sender, receiver) = mpsc::sync_channel(1);
        std::thread::spawn(move || {
            let send_all =
                || match self.chunks((0..self.metadata.metadata().num_row_groups()).collect()) {
                    Ok(mut chunks) => chunks.try_for_each(|chunk| sender.send(chunk).map_err(drop)),
                    Err(error) => sender.send(Err(error)).map_err(drop),
                };
            // Silence would pass for the table's end.
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(send_all)).is_err() {
                drop(sender.send(Err(damaged(&self.path, "its contents make no sense"))));
            }
        });
        receiver.into_iter()
    }
}

pub struct Chunk {
    path: PathBuf,
    columns: RecordBatch,
}

impl Chunk {
    pub fn rows(&self) -> usize {
        self.columns.num_rows()
    }

    pub fn wholes(&self, name: &str) -> Result<Vec<u64>> {
        self.column(name, |column| {
            Some(
                column
                    .as_primitive_opt::<Int64Type>()?
                    .values()
                    .iter()
                    .map(|n| *n as u64)
                    .collect(),
            )
        })
    }

    pub fn reals(&self, name: &str) -> Result<&[f64]> {
        self.column(name, |column| {
            Some(column.as_primitive_opt::<Float64Type>()?.values().as_ref())
        })
    }

    pub fn optional_reals(&self, name: &str) -> Result<Vec<Option<f64>>> {
        let column = self
            .columns
            .column_by_name(name)
            .and_then(|column| column.as_primitive_opt::<Float64Type>());
        Ok(column.ok_or_else(|| self.lacks(name))?.iter().collect())
    }

    pub fn texts(&self, name: &str) -> Result<Vec<&str>> {
        self.column(name, |column| {
            column.as_string_opt::<i32>()?.iter().collect()
        })
    }

    /// Empty lists, if the table has no such column.
    pub fn text_lists(&self, name: &str) -> Result<Vec<Vec<String>>> {
        if self.columns.column_by_name(name).is_none() {
            return Ok(vec![Vec::new(); self.rows()]);
        }
        let texts = |list: ArrayRef| {
            list.as_string_opt::<i32>()?
                .iter()
                .map(|text| text.map(str::to_owned))
                .collect()
        };
        self.column(name, |column| {
            column
                .as_list_opt::<i32>()?
                .iter()
                .map(|list| texts(list?))
                .collect()
        })
    }

    pub fn ids(&self, name: &str) -> Result<Vec<&[u32]>> {
        self.column(name, |column| {
            let lists = column.as_list_opt::<i32>()?;
            let ids: &[u32] = lists
                .values()
                .as_primitive_opt::<Int32Type>()?
                .values()
                .inner()
                .typed_data();
            lists
                .value_offsets()
                .windows(2)
                .map(|ends| ids.get(ends[0] as usize..ends[1] as usize))
                .collect()
        })
    }

    fn column<'a, T>(
        &'a self,
        name: &str,
        view: impl FnOnce(&'a ArrayRef) -> Option<T>,
    ) -> Result<T> {
        let whole = self
            .columns
            .column_by_name(name)
            .filter(|column| column.null_count() == 0);
        whole.and_then(view).ok_or_else(|| self.lacks(name))
    }

    fn lacks(&self, column: &str) -> Error {
        damaged(
            &self.path,
            format!("its column `{column}` is missing or of another type"),
        )
    }
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::usage(format!(
        "{} is damaged or cut short: {cause}",
        path.display()
    ))
    .remedy("`pipe verify` and then `pipe run` rebuild it")
}

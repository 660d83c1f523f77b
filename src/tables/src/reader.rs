//! Reads a table in order, or only chosen rows of it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};

use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use pipe_messages::{OnPath, Result, catch_panic};
use rayon::prelude::{IntoParallelRefIterator, ParallelIterator};

use crate::chunk::{Chunk, damaged};

const CHUNK_ROWS: usize = 16_384;

/// Reads some columns of a table. To iterate over it gives every [`Chunk`] in order.
pub struct TableReader {
    path: PathBuf,
    metadata: ArrowReaderMetadata,
    columns: ProjectionMask,
    chunk_rows: usize,
}

/// Where one of the file's row groups lies in the table.
struct RowGroup {
    index: usize,
    first_row: usize,
    rows: usize,
}

impl TableReader {
    /// Opens a table to read the given `columns`. Those that it lacks are left out.
    pub fn open(path: &Path, columns: &[&str]) -> Result<Self> {
        let file = File::open(path).reading(path)?;
        let metadata = ArrowReaderMetadata::load(&file, ArrowReaderOptions::default())
            .map_err(|cause| damaged(path, cause))?;
        let columns = ProjectionMask::columns(metadata.parquet_schema(), columns.iter().copied());
        Ok(Self {
            path: path.to_owned(),
            metadata,
            columns,
            chunk_rows: CHUNK_ROWS,
        })
    }

    /// Sets the most rows in a chunk, for a reader that must keep little in memory.
    pub fn in_chunks_of(self, chunk_rows: usize) -> Self {
        Self { chunk_rows, ..self }
    }

    /// Returns the number of rows.
    pub fn rows(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows().max(0) as u64
    }

    /// Returns whether the table has a column, even one that is not being read.
    pub fn has(&self, column: &str) -> bool {
        self.metadata.schema().column_with_name(column).is_some()
    }

    /// Calls `take` with each chunk that has some of the sorted `rows`, and with their indices in
    /// that chunk. Returns the results in the order of the chunks.
    ///
    /// Row groups are read in parallel, and those without a wanted row are skipped.
    pub fn pick<T: Send>(
        &self,
        rows: &[u32],
        take: impl Fn(&Chunk, &[usize]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let by_group: Vec<Vec<T>> = self
            .row_groups()
            .par_iter()
            .map(|group| self.pick_in_group(group, rows, &take))
            .collect::<Result<_>>()?;
        Ok(by_group.into_iter().flatten().collect())
    }

    fn pick_in_group<T>(
        &self,
        group: &RowGroup,
        rows: &[u32],
        take: impl Fn(&Chunk, &[usize]) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        if rows_within(rows, group.first_row, group.rows).is_empty() {
            return Ok(results);
        }
        let mut first_row = group.first_row;
        for chunk in self.chunks(vec![group.index])? {
            let chunk = chunk?;
            let wanted = rows_within(rows, first_row, chunk.rows());
            if !wanted.is_empty() {
                let indices: Vec<usize> =
                    wanted.iter().map(|row| *row as usize - first_row).collect();
                results.push(take(&chunk, &indices)?);
            }
            first_row += chunk.rows();
        }
        Ok(results)
    }

    fn row_groups(&self) -> Vec<RowGroup> {
        let mut groups = Vec::new();
        let mut first_row = 0;
        for (index, group) in self.metadata.metadata().row_groups().iter().enumerate() {
            let rows = group.num_rows() as usize;
            groups.push(RowGroup {
                index,
                first_row,
                rows,
            });
            first_row += rows;
        }
        groups
    }

    /// Returns the chunks of the row groups with the given indices.
    fn chunks(&self, groups: Vec<usize>) -> Result<impl Iterator<Item = Result<Chunk>>> {
        let path = &self.path;
        let file = File::open(path).reading(path)?;
        let batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone())
                .with_projection(self.columns.clone())
                .with_row_groups(groups)
                .with_batch_size(self.chunk_rows)
                .build()
                .map_err(|cause| damaged(path, cause))?;
        Ok(batches.map(move |batch| match batch {
            Ok(columns) => Ok(Chunk::new(path, columns)),
            Err(cause) => Err(damaged(path, cause)),
        }))
    }

    /// Sends every chunk, or as many as the receiver takes before it is dropped.
    fn send_chunks(&self, sender: &SyncSender<Result<Chunk>>) -> Result<()> {
        let all_groups = (0..self.metadata.metadata().num_row_groups()).collect();
        for chunk in self.chunks(all_groups)? {
            if sender.send(chunk).is_err() {
                break;
            }
        }
        Ok(())
    }
}

impl IntoIterator for TableReader {
    type Item = Result<Chunk>;
    type IntoIter = mpsc::IntoIter<Result<Chunk>>;

    /// Starts a thread that decodes the next chunk while the caller works on the current one.
    fn into_iter(self) -> Self::IntoIter {
        let (sender, receiver) = mpsc::sync_channel(1);
        std::thread::spawn(move || {
            // If a panic just closed the channel, that would pass for the end of the table.
            let result = catch_panic(|| self.send_chunks(&sender))
                .unwrap_or_else(|message| Err(damaged(&self.path, message)));
            if let Err(error) = result {
                // The receiver may be gone, and then nobody needs the error.
                let _ = sender.send(Err(error));
            }
        });
        receiver.into_iter()
    }
}

/// Returns those of the sorted `rows` that are among the `count` rows from `first`.
fn rows_within(rows: &[u32], first: usize, count: usize) -> &[u32] {
    let start = rows.partition_point(|row| (*row as usize) < first);
    let end = rows.partition_point(|row| (*row as usize) < first + count);
    &rows[start..end]
}

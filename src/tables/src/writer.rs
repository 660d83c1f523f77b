//! Writes a table a row at a time.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use pipe_messages::{Error, OnPath, Result};

use crate::column_builder::{Cell, ColumnBuilder};
use crate::schemas::Kind;

/// Rows go to the encoder in chunks of this many, or sooner if they have [`CHUNK_TEXT_BYTES`].
const CHUNK_ROWS: usize = 8192;
const CHUNK_TEXT_BYTES: usize = 64 << 20;
/// The size of a row group, which is held in memory until it is complete.
const GROUP_ROWS: usize = 16 * CHUNK_ROWS;

/// Writes a Parquet file. The same rows always give the same bytes.
pub struct TableWriter {
    path: PathBuf,
    schema: SchemaRef,
    /// This is unset once the encoder has finished or failed.
    encoder: Option<Encoder>,
    annotations: Vec<KeyValue>,
    rows: u64,
    /// The rows that have not gone to the encoder yet.
    pending: Vec<ColumnBuilder>,
    pending_rows: usize,
    pending_text_bytes: usize,
}

impl TableWriter {
    /// Creates the file at `path`, for a table with the given `columns`.
    pub fn create(path: &Path, columns: &[(&str, Kind)]) -> Result<Self> {
        Self::with_group_rows(path, columns, GROUP_ROWS)
    }

    /// Does what [`Self::create`] does, with row groups so small that a long table takes no more
    /// memory than a short one.
    pub fn create_streaming(path: &Path, columns: &[(&str, Kind)]) -> Result<Self> {
        Self::with_group_rows(path, columns, CHUNK_ROWS)
    }

    fn with_group_rows(path: &Path, columns: &[(&str, Kind)], group_rows: usize) -> Result<Self> {
        let mut fields = Vec::new();
        let mut builders = Vec::new();
        for &(name, kind) in columns {
            let data_type = ColumnBuilder::new(kind).take().data_type().clone();
            let is_nullable = matches!(kind, Kind::OptionalReal);
            fields.push(Field::new(name, data_type, is_nullable));
            builders.push(ColumnBuilder::new(kind));
        }
        let schema = Arc::new(Schema::new(fields));
        let file = File::create(path).writing(path)?;
        let writer =
            ArrowWriter::try_new_with_options(file, schema.clone(), writer_options(group_rows))
                .map_err(to_io_error)
                .writing(path)?;
        Ok(Self {
            path: path.to_owned(),
            schema,
            encoder: Some(Encoder::start(writer)),
            annotations: Vec::new(),
            rows: 0,
            pending: builders,
            pending_rows: 0,
            pending_text_bytes: 0,
        })
    }

    /// Adds an entry to the file's key-value metadata.
    pub fn annotate(&mut self, key: &str, value: String) {
        self.annotations.push(KeyValue::new(key.to_owned(), value));
    }

    /// Returns the number of rows so far.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Adds a row. Cells beyond the last column are ignored, which suits optional last columns.
    pub fn push(&mut self, row: &[Cell]) -> Result<()> {
        for (column, cell) in self.pending.iter_mut().zip(row) {
            column.push(*cell);
            if let Cell::Text(text) = cell {
                self.pending_text_bytes += text.len();
            }
        }
        self.rows += 1;
        self.pending_rows += 1;
        if self.pending_rows == CHUNK_ROWS || self.pending_text_bytes > CHUNK_TEXT_BYTES {
            self.send_pending()?;
        }
        Ok(())
    }

    /// Completes the file, and returns its number of rows.
    pub fn finish(mut self) -> Result<u64> {
        self.send_pending()?;
        let mut writer = self.join_encoder()?;
        for annotation in self.annotations {
            writer.append_key_value_metadata(annotation);
        }
        writer.close().map_err(to_io_error).writing(&self.path)?;
        Ok(self.rows)
    }

    fn send_pending(&mut self) -> Result<()> {
        self.pending_rows = 0;
        self.pending_text_bytes = 0;
        let columns = self.pending.iter_mut().map(ColumnBuilder::take).collect();
        let chunk = RecordBatch::try_new(self.schema.clone(), columns).map_err(Error::failure)?;
        if let Some(encoder) = &self.encoder
            && encoder.chunks.send(chunk).is_ok()
        {
            return Ok(());
        }
        // The encoder stops taking chunks only when it has failed, so this returns its error.
        self.join_encoder().map(drop)
    }

    fn join_encoder(&mut self) -> Result<ArrowWriter<File>> {
        let encoder = self.encoder.take();
        let encoder = encoder.expect("a writer that has failed is not used again");
        encoder.join().map_err(to_io_error).writing(&self.path)
    }
}

fn writer_options(group_rows: usize) -> ArrowWriterOptions {
    // By default the file names the library's version, so each upgrade would change every digest.
    let properties = WriterProperties::builder()
        .set_created_by("pipe".to_owned())
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(group_rows))
        .build();
    ArrowWriterOptions::new()
        .with_properties(properties)
        .with_skip_arrow_metadata(true)
}

/// A thread that encodes and compresses one chunk while the next is being filled.
struct Encoder {
    chunks: SyncSender<RecordBatch>,
    thread: JoinHandle<Result<ArrowWriter<File>, ParquetError>>,
}

impl Encoder {
    fn start(mut writer: ArrowWriter<File>) -> Self {
        let (chunks, received) = mpsc::sync_channel(1);
        let thread = std::thread::spawn(move || {
            for chunk in received {
                writer.write(&chunk)?;
            }
            Ok(writer)
        });
        Self { chunks, thread }
    }

    /// Waits until every chunk is encoded, and returns the writer.
    fn join(self) -> Result<ArrowWriter<File>, ParquetError> {
        drop(self.chunks);
        match self.thread.join() {
            Ok(result) => result,
            Err(panic) => std::panic::resume_unwind(panic),
        }
    }
}

/// Recovers the I/O error within a Parquet error, so that a full disk gets its remedy.
fn to_io_error(error: ParquetError) -> io::Error {
    let ParquetError::External(inner) = error else {
        return io::Error::other(error);
    };
    match inner.downcast::<io::Error>() {
        Ok(cause) => *cause,
        Err(other) => io::Error::other(other),
    }
}

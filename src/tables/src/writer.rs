use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use arrow::array::{
    ArrayRef, Float64Builder, Int32Builder, Int64Builder, ListBuilder, RecordBatch, StringBuilder,
};
use arrow::datatypes::{Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use pipe_messages::{Error, OnPath, Result};

use crate::schemas::Kind;

const CHUNK_ROWS: usize = 8192;
/// Bounds the memory that a row group takes while it is written.
const GROUP_ROWS: usize = 16 * CHUNK_ROWS;
const CHUNK_TEXT_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Whole(u64),
    Real(f64),
    OptionalReal(Option<f64>),
    Text(&'a str),
    Texts(&'a [String]),
    Ids(&'a [u32]),
}

enum Builder {
    Whole(Int64Builder),
    Real(Float64Builder),
    Text(StringBuilder),
    Texts(ListBuilder<StringBuilder>),
    Ids(ListBuilder<Int32Builder>),
}

impl Builder {
    fn new(kind: Kind) -> Self {
        match kind {
            Kind::Whole => Self::Whole(Int64Builder::new()),
            Kind::Real | Kind::OptionalReal => Self::Real(Float64Builder::new()),
            Kind::Text => Self::Text(StringBuilder::new()),
            Kind::Texts => Self::Texts(ListBuilder::new(StringBuilder::new())),
            Kind::Ids => Self::Ids(ListBuilder::new(Int32Builder::new())),
        }
    }

    fn push(&mut self, cell: Cell) {
        match (self, cell) {
            (Self::Whole(column), Cell::Whole(value)) => column.append_value(value as i64),
            (Self::Real(column), Cell::Real(value)) => column.append_value(value),
            (Self::Real(column), Cell::OptionalReal(value)) => column.append_option(value),
            (Self::Text(column), Cell::Text(value)) => column.append_value(value),
            (Self::Texts(column), Cell::Texts(texts)) => {
                column.append_value(texts.iter().map(Some))
            }
            (Self::Ids(column), Cell::Ids(ids)) => {
                column.values().append_slice(bytemuck::cast_slice(ids));
                column.append(true);
            }
            _ => unreachable!("a stage writes each cell as its schema has it"),
        }
    }

    fn take(&mut self) -> ArrayRef {
        match self {
            Self::Whole(column) => Arc::new(column.finish()),
            Self::Real(column) => Arc::new(column.finish()),
            Self::Text(column) => Arc::new(column.finish()),
            Self::Texts(column) => Arc::new(column.finish()),
            Self::Ids(column) => Arc::new(column.finish()),
        }
    }
}

/// The same rows always give the same bytes.
pub struct TableWriter {
    path: PathBuf,
    schema: SchemaRef,
    /// Unset once the last chunk has been sent.
    encoder: Option<Encoder>,
    annotations: Vec<KeyValue>,
    columns: Vec<Builder>,
    rows: u64,
    /// Rows and bytes of text that the writer has yet to see.
    pending: (usize, usize),
}

/// Encodes and compresses on a thread of its own, while the next chunk is made.
struct Encoder {
    chunks: SyncSender<RecordBatch>,
    thread: JoinHandle<Result<ArrowWriter<File>, ParquetError>>,
}

impl Encoder {
    fn start(mut writer: ArrowWriter<File>) -> Self {
        let (chunks, received) = mpsc::sync_channel(1);
        let encode = move || {
            received
                .iter()
                .try_for_each(|chunk| writer.write(&chunk))
                .map(|()| writer)
        };
        Self {
            chunks,
            thread: std::thread::spawn(encode),
        }
    }
}

impl TableWriter {
    pub fn create(path: &Path, columns: &[(&str, Kind)]) -> Result<Self> {
        let field = |(name, kind): &(&str, Kind)| {
            Field::new(
                *name,
                Builder::new(*kind).take().data_type().clone(),
                matches!(kind, Kind::OptionalReal),
            )
        };
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
        // The library's version in the file would make every upgrade of it look like a changed output.
        let properties = WriterProperties::builder()
            .set_created_by("pipe".to_owned())
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_row_count(Some(GROUP_ROWS));
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(
            File::create(path).writing(path)?,
            schema.clone(),
            options,
        );
        let columns = columns
            .iter()
            .map(|(_, kind)| Builder::new(*kind))
            .collect();
        let encoder = Some(Encoder::start(written(writer, path)?));
        Ok(Self {
            path: path.to_owned(),
            schema,
            encoder,
            annotations: Vec::new(),
            columns,
            rows: 0,
            pending: (0, 0),
        })
    }

    /// Adds to the file's key-value metadata.
    pub fn annotate(&mut self, key: &str, value: String) {
        self.annotations.push(KeyValue::new(key.to_owned(), value));
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Cells beyond the last column are left out.
    pub fn push(&mut self, row: &[Cell]) -> Result<()> {
        for (column, cell) in self.columns.iter_mut().zip(row) {
            column.push(*cell);
            self.pending.1 += if let Cell::Text(text) = cell {
                text.len()
            } else {
                0
            };
        }
        self.rows += 1;
        self.pending.0 += 1;
        if self.pending.0 == CHUNK_ROWS || self.pending.1 > CHUNK_TEXT_BYTES {
            self.hand_over()
        } else {
            Ok(())
        }
    }

    /// Returns the number of rows.
    pub fn finish(mut self) -> Result<u64> {
        self.hand_over()?;
        let mut writer = self.wait()?;
        self.annotations
            .into_iter()
            .for_each(|annotation| writer.append_key_value_metadata(annotation));
        written(writer.close(), &self.path).map(|_| self.rows)
    }

    fn wait(&mut self) -> Result<ArrowWriter<File>> {
        let Encoder { chunks, thread } = self
            .encoder
            .take()
            .expect("a writer that has failed is not used again");
        drop(chunks);
        written(
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            &self.path,
        )
    }

    fn hand_over(&mut self) -> Result<()> {
        self.pending = (0, 0);
        let columns = self.columns.iter_mut().map(Builder::take).collect();
        let chunk = RecordBatch::try_new(self.schema.clone(), columns).map_err(Error::failure)?;
        match self
            .encoder
            .as_ref()
            .map(|encoder| encoder.chunks.send(chunk))
        {
            Some(Ok(())) => Ok(()),
            _ => self.wait().map(drop),
        }
    }
}

/// Unwraps an I/O error, so that a full disk gets its remedy.
fn written<T>(result: Result<T, ParquetError>, path: &Path) -> Result<T> {
    let cause = |error| match error {
        ParquetError::External(inner) => inner
            .downcast::<io::Error>()
            .map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    };
    result.map_err(cause).writing(path)
}

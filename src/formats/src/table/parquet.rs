//! Reads other tools' Parquet files.
//!
//! Columns are read as bytes, which serves every string type, whether nested in a struct or not.

use parquet::basic::Type;
use parquet::column::reader::{ColumnReaderImpl, get_typed_column_reader};
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};
use pipe_messages::{Error, Result};

use super::columns::Columns;
use super::parquet_depth::check_depth;
use super::record::Record;
use crate::bytes::Source;
use crate::errors::catch_damage;
use crate::limits;
use crate::request::Request;
use crate::row::{Fault, OnRow};

/// Each column is decoded this many rows at a time.
const CHUNK_ROWS: usize = 1024;

/// Gives a row for each of the table's rows.
pub fn read(file: &Source, request: &Request, on_row: OnRow) -> Result<()> {
    let file = &file.with_own_budget().seekable(request)?;
    check_depth(file.file()?, &file.name)?;
    let handle = file.file()?;
    let table = catch_damage(&file.name, || SerializedFileReader::new(handle))?;
    let schema = table.metadata().file_metadata().schema_descr().columns();
    let columns = find_columns(schema, &file.name, request)?;

    let mut line = 0;
    for group in 0..table.num_row_groups() {
        let group = catch_damage(&file.name, || table.get_row_group(group))?;
        let mut readers = Vec::new();
        for column in columns.used() {
            if holds_text(&schema[column]) {
                readers.push(TextColumn::open(&*group, column, &schema[column], file)?);
            }
        }
        let mut rows_left = group.metadata().num_rows().max(0) as usize;
        while rows_left > 0 {
            let rows = rows_left.min(CHUNK_ROWS);
            for reader in &mut readers {
                catch_damage(&file.name, || reader.read_chunk(rows))?;
            }
            for row in 0..rows {
                line += 1;
                let record = record_at(&readers, row, line, schema.len(), file)?;
                on_row(columns.row(record, &file.name, request))?;
            }
            rows_left -= rows;
        }
    }
    Ok(())
}

fn find_columns(schema: &[ColumnDescPtr], file: &str, request: &Request) -> Result<Columns> {
    let paths: Vec<String> = schema.iter().map(|column| column.path().string()).collect();
    let names: Vec<&str> = paths.iter().map(String::as_str).collect();
    let columns = Columns::require(&names, &|column| holds_text(&schema[column]), file, request)?;
    for &column in std::iter::once(&columns.source).chain(&columns.targets) {
        if !holds_text(&schema[column]) {
            let name = names[column];
            let problem = format!("{file}: the column `{name}` does not hold one text a row");
            return Err(Error::usage(problem)
                .remedy("set `columns` to the source's and the target's names"));
        }
    }
    Ok(columns)
}

/// Returns whether a column holds bytes, and is not within a list.
fn holds_text(column: &ColumnDescriptor) -> bool {
    column.physical_type() == Type::BYTE_ARRAY && column.max_rep_level() == 0
}

/// Makes a record with `width` cells of one `row` in the readers' current chunk.
fn record_at(
    readers: &[TextColumn],
    row: usize,
    line: u64,
    width: usize,
    file: &Source,
) -> Result<Record> {
    let mut record = Record {
        line,
        cells: vec![None; width],
        fault: None,
    };
    for reader in readers {
        let Some(bytes) = &reader.chunk[row] else {
            continue;
        };
        if bytes.len() > limits::RECORD_BYTES {
            return Err(limits::record_too_large(&file.name, line));
        }
        // A dictionary can repeat one long text at no cost in the file.
        file.spend(bytes.len())?;
        if bytes.as_utf8().is_err() {
            record.fault = Some(Fault::InvalidUtf8);
        }
        record.cells[reader.index] = Some(String::from_utf8_lossy(bytes.data()).into_owned());
    }
    // Rows of nulls cost nothing in the file either.
    file.spend(1)?;
    Ok(record)
}

/// Reads one column of a row group, a chunk at a time.
struct TextColumn {
    index: usize,
    reader: ColumnReaderImpl<ByteArrayType>,
    /// The definition level of a value that is not null. It is 0 if the column has no nulls.
    defined_level: i16,
    chunk: Vec<Option<ByteArray>>,
}

impl TextColumn {
    fn open(
        group: &dyn RowGroupReader,
        index: usize,
        descriptor: &ColumnDescriptor,
        file: &Source,
    ) -> Result<Self> {
        let unpacked_bytes = catch_damage(&file.name, || {
            Ok::<_, ParquetError>(group.metadata().column(index).uncompressed_size())
        })?;
        file.spend(unpacked_bytes.max(0) as usize)?;
        let reader = catch_damage(&file.name, || {
            group.get_column_reader(index).map(get_typed_column_reader)
        })?;
        Ok(Self {
            index,
            reader,
            defined_level: descriptor.max_def_level(),
            chunk: Vec::new(),
        })
    }

    /// Replaces the chunk with the next `rows` cells.
    fn read_chunk(&mut self, rows: usize) -> Result<(), ParquetError> {
        let mut levels = Vec::new();
        let mut values = Vec::new();
        let (rows_read, _, _) =
            self.reader
                .read_records(rows, Some(&mut levels), None, &mut values)?;
        if rows_read != rows {
            let problem = "a column has fewer rows than its table";
            return Err(ParquetError::General(problem.to_owned()));
        }
        if self.defined_level == 0 {
            levels = vec![0; rows];
        }
        // A null has a level, but no value.
        let mut values = values.into_iter();
        self.chunk.clear();
        for &level in &levels[..rows] {
            let is_defined = level == self.defined_level;
            self.chunk
                .push(if is_defined { values.next() } else { None });
        }
        Ok(())
    }
}

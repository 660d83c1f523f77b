//! Other tools' Parquet files. Columns are read as bytes, which serves every string type and nesting in a struct alike.

use parquet::basic::Type;
use parquet::column::reader::{ColumnReaderImpl, get_typed_column_reader};
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use pipe_messages::{Error, Result};

use super::Record;
use super::columns::Columns;
use crate::panics::guarded;
use crate::row::Take;
use crate::{Fault, Request, Source, limits};

const CHUNK_ROWS: usize = 1024;

pub fn read(file: &Source, request: &Request, take: Take) -> Result<()> {
    let (whole, name) = (file.for_one_reading().seekable(request)?, &file.name);
    let handle = whole.file()?;
    let table = guarded(name, || SerializedFileReader::new(handle))?;
    let leaves = table.metadata().file_metadata().schema_descr().columns();
    let paths: Vec<_> = leaves.iter().map(|leaf| leaf.path().string()).collect();
    let holds_text = |column: &usize| {
        leaves[*column].physical_type() == Type::BYTE_ARRAY && leaves[*column].max_rep_level() == 0
    };
    let names: Vec<_> = paths.iter().map(String::as_str).collect();
    let columns = Columns::require(&names, &|column| holds_text(&column), name, request)?;
    if let Some(column) = [columns.source]
        .iter()
        .chain(&columns.targets)
        .find(|column| !holds_text(column))
    {
        return Err(Error::usage(format!(
            "{name}: the column `{}` does not hold one text a row",
            paths[*column]
        ))
        .remedy("set `columns` to the source's and the target's names"));
    }
    let used: Vec<_> = columns.used().filter(holds_text).collect();
    let mut line = 0;
    for group in 0..table.num_row_groups() {
        let group = guarded(name, || table.get_row_group(group))?;
        let open = |column: &usize| {
            let pages = guarded(name, || {
                Ok::<_, ParquetError>(group.metadata().column(*column).uncompressed_size())
            })?;
            whole.spend(pages.max(0) as usize)?;
            guarded(name, || {
                group
                    .get_column_reader(*column)
                    .map(get_typed_column_reader::<ByteArrayType>)
            })
        };
        let mut readers: Vec<_> = used.iter().map(open).collect::<Result<_>>()?;
        let mut left = group.metadata().num_rows().max(0) as usize;
        while left > 0 {
            let rows = left.min(CHUNK_ROWS);
            let next = |(reader, column): (_, &usize)| {
                guarded(name, || {
                    cells(reader, leaves[*column].max_def_level(), rows)
                })
            };
            let chunk: Vec<_> = readers
                .iter_mut()
                .zip(&used)
                .map(next)
                .collect::<Result<_>>()?;
            for row in 0..rows {
                line += 1;
                let mut record = Record {
                    line,
                    cells: vec![None; leaves.len()],
                    fault: None,
                };
                for (column, bytes) in used
                    .iter()
                    .zip(&chunk)
                    .filter_map(|(column, cells)| Some((column, cells[row].as_ref()?)))
                {
                    if bytes.len() > limits::RECORD_BYTES {
                        return Err(limits::record_too_large(name, line));
                    }
                    // A dictionary can repeat one long text at no cost in the file.
                    whole.spend(bytes.len())?;
                    record.fault = record
                        .fault
                        .or(bytes.as_utf8().is_err().then_some(Fault::InvalidUtf8));
                    record.cells[*column] =
                        Some(String::from_utf8_lossy(bytes.data()).into_owned());
                }
                whole.spend(1)?;
                take(columns.row(record, name, request))?;
            }
            left -= rows;
        }
    }
    Ok(())
}

/// A value is null unless it is defined down to the level `present`.
fn cells(
    reader: &mut ColumnReaderImpl<ByteArrayType>,
    present: i16,
    rows: usize,
) -> Result<Vec<Option<ByteArray>>, ParquetError> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    if reader
        .read_records(rows, Some(&mut levels), None, &mut values)?
        .0
        != rows
    {
        return Err(ParquetError::General(
            "a column has fewer rows than its table".to_owned(),
        ));
    }
    let mut values = values.into_iter();
    Ok((0..rows)
        .map(|row| {
            (present == 0 || levels[row] == present)
                .then(|| values.next())
                .flatten()
        })
        .collect())
}

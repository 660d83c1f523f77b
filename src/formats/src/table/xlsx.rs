//! Reads spreadsheets.

use std::fs::File;
use std::io::BufReader;
use std::sync::Arc;

use calamine::{Cell, DataRef, DataType, Reader, SheetType, Xlsx, XlsxCellReader};
use pipe_messages::{Error, Result, words};

use super::grid::{self, SurplusCells};
use super::header::find_named_header;
use super::record::{Record, take_sample, without_blanks};
use crate::bytes::Source;
use crate::errors::catch_damage;
use crate::limits;
use crate::request::Request;
use crate::row::OnRow;

type Workbook = Xlsx<BufReader<File>>;

/// Gives the rows of every sheet whose header names both sides, or else of the only one with cells.
pub fn read(file: &Source, request: &Request, on_row: OnRow) -> Result<()> {
    let file = &file.with_own_budget().seekable(request)?;
    file.check_zip_size(request)?;
    let handle = BufReader::new(file.file()?);
    let mut workbook = catch_damage(&file.name, || Workbook::new(handle)).map_err(|error| {
        error.remedy("if it is not a damaged spreadsheet, save it as XLSX or CSV")
    })?;

    let sheets = choose_sheets(&mut workbook, file, request)?;
    for sheet in &sheets {
        let name = if sheets.len() > 1 {
            format!("{}/{sheet}", file.name).into()
        } else {
            Arc::clone(&file.name)
        };
        let records = SheetRecords::open(&mut workbook, sheet, file)?;
        grid::read(records, &name, SurplusCells::AreIgnored, request, on_row)?;
    }
    Ok(())
}

fn choose_sheets(workbook: &mut Workbook, file: &Source, request: &Request) -> Result<Vec<String>> {
    let name = &file.name;
    let sheets = worksheet_names(workbook);
    if let Some(wanted) = &request.hints.sheet {
        if !sheets.contains(wanted) {
            return Err(Error::usage(format!("{name} has no sheet `{wanted}`"))
                .remedy(words::suggest(wanted, &sheets)));
        }
        return Ok(vec![wanted.clone()]);
    }

    let mut with_header = Vec::new();
    let mut without_header = Vec::new();
    for sheet in sheets {
        let records = SheetRecords::open(workbook, &sheet, file)?;
        let sample = take_sample(&mut without_blanks(records))?;
        if find_named_header(&sample, name, request)?.is_some() {
            with_header.push(sheet);
        } else if !sample.is_empty() {
            without_header.push(sheet);
        }
    }

    if with_header.is_empty() {
        if without_header.len() > 1 {
            let languages = request.both_languages();
            let problem = format!("no sheet of {name} has a header that names {languages}");
            let remedy = format!("set `sheet` to one of `{}`", without_header.join("`, `"));
            return Err(Error::usage(problem).remedy(remedy));
        }
        return Ok(without_header);
    }
    for sheet in without_header {
        let note = format!("left out the sheet `{sheet}` of {name}, which has no such header");
        request.progress.note(&note);
    }
    Ok(with_header)
}

/// Returns the names of the sheets that have cells, as opposed to charts and macros.
fn worksheet_names(workbook: &Workbook) -> Vec<String> {
    let sheets = workbook.sheets_metadata().iter();
    let worksheets = sheets.filter(|sheet| sheet.typ == SheetType::WorkSheet);
    worksheets.map(|sheet| sheet.name.clone()).collect()
}

/// An iterator over a sheet's rows. It streams the cells, since the size that a sheet states may be
/// a million rows of nothing.
struct SheetRecords<'a> {
    cells: XlsxCellReader<'a, BufReader<File>>,
    file: &'a Source,
    /// The row that the last cell belonged to. It is unset after the end of the sheet.
    current: Option<Record>,
}

impl<'a> SheetRecords<'a> {
    fn open(workbook: &'a mut Workbook, sheet: &str, file: &'a Source) -> Result<Self> {
        Ok(Self {
            cells: catch_damage(&file.name, || workbook.worksheet_cells_reader(sheet))?,
            file,
            current: Some(Record::default()),
        })
    }

    fn read(&mut self) -> Result<Option<Record>> {
        let Some(mut record) = self.current.take() else {
            return Ok(None);
        };
        while let Some(cell) = catch_damage(&self.file.name, || self.cells.next_cell())? {
            let (row, _) = cell.get_position();
            let line = u64::from(row) + 1;
            if line != record.line {
                let mut next = Record {
                    line,
                    ..Record::default()
                };
                self.add_cell(&mut next, &cell)?;
                self.current = Some(next);
                break;
            }
            self.add_cell(&mut record, &cell)?;
        }
        Ok(Some(record))
    }

    fn add_cell(&self, record: &mut Record, cell: &Cell<DataRef>) -> Result<()> {
        let (_, column) = cell.get_position();
        let column = column as usize;
        if column < limits::COLUMNS
            && let Some(text) = cell_text(cell.get_value())
        {
            // Many cells can share one long text at no cost in the file.
            self.file.spend(text.len())?;
            if record.cells.len() <= column {
                record.cells.resize(column + 1, None);
            }
            record.cells[column] = Some(text);
        }
        Ok(())
    }
}

impl Iterator for SheetRecords<'_> {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        self.read().transpose()
    }
}

/// Returns a cell's text. A cell that was taken for a date has lost its text, and counts as empty.
fn cell_text(value: &DataRef) -> Option<String> {
    match value {
        DataRef::Bool(flag) => Some(flag.to_string().to_uppercase()),
        DataRef::DateTime(_) | DataRef::Error(_) | DataRef::Empty => None,
        other => other.as_string(),
    }
}

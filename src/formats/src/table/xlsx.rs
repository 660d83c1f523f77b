//! Spreadsheets: every sheet whose header names both languages, or else the only one that has any cells.

use std::fs::File;
use std::io::BufReader;

use calamine::{DataRef, DataType, Reader, SheetType, Xlsx};
use pipe_messages::{Error, Result, words};

use super::{Record, header};
use crate::panics::guarded;
use crate::row::Take;
use crate::{Request, Source, limits};

type Workbook = Xlsx<BufReader<File>>;

pub fn read(file: &Source, request: &Request, take: Take) -> Result<()> {
    let (whole, name) = (file.for_one_reading().seekable(request)?, &file.name);
    whole.check_zip_size(request)?;
    let handle = BufReader::new(whole.file()?);
    let mut workbook = guarded(name, || Workbook::new(handle)).map_err(|error| {
        error.remedy("if it is not a damaged spreadsheet, save it as XLSX or CSV")
    })?;
    let sheets = choose_sheets(&mut workbook, &whole, request)?;
    for sheet in &sheets {
        let name = if sheets.len() > 1 {
            format!("{name}/{sheet}").into()
        } else {
            name.clone()
        };
        super::read_grid(
            records(&mut workbook, sheet, &whole)?,
            &name,
            false,
            request,
            take,
        )?;
    }
    Ok(())
}

fn choose_sheets(workbook: &mut Workbook, file: &Source, request: &Request) -> Result<Vec<String>> {
    let sheets = workbook
        .sheets_metadata()
        .iter()
        .filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let (all, name): (Vec<_>, _) = (sheets.map(|sheet| sheet.name.clone()).collect(), &file.name);
    if let Some(wanted) = &request.hints.sheet {
        let found = all
            .iter()
            .find(|sheet| *sheet == wanted)
            .map(|sheet| vec![sheet.clone()]);
        return found.ok_or_else(|| {
            Error::usage(format!("{name} has no sheet `{wanted}`"))
                .remedy(words::suggest(wanted, &all))
        });
    }
    let (mut headed, mut others) = (Vec::new(), Vec::new());
    for sheet in all {
        let sample = super::sample(&mut super::without_blanks(records(workbook, &sheet, file)?))?;
        match header::named(&sample, name, request)? {
            Some(_) => headed.push(sheet),
            None if sample.is_empty() => {}
            None => others.push(sheet),
        }
    }
    if headed.is_empty() && others.len() > 1 {
        return Err(Error::usage(format!(
            "no sheet of {name} has a header that names {}",
            request.both_languages()
        ))
        .remedy(format!("set `sheet` to one of `{}`", others.join("`, `"))));
    } else if headed.is_empty() {
        return Ok(others);
    }
    for sheet in others {
        request.progress.note(&format!(
            "left out the sheet `{sheet}` of {name}, which has no such header"
        ));
    }
    Ok(headed)
}

/// Streams cells, since a sheet's stated size may be a million rows of nothing.
fn records<'a>(
    workbook: &'a mut Workbook,
    sheet: &str,
    file: &'a Source,
) -> Result<impl Iterator<Item = Result<Record>> + use<'a>> {
    let mut cells = guarded(&file.name, || workbook.worksheet_cells_reader(sheet))?;
    let mut open = Some(Record::default());
    let mut next = move || {
        while let Some(record) = &mut open {
            let Some(cell) = guarded(&file.name, || cells.next_cell())? else {
                return Ok(open.take());
            };
            let (line, column) = (
                u64::from(cell.get_position().0) + 1,
                cell.get_position().1 as usize,
            );
            let finished = (line != record.line).then(|| {
                std::mem::replace(
                    record,
                    Record {
                        line,
                        ..Record::default()
                    },
                )
            });
            if let Some(text) = text(cell.get_value()).filter(|_| column < limits::COLUMNS) {
                // Many cells can share one long text.
                file.spend(text.len())?;
                record
                    .cells
                    .resize(record.cells.len().max(column + 1), None);
                record.cells[column] = Some(text);
            }
            if finished.is_some() {
                return Ok(finished);
            }
        }
        Ok(None)
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}

/// A cell that a spreadsheet took for a date has lost its text, and so counts as empty.
fn text(value: &DataRef) -> Option<String> {
    match value {
        DataRef::Bool(flag) => Some(flag.to_string().to_uppercase()),
        DataRef::DateTime(_) | DataRef::Error(_) | DataRef::Empty => None,
        other => other.as_string(),
    }
}

//! Groups a set's files into parts, and reads each part with the reader for its format.

mod find;
mod names;

use std::fmt::{self, Display};

use pipe_messages::{Error, Result};

use crate::bytes::Source;
use crate::errors::not_utf8;
use crate::format::Format;
use crate::request::Request;
use crate::row::{Fault, OnRow, Row};
use crate::table::{delimited, json, parquet, xlsx};
use crate::{aligned, treebank, xml};

/// Files that are read together: one that holds both sides, or one for each side.
pub struct Part {
    format: Format,
    /// If there are several, they are the source, the target and any further references.
    pub files: Vec<Source>,
}

impl Part {
    /// Calls `on_row` with a row for every record.
    pub fn read(&self, request: &Request, on_row: OnRow) -> Result<()> {
        let on_row = &mut |row: Row| {
            if request.for_scoring {
                refuse_damage(&row)?;
            }
            on_row(row)
        };
        let file = &self.files[0];
        match self.format {
            Format::Text | Format::Unsupported(_) => aligned::read(&self.files, request, on_row),
            Format::Delimited(delimiter) => delimited::read(file, delimiter, request, on_row),
            Format::Json => json::read(file, request, on_row),
            Format::Parquet => parquet::read(file, request, on_row),
            Format::Xlsx => xlsx::read(file, request, on_row),
            Format::Tmx => xml::tmx::read(file, request, on_row),
            Format::Xliff => xml::xliff::read(file, request, on_row),
            Format::WmtXml => xml::wmt::read(file, request, on_row),
            Format::Treebank => treebank::read(file, request, on_row),
        }
    }
}

/// Fails on a damaged row of a dev or test set, since dropping it would change the set's scores.
fn refuse_damage(row: &Row) -> Result<()> {
    match row.fault {
        Some(Fault::InvalidUtf8) => Err(not_utf8(&row.file, row.line)),
        Some(Fault::Malformed) => {
            let problem = format!("{}:{}: this row is malformed", row.file, row.line);
            let remedy = "mend its quotes, fields or entities: dev and test rows are never dropped";
            Err(Error::usage(problem).remedy(remedy))
        }
        _ => Ok(()),
    }
}

impl Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.files.iter().map(|file| &*file.name).collect();
        write!(
            formatter,
            "{} ({})",
            names.join(" and "),
            self.format.name()
        )
    }
}

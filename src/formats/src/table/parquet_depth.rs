//! Refuses a Parquet file whose schema is nested too deeply.
//!
//! Both Parquet libraries build a schema recursively, and a stack overflow cannot be caught. In the
//! file the schema is a flat list, which is read here.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use pipe_messages::{Error, OnPath, Result, catch_panic};
use polars_parquet_format::SchemaElement;
use polars_parquet_format::thrift::protocol::{TCompactInputProtocol, TInputProtocol};

use crate::limits;

/// A file ends with its footer's length and its signature.
const TRAILER_BYTES: i64 = 8;
/// The number of the footer's field that holds the schema.
const SCHEMA_FIELD: i16 = 2;
/// The parser allocates no more than this.
const MOST_ALLOCATED_BYTES: usize = 256 << 20;

/// Checks the Parquet file at `path`. Any other damage is left for its reader to name.
pub fn check_parquet_depth(path: &Path) -> Result<()> {
    let file = File::open(path).reading(path)?;
    check_depth(file, &path.display().to_string())
}

/// Checks an open Parquet file, which errors call `name`.
pub fn check_depth(file: File, name: &str) -> Result<()> {
    if catch_panic(|| is_too_deep(file)) != Ok(Some(true)) {
        return Ok(());
    }
    let problem = format!(
        "{name}: its schema is nested over {} levels deep",
        limits::DEPTH
    );
    Err(Error::usage(problem).remedy("save it as a flat table"))
}

/// Returns `None` if the footer cannot be read.
fn is_too_deep(mut file: File) -> Option<bool> {
    let mut footer_length = [0; 4];
    file.seek(SeekFrom::End(-TRAILER_BYTES)).ok()?;
    file.read_exact(&mut footer_length).ok()?;
    let footer_length = i64::from(u32::from_le_bytes(footer_length));
    file.seek(SeekFrom::End(-TRAILER_BYTES - footer_length))
        .ok()?;

    let mut footer = TCompactInputProtocol::new(BufReader::new(file), MOST_ALLOCATED_BYTES);
    footer.read_struct_begin().ok()?;
    loop {
        let field = footer.read_field_begin().ok()?;
        if field.id? == SCHEMA_FIELD {
            break;
        }
        footer.skip(field.field_type).ok()?;
    }

    // This has, for each open group, how many of its children are still to come.
    let mut children_left: Vec<i32> = Vec::new();
    for _ in 0..footer.read_list_begin().ok()?.size {
        let element = SchemaElement::read_from_in_protocol(&mut footer).ok()?;
        while children_left.pop_if(|left| *left <= 0).is_some() {}
        if let Some(left) = children_left.last_mut() {
            *left -= 1;
        }
        children_left.push(element.num_children.unwrap_or(0));
        if children_left.len() > limits::DEPTH {
            return Some(true);
        }
    }
    Some(false)
}

//! Reads and writes the file of a record, which holds a checksum of its own contents.

use std::path::Path;

use pipe_hash::Digest;
use pipe_messages::Result;
use serde_json::{Value, json};

use crate::disk;
use crate::record::Record;

/// The field that holds the digest of all the others. The first release's records lack it.
const CHECKSUM: &str = "checksum";
/// A record without a checksum has exactly this many fields. One more is a checksum whose name is
/// damaged.
const FIRST_RELEASE_FIELDS: usize = 8;

/// Returns what a record's file holds.
pub fn contents(record: &Record) -> Value {
    let mut fields = json!(record);
    fields[CHECKSUM] = checksum(&fields);
    fields
}

/// Reads a record. One that does not parse, or does not match its checksum, counts as missing.
pub fn read(path: &Path) -> Result<Option<Record>> {
    let Some(Value::Object(mut fields)) = disk::read_json(path)? else {
        return Ok(None);
    };
    let stated_checksum = fields.remove(CHECKSUM);
    let field_count = fields.len();
    let fields = Value::Object(fields);
    let is_intact = match stated_checksum {
        Some(stated) => stated == checksum(&fields),
        None => field_count == FIRST_RELEASE_FIELDS,
    };
    if !is_intact {
        return Ok(None);
    }
    Ok(serde_json::from_value(fields).ok())
}

/// Returns whether the first release wrote the record at `path`.
pub fn is_from_first_release(path: &Path) -> Result<bool> {
    let fields: Option<Value> = disk::read_json(path)?;
    Ok(fields.is_some_and(|fields| fields.get(CHECKSUM).is_none()))
}

fn checksum(fields: &Value) -> Value {
    json!(Digest::of_document(fields))
}

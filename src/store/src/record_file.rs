//! Reads and writes the file of a record, which holds a checksum of its own contents.

use std::path::Path;

use pipe_hash::Digest;
use pipe_messages::Result;
use serde_json::{Value, json};

use crate::disk;
use crate::record::Record;

/// The field that holds the digest of all the others. The first release's records lack it.
const CHECKSUM: &str = "checksum";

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
    let fields = Value::Object(fields);
    if stated_checksum.is_some_and(|stated| stated != checksum(&fields)) {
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

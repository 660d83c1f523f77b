//! What no real corpus comes near. Input past a limit is refused before it can fill the memory or the disk.

use pipe_messages::Error;

pub const LINE_BYTES: u64 = 64 << 20;
/// Of a table's row, a JSON record or an XML unit, which take many times their size once parsed.
pub const RECORD_BYTES: usize = 8 << 20;
/// A spreadsheet's own limit.
pub const COLUMNS: usize = 16_384;
/// Of JSON and XML.
pub const DEPTH: usize = 64;
/// Archives and compressions around one file.
pub const NESTING: usize = 6;
pub const MEMBERS: usize = 100_000;
/// A file may unpack to `EXPANSION` times its size, and `EXPANSION_GRACE` more. Text shrinks 3 to 30 times.
pub const EXPANSION: u64 = 200;
pub const EXPANSION_GRACE: u64 = 32 << 20;
/// Four times what `xz -9` needs.
pub const XZ_MEMORY_KB: u32 = 256 << 10;

pub fn record_too_large(file: &str, line: u64) -> Error {
    Error::usage(format!("{file}:{line}: this record is over {} MB long", RECORD_BYTES >> 20))
        .remedy("give one sentence pair in each record, and look for a quote or bracket that is never closed")
}

pub fn too_deep(file: &str, line: u64) -> Error {
    Error::usage(format!(
        "{file}:{line}: this is nested over {DEPTH} levels deep"
    ))
    .remedy("check that it is a corpus, and that its tags and brackets are closed")
}

pub fn nested_too_often(file: &str) -> Error {
    Error::usage(format!(
        "{file} lies in over {NESTING} layers of archives and compression"
    ))
    .remedy("unpack it first")
}

pub fn expands_too_far(file: &str) -> Error {
    Error::usage(format!("{file} unpacks to over {EXPANSION} times its size"))
        .remedy("if it is a real corpus, unpack it first")
}

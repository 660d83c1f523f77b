//! Limits that no real corpus comes near.
//!
//! Input past a limit is refused before it can fill the memory or the disk.

use pipe_messages::Error;

/// The size of one line of text.
pub const LINE_BYTES: u64 = 64 << 20;
/// The size of a table's row, a JSON record or an XML unit, which grow many times when parsed.
pub const RECORD_BYTES: usize = 8 << 20;
/// The number of a table's columns. Excel has the same limit.
pub const COLUMNS: usize = 16_384;
/// The depth to which JSON, XML and a Parquet schema may be nested.
pub const DEPTH: usize = 64;
/// The number of archives and compressions around one file.
pub const LAYERS: usize = 6;
/// The number of files in an archive.
pub const MEMBERS: usize = 100_000;
/// The memory for xz's dictionary. It is four times what `xz -9` needs.
pub const XZ_MEMORY_KB: u32 = 256 << 10;

/// How many times its size a file may unpack to. Real text shrinks 3 to 30 times.
const EXPANSION: u64 = 200;
/// What a file may unpack to on top of that, since a small file can shrink much more.
const EXPANSION_GRACE: u64 = 32 << 20;

/// Returns how many bytes may be unpacked from `packed_bytes`.
pub fn max_unpacked_bytes(packed_bytes: u64) -> u64 {
    packed_bytes
        .saturating_mul(EXPANSION)
        .saturating_add(EXPANSION_GRACE)
}

/// Returns the error for input past [`LINE_BYTES`].
pub fn line_too_long(file: &str, line: u64) -> Error {
    let megabytes = LINE_BYTES >> 20;
    Error::usage(format!(
        "{file}:{line}: this line is over {megabytes} MB long"
    ))
    .remedy("give one sentence a line, with LF or CRLF line ends")
}

/// Returns the error for input past [`RECORD_BYTES`].
pub fn record_too_large(file: &str, line: u64) -> Error {
    let megabytes = RECORD_BYTES >> 20;
    let problem = format!("{file}:{line}: this record is over {megabytes} MB long");
    Error::usage(problem).remedy(
        "give one sentence pair in each record, and look for a quote or bracket that is never \
         closed",
    )
}

/// Returns the error for input past [`DEPTH`].
pub fn too_deep(file: &str, line: u64) -> Error {
    let problem = format!("{file}:{line}: this is nested over {DEPTH} levels deep");
    Error::usage(problem)
        .remedy("check that it is a corpus, and that its tags and brackets are closed")
}

/// Returns the error for input past [`LAYERS`].
pub fn too_many_layers(file: &str) -> Error {
    let problem = format!("{file} lies in over {LAYERS} layers of archives and compression");
    Error::usage(problem).remedy("unpack it first")
}

/// Returns the error for input past [`max_unpacked_bytes`].
pub fn expands_too_far(file: &str) -> Error {
    Error::usage(format!("{file} unpacks to over {EXPANSION} times its size"))
        .remedy("if it is a real corpus, unpack it first")
}

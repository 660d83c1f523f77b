//! Cuts a file into the parts that travel. A broken transfer goes on with the first missing part.

use pipe_store::Checksum;

/// The size of each part but the last. It belongs to the remote's format.
pub const PART_BYTES: u64 = 8 << 20;
/// How many parts are under way at the same time.
pub const PARTS_AT_ONCE: usize = 8;

/// One part of a file.
pub struct Part {
    pub number: u64,
    /// Where it starts in the file.
    pub offset: u64,
    pub bytes: u64,
}

/// Returns the remote's folder for a file's parts, each of which is named by its number.
pub fn folder_of(file: Checksum) -> String {
    format!("files/{}", file.sha256)
}

/// Returns a file's parts, from the one that has the number `first` on.
pub fn parts_of(file: Checksum, first: u64) -> impl Iterator<Item = Part> {
    (first..file.size.div_ceil(PART_BYTES)).map(move |number| {
        let offset = number * PART_BYTES;
        Part {
            number,
            offset,
            bytes: PART_BYTES.min(file.size - offset),
        }
    })
}

/// How much has travelled.
#[derive(Clone, Copy, Default)]
pub struct Transferred {
    /// The files of which any part has.
    pub files: u64,
    pub bytes: u64,
}

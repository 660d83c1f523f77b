//! Finds two members of one name in a zip file. The `zip` crate shows only the last of them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use pipe_messages::words;

// This is the layout of an entry of the central directory, which its name follows.
const SIGNATURE: &[u8] = b"PK\x01\x02";
const ENTRY_BYTES: usize = 46;
const CRC: Range<usize> = 16..20;
const NAME_LENGTH_AT: usize = 28;
const EXTRA_LENGTH_AT: usize = 30;
const COMMENT_LENGTH_AT: usize = 32;

/// Returns a name that the directory at `start` lists twice with different checksums.
pub fn repeated_name(file: File, start: u64) -> io::Result<Option<String>> {
    let mut reader = BufReader::new(file);
    reader.seek(SeekFrom::Start(start))?;
    let mut checksums = HashMap::new();
    let mut entry = [0; ENTRY_BYTES];
    // The record that ends the directory may be shorter than an entry.
    while reader.read_exact(&mut entry).is_ok() && entry.starts_with(SIGNATURE) {
        let length_at = |offset: usize| u16::from_le_bytes([entry[offset], entry[offset + 1]]);
        let mut name = vec![0; length_at(NAME_LENGTH_AT).into()];
        reader.read_exact(&mut name)?;
        reader.seek_relative(length_at(EXTRA_LENGTH_AT).into())?;
        reader.seek_relative(length_at(COMMENT_LENGTH_AT).into())?;

        let earlier = checksums.insert(name.clone(), entry[CRC].to_vec());
        if earlier.is_some_and(|checksum| checksum != entry[CRC]) {
            return Ok(Some(words::file_name(&name)));
        }
    }
    Ok(None)
}

//! Estimates how much text a file holds, from its first megabyte.

use std::io::Read;

use pipe_messages::Result;

use super::source::Source;

const SAMPLE_BYTES: u64 = 1 << 20;

/// An estimate of how much text a file holds.
#[derive(Clone, Copy)]
pub struct Volume {
    /// The bytes of text, after decompression and without markup.
    pub bytes: f64,
    /// The lines that have any text. It is unset for a format without lines, such as Parquet.
    pub lines: Option<f64>,
    /// Whether it is XML or SGML, where a line seldom has more than one side of a pair.
    pub has_markup: bool,
}

impl Volume {
    /// Returns the usual volume of a compressed file that cannot be looked into.
    pub fn of_compressed(file_bytes: u64) -> Self {
        Self {
            bytes: 3.0 * file_bytes as f64,
            lines: None,
            has_markup: false,
        }
    }
}

impl Source {
    /// Estimates the file's volume by scaling up that of its start.
    pub fn volume(&self) -> Result<Volume> {
        let file_bytes = self.size()?;
        let content = self.open()?;
        let head = content.head;
        if head.starts_with(b"PK\x03\x04") || head.starts_with(b"PAR1") {
            return Ok(Volume::of_compressed(file_bytes));
        }
        let mut sample = Vec::new();
        let mut start = content.stream.take(SAMPLE_BYTES);
        start
            .read_to_end(&mut sample)
            .map_err(|cause| self.error(cause))?;
        let scale = file_bytes as f64 / content.packed_bytes.get().max(1) as f64;

        let has_markup = head.trim_ascii_start().starts_with(b"<");
        let mut bytes = 0;
        let mut lines = 0;
        for line in sample.split(|byte| *byte == b'\n') {
            let length = if has_markup {
                length_without_tags(line)
            } else {
                line.trim_ascii().len()
            };
            bytes += length;
            lines += usize::from(length > 0);
        }
        Ok(Volume {
            bytes: scale * bytes as f64,
            lines: Some(scale * lines as f64),
            has_markup,
        })
    }
}

fn length_without_tags(line: &[u8]) -> usize {
    let mut length = 0;
    for text_and_tag in line.split(|byte| *byte == b'>') {
        let text_end = memchr::memchr(b'<', text_and_tag).unwrap_or(text_and_tag.len());
        length += text_and_tag[..text_end].trim_ascii().len();
    }
    length
}

//! Estimates how much text a file holds, from its first megabyte.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use pipe_messages::{OnPath, Result};

use super::Source;

const SAMPLE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Volume {
    /// The bytes of text, after decompression and without markup.
    pub bytes: f64,
    /// The lines that have any text. It is unset for a format that has no lines, such as zip or Parquet.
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
    pub fn volume(&self) -> Result<Volume> {
        let file_bytes = self.file()?.metadata().reading(&self.path)?.len();
        let consumed = Arc::new(AtomicU64::new(0));
        let (head, content, _) = self.open_counting(&consumed)?;
        if head.starts_with(b"PK\x03\x04") || head.starts_with(b"PAR1") {
            return Ok(Volume::of_compressed(file_bytes));
        }
        let mut sample = Vec::new();
        content
            .take(SAMPLE_BYTES)
            .read_to_end(&mut sample)
            .map_err(|cause| self.error(cause))?;
        let scale = file_bytes as f64 / consumed.load(Ordering::Relaxed).max(1) as f64;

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
    let before_each_tag = line
        .split(|byte| *byte == b'>')
        .filter_map(|part| part.split(|byte| *byte == b'<').next());
    before_each_tag.map(|text| text.trim_ascii().len()).sum()
}

//! Chooses the encoding of a text. `encoding_rs` reads a BOM; the rules here are for files without.
//!
//! Each rule names the file that would be misread without it.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Returns the encoding that a BOM or the zero bytes in `head` prove.
pub fn unicode_by_head(head: &[u8]) -> Option<&'static Encoding> {
    if let Some((encoding, _)) = Encoding::for_bom(head) {
        return Some(encoding);
    }
    // `iconv -t UTF-16LE` writes no BOM. Spaces and Latin letters have a zero as their upper byte.
    let [even, odd] = count_zeros(head);
    let minimum = (head.len() / 20).max(2);
    if odd >= minimum.max(8 * even) {
        Some(UTF_16LE)
    } else if even >= minimum.max(8 * odd) {
        Some(UTF_16BE)
    } else {
        None
    }
}

/// Returns the encoding in an XML declaration, as a TMX file in ISO-8859-2 has.
///
/// A claim of Unicode is ignored, since editors leave it in place when they save in a code page.
pub fn declared_in_xml(head: &[u8]) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(head);
    let (declaration, _) = head.strip_prefix("<?xml")?.split_once("?>")?;
    let (_, value) = declaration.split_once("encoding")?;
    let label = value.split(['"', '\'']).nth(1)?;
    Encoding::for_label(label.as_bytes()).filter(|found| found.output_encoding() != UTF_8)
}

/// Chooses between UTF-8, the `stated` encoding and Windows-1252, or returns `None` if none fits.
///
/// `sample` has the file's first bytes beyond ASCII, and ends `bytes_seen` bytes into the file.
pub fn by_content(
    sample: &[u8],
    bytes_seen: usize,
    stated: Option<&'static Encoding>,
) -> Option<&'static Encoding> {
    // These count the characters beyond ASCII that are valid UTF-8, and the sequences that are not.
    let mut valid = 0;
    let mut invalid = 0;
    for chunk in sample.utf8_chunks() {
        valid += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        invalid += usize::from(!chunk.invalid().is_empty());
    }

    // One `encoding` setting covers a whole set, in which the other side is often UTF-8.
    if valid >= invalid {
        return Some(UTF_8);
    }
    if stated.is_some() {
        return stated;
    }
    // A Russian file in Windows-1251 would decode as Windows-1252 too, but to nonsense.
    if invalid > 20 && has_non_ascii_words(sample) {
        return None;
    }
    // A crawled English side with a few broken bytes should lose only those rows. Western text in a
    // code page hardly ever forms valid UTF-8, has accents often, and lacks these bytes.
    let has_some_utf8 = 10 * valid >= invalid;
    let sparse_from = if invalid == 1 {
        16 << 10
    } else {
        invalid * (128 << 10)
    };
    let is_unlikely = |byte: &&u8| matches!(byte, 0x81 | 0x8d | 0x8f | 0x90 | 0x9d | 0xc3 | 0xff);
    let has_unlikely_bytes = 10 * sample.iter().filter(is_unlikely).count() >= invalid;
    if has_some_utf8 || bytes_seen >= sparse_from || has_unlikely_bytes {
        return Some(UTF_8);
    }
    // Excel on a Western Windows saves CSV in this encoding.
    Some(WINDOWS_1252)
}

/// Returns whether bytes beyond ASCII fill whole words, and are not accents among ASCII letters.
fn has_non_ascii_words(sample: &[u8]) -> bool {
    let is_run = |bytes: &&[u8]| bytes.iter().all(|byte| !byte.is_ascii());
    let in_runs = sample.windows(4).filter(is_run).count();
    let non_ascii = sample.iter().filter(|byte| !byte.is_ascii()).count();
    4 * in_runs > non_ascii
}

/// Returns whether `head` starts with a BOM of UTF-32, which `encoding_rs` would take for UTF-16.
pub fn is_utf32(head: &[u8]) -> bool {
    matches!(head, [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..])
}

/// Returns whether `head` has many zeros at both even and odd offsets, which no text has.
pub fn is_binary(head: &[u8]) -> bool {
    let has_bom = matches!(head, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 0, 0xfe, ..]);
    let [even, odd] = count_zeros(head);
    !has_bom && 8 * even.min(odd) > even.max(odd)
}

/// Counts the zero bytes at even offsets, and those at odd offsets.
fn count_zeros(bytes: &[u8]) -> [usize; 2] {
    let mut counts = [0, 0];
    for offset in memchr::memchr_iter(0, bytes) {
        counts[offset % 2] += 1;
    }
    counts
}

//! Tells a file's format by its content.

use pipe_messages::Result;

use crate::bytes::{Source, is_binary};
use crate::format::Format;
use crate::hints::TextFormat;
use crate::request::Request;
use crate::table::delimited::{self, Evidence};
use crate::table::json;
use crate::{sgml, treebank, unsupported, xml};

/// The format that a file seems to have.
#[derive(Clone, Copy)]
pub struct Guess {
    pub format: Format,
    /// Whether the file could as well be one side's sentences, which happen to hold tabs, commas or
    /// brackets.
    pub may_be_text: bool,
}

impl Guess {
    fn certain(format: Format) -> Self {
        Self {
            format,
            may_be_text: false,
        }
    }

    fn or_text(format: Format) -> Self {
        Self {
            format,
            may_be_text: true,
        }
    }
}

/// Guesses the format of a file that is no archive.
pub fn guess_format(file: &Source, request: &Request) -> Result<Guess> {
    let first_bytes = file.head()?;
    if let Some(format) = by_signature(&first_bytes) {
        return Ok(Guess::certain(format));
    }
    if is_binary(&first_bytes) {
        return Ok(Guess::or_text(Format::Unsupported("not text")));
    }

    let head = file.text(request)?.head;
    if request.wants_trees() {
        let format = if treebank::is_treebank(&head) {
            Format::Treebank
        } else {
            Format::Text
        };
        return Ok(Guess::certain(format));
    }
    let guess = match request.hints.format {
        Some(TextFormat::Text) => None,
        Some(TextFormat::Tsv | TextFormat::Csv) => as_delimited(&head, &file.name, request),
        None => as_unsupported(&head, request)
            .or_else(|| as_markup(&head))
            .or_else(|| as_json(&head, &file.name, request))
            .or_else(|| as_delimited(&head, &file.name, request)),
    };
    Ok(guess.unwrap_or(Guess::or_text(Format::Text)))
}

/// Recognises a binary format by its first bytes.
///
/// Where the signature is printable, a later byte is checked too, since a sentence can start so.
pub fn by_signature(bytes: &[u8]) -> Option<Format> {
    let format = match bytes {
        [b'P', b'A', b'R', b'1', 0x15 | 0x19 | 0x26, ..] => Format::Parquet,
        // Any other zip file has been unpacked as an archive before its format is asked for.
        [b'P', b'K', 3, 4, ..] => Format::Xlsx,
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Format::Unsupported("an old or encrypted Office file"),
        [b'%', b'P', b'D', b'F', b'-', _, b'.', _, b'\r' | b'\n', ..] => {
            Format::Unsupported("a PDF")
        }
        [0xde, 0x12, 0x04, 0x95, ..] => Format::Unsupported("a gettext MO file"),
        [b'7', b'z', 0xbc, 0xaf, ..] | [b'R', b'a', b'r', b'!', 0x1a, ..] => {
            Format::Unsupported("a 7z or RAR archive")
        }
        _ => return None,
    };
    Some(format)
}

/// A user who has named the columns knows how to read the file as a table.
fn as_unsupported(head: &str, request: &Request) -> Option<Guess> {
    if request.hints.columns.is_some() {
        return None;
    }
    let description = unsupported::describe(head)?;
    Some(Guess::certain(Format::Unsupported(description)))
}

/// Recognises XML and SGML, mostly by the root element.
fn as_markup(head: &str) -> Option<Guess> {
    // A sentence that starts with a tag's name goes on with words, and a document with tags.
    let (_, after_first_tag) = head.split_once('>').unwrap_or_default();
    let after_first_tag = after_first_tag.trim_start();
    let is_document = after_first_tag.is_empty() || after_first_tag.starts_with('<');

    let guess = match xml::root_name(head).as_deref() {
        Some("tmx") if is_document => Guess::certain(Format::Tmx),
        Some("xliff") if is_document => Guess::certain(Format::Xliff),
        Some("dataset") => Guess {
            format: Format::WmtXml,
            may_be_text: !head.contains("<ref"),
        },
        _ if sgml::is_sgml(head) => Guess::or_text(Format::Text),
        _ if head.starts_with("<?xml") => {
            Guess::or_text(Format::Unsupported("XML of an unknown kind"))
        }
        Some("html") => Guess::or_text(Format::Unsupported("a web page")),
        _ => return None,
    };
    Some(guess)
}

fn as_json(head: &str, name: &str, request: &Request) -> Option<Guess> {
    if !json::is_json(head) {
        return None;
    }
    let is_certain =
        has_extension(name, &["json", "jsonl"]) || json::names_both_sides(head, request);
    Some(Guess {
        format: Format::Json,
        may_be_text: !is_certain,
    })
}

fn as_delimited(head: &str, name: &str, request: &Request) -> Option<Guess> {
    let (delimiter, evidence) = delimited::find_delimiter(head, request)?;
    let is_evident = match evidence {
        Evidence::Header => true,
        Evidence::RegularRows => request.hints.describe_a_table(),
        Evidence::Weak => false,
    };
    Some(Guess {
        format: Format::Delimited(delimiter),
        may_be_text: !is_evident && !has_extension(name, &["tsv", "csv"]),
    })
}

/// Returns whether a file's extension, apart from those of compression, is one of `extensions`.
fn has_extension(name: &str, extensions: &[&str]) -> bool {
    let name = name.to_lowercase();
    let is_compression = |extension: &str| matches!(extension, "gz" | "bz2" | "xz" | "zst");
    let extension = name.rsplit('.').find(|part| !is_compression(part));
    extension.is_some_and(|extension| extensions.contains(&extension))
}

//! Tells a file's format by its content.

use pipe_contract::Result;

use crate::bytes::Damage;
use crate::table::{delimited, json};
use crate::{Request, Source, TextFormat, sgml, xml};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// One side, as lines or SGML.
    Text,
    Delimited(u8),
    Json,
    Parquet,
    Xlsx,
    Tmx,
    Xliff,
    WmtXml,
    /// Says what it is instead.
    Unsupported(&'static str),
}

#[derive(Clone, Copy)]
pub struct Guess {
    pub format: Format,
    /// Whether the file could as well be one side's sentences, which happen to hold tabs, commas or brackets.
    pub may_be_text: bool,
}

impl Format {
    pub fn guess(file: &Source, request: &Request) -> Result<Guess> {
        let guess = |format, may_be_text| Ok(Guess { format, may_be_text });
        match file.head()?[..] {
            [b'P', b'A', b'R', b'1', 0x15 | 0x19 | 0x26, ..] => return guess(Self::Parquet, false),
            [b'P', b'K', 3, 4, ..] => return guess(Self::Xlsx, false),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => return guess(Self::Unsupported("an old or encrypted Office file"), false),
            [b'%', b'P', b'D', b'F', b'-', ..] => return guess(Self::Unsupported("a PDF"), false),
            [b'7', b'z', 0xbc, 0xaf, ..] | [b'R', b'a', b'r', b'!', 0x1a, ..] => {
                return guess(Self::Unsupported("a 7z or RAR archive"), false);
            }
            ref head if is_binary(head) => return guess(Self::Unsupported("not text"), true),
            _ => {}
        }
        let head = file.text(request.hints.encoding(), Damage::InvalidUtf8)?.head;
        let root = xml::root_name(&head);
        match (request.hints.format, root.as_deref()) {
            (Some(TextFormat::Text), _) => return guess(Self::Text, true),
            (Some(_), _) => {}
            (_, Some("tmx")) => return guess(Self::Tmx, false),
            (_, Some("xliff")) => return guess(Self::Xliff, false),
            (_, Some("dataset")) => return guess(Self::WmtXml, !head.contains("<ref")),
            _ if sgml::is_sgml(head.as_bytes()) => return guess(Self::Text, true),
            _ if head.starts_with("<?xml") => return guess(Self::Unsupported("XML of an unknown kind"), true),
            (_, Some("html")) => return guess(Self::Unsupported("a web page"), true),
            _ if json::is_json(&head) => return guess(Self::Json, !json::names_both_sides(&head, request)),
            _ => {}
        }
        let Some((delimiter, has_header)) = delimited::find_delimiter(&head, request) else {
            return guess(Self::Text, true);
        };
        let is_named_so = file.name.to_lowercase().split('.').skip(1).any(|ending| ["tsv", "csv"].contains(&ending));
        guess(Self::Delimited(delimiter), !(has_header || is_named_so || request.hints.describe_a_table()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Delimited(b'\t') => "TSV",
            Self::Delimited(_) => "CSV",
            Self::Json => "JSON",
            Self::Parquet => "Parquet",
            Self::Xlsx => "XLSX",
            Self::Tmx => "TMX",
            Self::Xliff => "XLIFF",
            Self::WmtXml => "WMT XML",
            Self::Unsupported(what) => what,
        }
    }
}

/// By zero bytes at both even and odd places, which UTF-16 hardly has.
fn is_binary(head: &[u8]) -> bool {
    let zeros = |first: usize| head.iter().skip(first).step_by(2).filter(|byte| **byte == 0).count();
    let is_unicode =
        head.starts_with(&[0xff, 0xfe]) || head.starts_with(&[0xfe, 0xff]) || head.starts_with(&[0, 0, 0xfe]);
    !is_unicode && zeros(0).min(zeros(1)) > 0 && 8 * zeros(0).min(zeros(1)) > zeros(0).max(zeros(1))
}

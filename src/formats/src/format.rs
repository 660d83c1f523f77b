//! Tells a file's format by its content.

use pipe_messages::Result;

use crate::bytes::Damage;
use crate::table::delimited::{self, Evidence};
use crate::table::json;
use crate::{Request, Source, TextFormat, sgml, treebank, xml};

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
    Treebank,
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
        let guess = |format, may_be_text| {
            Ok(Guess {
                format,
                may_be_text,
            })
        };
        match file.head()?[..] {
            [b'P', b'A', b'R', b'1', 0x15 | 0x19 | 0x26, ..] => return guess(Self::Parquet, false),
            [b'P', b'K', 3, 4, ..] => return guess(Self::Xlsx, false),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                return guess(Self::Unsupported("an old or encrypted Office file"), false);
            }
            [b'%', b'P', b'D', b'F', b'-', _, b'.', _, b'\r' | b'\n', ..] => {
                return guess(Self::Unsupported("a PDF"), false);
            }
            [b'7', b'z', 0xbc, 0xaf, ..] | [b'R', b'a', b'r', b'!', 0x1a, ..] => {
                return guess(Self::Unsupported("a 7z or RAR archive"), false);
            }
            ref head if is_binary(head) => return guess(Self::Unsupported("not text"), true),
            _ => {}
        }
        let head = file
            .text(request.hints.encoding(), Damage::InvalidUtf8)?
            .head;
        if request.wants_trees() {
            return guess(
                if treebank::is_treebank(&head) {
                    Self::Treebank
                } else {
                    Self::Text
                },
                false,
            );
        }
        let root = xml::root_name(&head);
        let after_first_tag = head
            .split_once('>')
            .map_or("", |(_, after)| after.trim_start());
        let has_nested_tags = after_first_tag.is_empty() || after_first_tag.starts_with('<');
        match (request.hints.format, root.as_deref()) {
            (Some(TextFormat::Text), _) => return guess(Self::Text, true),
            (Some(_), _) => {}
            // A sentence about such a tag goes on with words.
            (_, Some("tmx")) if has_nested_tags => return guess(Self::Tmx, false),
            (_, Some("xliff")) if has_nested_tags => return guess(Self::Xliff, false),
            (_, Some("dataset")) => return guess(Self::WmtXml, !head.contains("<ref")),
            _ if sgml::is_sgml(head.as_bytes()) => return guess(Self::Text, true),
            _ if head.starts_with("<?xml") => {
                return guess(Self::Unsupported("XML of an unknown kind"), true);
            }
            (_, Some("html")) => return guess(Self::Unsupported("a web page"), true),
            _ if json::is_json(&head) => {
                let is_named_so = has_ending(&file.name, &["json", "jsonl"]);
                return guess(
                    Self::Json,
                    !is_named_so && !json::names_both_sides(&head, request),
                );
            }
            _ => {}
        }
        let Some((delimiter, evidence)) = delimited::find_delimiter(&head, request) else {
            return guess(Self::Text, true);
        };
        let is_stated = evidence == Evidence::RegularRows && request.hints.describe_a_table();
        let is_table =
            evidence == Evidence::Header || is_stated || has_ending(&file.name, &["tsv", "csv"]);
        guess(Self::Delimited(delimiter), !is_table)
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
            Self::Treebank => "treebank",
            Self::Unsupported(what) => what,
        }
    }
}

fn has_ending(name: &str, endings: &[&str]) -> bool {
    let name = name.to_lowercase();
    let own = name
        .rsplit('.')
        .find(|ending| !["gz", "bz2", "xz", "zst"].contains(ending));
    own.is_some_and(|own| endings.contains(&own))
}

/// By zero bytes at both even and odd places, which UTF-16 hardly has.
fn is_binary(head: &[u8]) -> bool {
    let zeros = |first: usize| {
        head.iter()
            .skip(first)
            .step_by(2)
            .filter(|byte| **byte == 0)
            .count()
    };
    let is_unicode = head.starts_with(&[0xff, 0xfe])
        || head.starts_with(&[0xfe, 0xff])
        || head.starts_with(&[0, 0, 0xfe]);
    !is_unicode && zeros(0).min(zeros(1)) > 0 && 8 * zeros(0).min(zeros(1)) > zeros(0).max(zeros(1))
}

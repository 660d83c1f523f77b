//! Tells what kind of document a file to translate is.

use std::path::Path;

use crate::detect::by_signature;
use crate::format::Format;
use crate::{unsupported, xml};

/// The start of a file that shows its kind.
const HEAD_BYTES: usize = 64 << 10;

/// Formats whose text could pass for prose, by their extensions. Translating them would break them.
const OTHER_EXTENSIONS: [(&[&str], &str); 7] = [
    (&["md", "markdown"], "Markdown"),
    (&["json", "jsonl"], "JSON"),
    (&["yaml", "yml"], "YAML"),
    (&["csv", "tsv"], "a table"),
    (&["tex"], "LaTeX"),
    (&["rtf"], "RTF"),
    (&["gz", "bz2", "xz", "zst"], "a compressed file"),
];

/// The kinds of document that can be translated, and all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DocumentKind {
    Text,
    Html,
    Xliff,
    /// The text says what the file is instead, such as "a PDF".
    Other(&'static str),
}

impl DocumentKind {
    /// Tells a file's kind by its content, or else by the extension of its `name`.
    pub fn of(name: &Path, bytes: &[u8]) -> Self {
        match by_signature(bytes) {
            Some(Format::Xlsx) => return Self::Other("an Office document or a zip archive"),
            Some(format) => return Self::Other(format.name()),
            None => {}
        }
        let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]);
        let head = head.trim_start_matches('\u{feff}').trim_start();
        let extension = name.extension().unwrap_or_default().to_ascii_lowercase();
        let extension = extension.to_str().unwrap_or_default();
        let has_html_doctype = head.to_ascii_lowercase().starts_with("<!doctype html");
        match xml::root_name(head).as_deref() {
            Some("xliff") => Self::Xliff,
            Some("html") => Self::Html,
            Some("tmx") => Self::Other("TMX"),
            _ if has_html_doctype || matches!(extension, "html" | "htm" | "xhtml") => Self::Html,
            _ if matches!(extension, "xlf" | "xliff") => Self::Xliff,
            _ if head.starts_with("<?xml") || extension == "xml" => {
                Self::Other("XML of an unknown kind")
            }
            _ => Self::of_text(head, extension),
        }
    }

    fn of_text(head: &str, extension: &str) -> Self {
        let mut others = OTHER_EXTENSIONS.iter();
        let by_extension = others.find(|(extensions, _)| extensions.contains(&extension));
        let description = unsupported::describe(head).or(by_extension.map(|(_, name)| *name));
        description.map_or(Self::Text, Self::Other)
    }
}

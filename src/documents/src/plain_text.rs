//! Reads plain text.

use crate::document::{Document, Inline, Syntax};

impl Document {
    /// Reads plain text, in which each line is a paragraph.
    pub fn from_text(text: &str) -> Self {
        let mut document = Self::new(Syntax::PlainText);
        let content = text.trim_start_matches('\u{feff}');
        document.copy(&text[..text.len() - content.len()]);
        for line in content.split_inclusive(['\n', '\r']) {
            let paragraph = line.trim_end_matches(['\n', '\r']);
            document.push(Inline::Text(paragraph.to_owned()), paragraph);
            document.copy(&line[paragraph.len()..]);
        }
        document
    }

    /// Takes each line as one sentence, in which only a glossary's terms are looked for. The
    /// translation has a line break after each.
    pub fn from_sentences<'a>(lines: impl IntoIterator<Item = &'a str>) -> Self {
        let mut document = Self::new(Syntax::Sentences);
        for line in lines {
            document.push(Inline::Text(line.to_owned()), line);
            document.copy("\n");
        }
        document
    }
}

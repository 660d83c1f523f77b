//! Gets the plain text out of the element that holds a sentence.

use std::sync::Arc;

use super::element::{Element, Node};
use crate::bytes::XML_DAMAGE;
use crate::row::{Fault, Row, on_one_line};

/// In TMX and XLIFF, these elements hold the original document's markup, and no text.
const INLINE_CODES: &[&str] = &["bpt", "ept", "it", "ut"];
/// These stand for something like a line break or a name, and so separate two words.
const PLACEHOLDERS: &[&str] = &["ph", "x"];

/// Makes a row of the texts in a source element and in the elements of its translations.
pub fn row<'a>(
    file: &Arc<str>,
    line: u64,
    source: Option<&Element>,
    targets: impl IntoIterator<Item = &'a Element>,
) -> Row {
    let mut extractor = TextExtractor::default();
    let source = source.map(|source| extractor.extract(source));
    let mut target_texts = Vec::new();
    for target in targets {
        target_texts.push(extractor.extract(target));
    }
    Row::new(file, line, source, target_texts).with_fault(extractor.fault)
}

#[derive(Default)]
struct TextExtractor {
    text: String,
    is_after_placeholder: bool,
    /// The last fault in any of the elements so far.
    fault: Option<Fault>,
}

impl TextExtractor {
    fn extract(&mut self, element: &Element) -> String {
        self.is_after_placeholder = false;
        self.add_content(element);
        let mut text = std::mem::take(&mut self.text);
        if text.contains(XML_DAMAGE) {
            text = text.replace(XML_DAMAGE, "\u{fffd}");
            self.fault = Some(Fault::InvalidUtf8);
        }
        on_one_line(text)
    }

    fn add_content(&mut self, element: &Element) {
        for node in &element.children {
            match node {
                Node::Text(text) => self.add_text(text),
                Node::Element(inline) => self.add_inline_element(inline),
                Node::UnknownEntity(name) => {
                    self.text.extend(["&", name, ";"]);
                    self.fault = Some(Fault::Malformed);
                }
            }
        }
    }

    fn add_inline_element(&mut self, element: &Element) {
        let name = element.name.as_str();
        // Trados keeps deleted text in the file while it tracks changes.
        let is_deleted = element.attribute("mtype") == Some("x-sdl-deleted");
        if PLACEHOLDERS.contains(&name) {
            self.is_after_placeholder = true;
        } else if !INLINE_CODES.contains(&name) && !is_deleted {
            self.add_content(element);
        }
    }

    fn add_text(&mut self, text: &str) {
        if self.is_after_placeholder
            && self.text.ends_with(is_in_spaced_script)
            && text.starts_with(is_in_spaced_script)
        {
            self.text.push(' ');
        }
        self.is_after_placeholder = false;
        self.text.push_str(text);
    }
}

/// Returns whether a character is a digit or a letter of a script with spaces between its words.
/// In Unicode, the scripts without them start at Thai.
fn is_in_spaced_script(character: char) -> bool {
    character.is_alphanumeric() && character < '\u{e00}'
}

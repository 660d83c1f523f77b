//! Gets the plain text out of the element that holds a sentence.

use std::collections::BTreeMap;
use std::sync::Arc;

use quick_xml::escape::unescape;

use super::element::{Element, Node};
use crate::bytes::XML_DAMAGE;
use crate::row::{Fault, Row, on_one_line};

/// In TMX and XLIFF, these elements hold the original document's markup, and no text.
const INLINE_CODES: &[&str] = &["bpt", "ept", "it", "ut"];
/// These stand for something like a line break or a name, and so separate two words.
const PLACEHOLDERS: &[&str] = &["ph", "x", "cp"];

/// The `<data>` elements of a unit of XLIFF 2, by id. They hold what its placeholders stand for.
pub type OriginalData<'a> = BTreeMap<&'a str, &'a Element>;

/// Makes a row of the texts in a source element and in the elements of its translations.
pub fn row<'a>(
    file: &Arc<str>,
    line: u64,
    source: Option<&Element>,
    targets: impl IntoIterator<Item = &'a Element>,
) -> Row {
    row_with(&OriginalData::new(), file, line, source, targets)
}

/// Works like [`row`], for elements whose placeholders may refer to `original_data`.
pub fn row_with<'a>(
    original_data: &OriginalData,
    file: &Arc<str>,
    line: u64,
    source: Option<&Element>,
    targets: impl IntoIterator<Item = &'a Element>,
) -> Row {
    let mut extractor = TextExtractor {
        original_data: Some(original_data),
        ..TextExtractor::default()
    };
    let source = source.map(|source| extractor.extract(source));
    let mut target_texts = Vec::new();
    for target in targets {
        target_texts.push(extractor.extract(target));
    }
    Row::new(file, line, source, target_texts).with_fault(extractor.fault)
}

/// Returns whether an element has any text besides white space, codes and deletions.
pub fn has_text(element: &Element) -> bool {
    let text = TextExtractor::default().extract(element);
    !text.trim().is_empty()
}

#[derive(Default)]
struct TextExtractor<'a> {
    original_data: Option<&'a OriginalData<'a>>,
    text: String,
    is_after_placeholder: bool,
    /// The last fault in any of the elements so far.
    fault: Option<Fault>,
}

impl TextExtractor<'_> {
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
        if is_deletion(element) || INLINE_CODES.contains(&name) {
            return;
        }
        if !PLACEHOLDERS.contains(&name) {
            return self.add_content(element);
        }
        match self.character_of(element) {
            Some(character) => self.add_text(&character.to_string()),
            None => self.is_after_placeholder = true,
        }
    }

    /// Returns the one character that a placeholder stands for, if the file says so.
    fn character_of(&self, placeholder: &Element) -> Option<char> {
        let data = placeholder
            .attribute("dataRef")
            .and_then(|id| self.original_data?.get(id));
        let contents = [Some(placeholder), data.copied()].into_iter().flatten();
        let mut codes: Vec<String> = contents.map(Element::own_text).collect();
        for name in ["equiv-text", "equiv"] {
            let value = placeholder
                .attribute(name)
                .and_then(|value| unescape(value).ok());
            codes.extend(value.map(String::from));
        }
        codes.extend(placeholder.attribute("hex").map(|hex| format!("&#x{hex};")));
        codes.iter().find_map(|code| single_character(code))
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

/// Returns whether an element holds deleted text, which Trados and memoQ keep while they track
/// changes.
fn is_deletion(element: &Element) -> bool {
    let says_deleted = |attribute: &str| {
        let value = element.attribute(attribute).unwrap_or_default();
        let last_word = value.rsplit(['-', ':']).next().unwrap_or_default();
        matches!(last_word, "del" | "delete" | "deleted" | "deletion")
    };
    match element.name.as_str() {
        "del" => true,
        "mrk" => ["mtype", "tctype", "type"].into_iter().any(says_deleted),
        _ => false,
    }
}

/// Returns the character that the original document's markup spells, such as `&#39;` or `&nbsp;`.
fn single_character(code: &str) -> Option<char> {
    let text = unescape(code).unwrap_or(code.into());
    let character: char = text.parse().ok()?;
    // By itself, one of these is a placeholder's number, or marks a menu's access key.
    let may_be_marker = character.is_ascii_alphanumeric() || "&_~".contains(character);
    let is_marker = may_be_marker && text == code;
    (!is_marker && !character.is_control()).then_some(character)
}

/// Returns whether a character is a digit or a letter of a script with spaces between its words.
/// In Unicode, the scripts without them start at Thai.
fn is_in_spaced_script(character: char) -> bool {
    character.is_alphanumeric() && character < '\u{e00}'
}

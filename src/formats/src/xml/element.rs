use std::sync::Arc;

use quick_xml::events::BytesStart;

use crate::bytes::XML_DAMAGE;
use crate::row::on_one_line;
use crate::{Fault, Row};

/// In TMX and XLIFF these hold the original document's markup, and no text.
const CODES: &[&str] = &["bpt", "ept", "it", "ut"];
const PLACEHOLDERS: &[&str] = &["ph", "x"];

pub struct Element {
    /// Without its namespace, as the names of attributes are.
    pub name: String,
    pub line: u64,
    attributes: Vec<(String, String)>,
    pub children: Vec<Node>,
}

pub enum Node {
    Element(Element),
    Text(String),
    UnknownEntity(String),
}

impl Element {
    pub fn new(tag: &BytesStart, line: u64) -> Self {
        let mut attributes = tag.html_attributes();
        attributes.with_checks(false);
        let attributes = attributes.map_while(Result::ok);
        let attributes = attributes.map(|found| {
            (
                found.key.local_name().as_ref().to_owned(),
                found.value.into_owned(),
            )
        });
        let name = tag.local_name().as_ref().to_lowercase();
        Self {
            name,
            line,
            attributes: attributes.collect(),
            children: Vec::new(),
        }
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    fn elements(&self) -> impl Iterator<Item = &Self> {
        self.children.iter().filter_map(|node| {
            if let Node::Element(element) = node {
                Some(element)
            } else {
                None
            }
        })
    }

    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &Self> {
        self.elements().filter(move |element| element.name == name)
    }

    /// At any depth.
    pub fn find(&self, name: &str) -> Vec<&Self> {
        self.elements()
            .flat_map(|element| {
                if element.name == name {
                    vec![element]
                } else {
                    element.find(name)
                }
            })
            .collect()
    }

    /// `gap` is set after a placeholder, which may stand for a line break or a name, and so parts two words.
    fn gather(&self, text: &mut String, gap: &mut bool, fault: &mut Option<Fault>) {
        for node in &self.children {
            match node {
                Node::Text(piece) => {
                    let is_spaced_script =
                        |letter: char| letter.is_alphanumeric() && letter < '\u{e00}';
                    if std::mem::take(gap)
                        && text.ends_with(is_spaced_script)
                        && piece.starts_with(is_spaced_script)
                    {
                        text.push(' ');
                    }
                    text.push_str(piece);
                }
                Node::Element(element) if PLACEHOLDERS.contains(&element.name.as_str()) => {
                    *gap = true
                }
                Node::Element(element) if CODES.contains(&element.name.as_str()) => {}
                Node::Element(element) if element.attribute("mtype") == Some("x-sdl-deleted") => {}
                Node::Element(element) => element.gather(text, gap, fault),
                Node::UnknownEntity(name) => {
                    text.extend(["&", name, ";"]);
                    *fault = Some(Fault::Malformed);
                }
            }
        }
    }
}

/// The row that some elements' texts make.
pub fn row<'a>(
    file: &Arc<str>,
    line: u64,
    source: Option<&Element>,
    targets: impl IntoIterator<Item = &'a Element>,
) -> Row {
    let mut fault = None;
    let mut text = |element: &Element| {
        let mut text = String::new();
        element.gather(&mut text, &mut false, &mut fault);
        if text.contains(XML_DAMAGE) {
            (text, fault) = (
                text.replace(XML_DAMAGE, "\u{fffd}"),
                Some(Fault::InvalidUtf8),
            );
        }
        on_one_line(text)
    };
    let (source, targets): (_, Vec<_>) = (
        source.map(&mut text),
        targets.into_iter().map(&mut text).collect(),
    );
    Row::new(file, line, source, targets).with(fault)
}

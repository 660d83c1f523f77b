//! A tree of XML elements that knows where each stands in its file, so that the rest can be copied.

use std::fmt::Display;
use std::ops::Range;

use pipe_messages::{Error, Result};
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use crate::document::require_utf8_name;

const DEEPEST: usize = 64;

/// An element with its content.
pub struct Element<'a> {
    pub tag: BytesStart<'a>,
    /// The bytes of the whole element.
    pub whole: Range<usize>,
    /// The bytes between its tags. For `<name/>`, this is empty and lies at the end.
    pub content: Range<usize>,
    pub children: Vec<Node<'a>>,
}

pub enum Node<'a> {
    Element(Element<'a>),
    /// Text without its escapes, and the bytes that it was written as.
    Text(String, Range<usize>),
    /// A comment, a processing instruction, or an entity of the file's own.
    Other(Range<usize>),
}

impl<'a> Element<'a> {
    /// Parses a file, and returns its root element. No DTD is read.
    pub fn parse(xml: &'a str) -> Result<Self> {
        let body = xml.trim_start_matches('\u{feff}');
        let offset = xml.len() - body.len();
        let mut reader = Reader::from_str(body);
        let mut open: Vec<Element> = Vec::new();
        let mut root = None;
        loop {
            let start = offset + reader.buffer_position() as usize;
            let event = reader
                .read_event()
                .map_err(|cause| malformed(xml, start, cause))?;
            let bytes = start..offset + reader.buffer_position() as usize;
            let node = match event {
                Event::Start(_) if open.len() == DEEPEST => {
                    return Err(malformed(xml, start, "it is nested too deeply"));
                }
                Event::Start(tag) => {
                    open.push(Self::new(tag, bytes));
                    continue;
                }
                Event::Empty(tag) => Node::Element(Self::new(tag, bytes)),
                Event::End(_) => {
                    let element = open
                        .pop()
                        .ok_or_else(|| malformed(xml, start, "a stray end tag"))?;
                    Node::Element(element.ended_by(bytes))
                }
                Event::Text(_) | Event::GeneralRef(_) => match unescape(&xml[bytes.clone()]) {
                    Ok(text) => Node::Text(text.into_owned(), bytes),
                    Err(_) => Node::Other(bytes),
                },
                Event::CData(text) => Node::Text(text.into_inner().into_owned(), bytes),
                Event::Decl(declaration) => {
                    if let Some(Ok(encoding)) = declaration.encoding() {
                        require_utf8_name(&encoding)?;
                    }
                    continue;
                }
                Event::Comment(_) | Event::PI(_) | Event::DocType(_) => Node::Other(bytes),
                Event::Eof => {
                    let whole_root = root.filter(|_| open.is_empty());
                    return whole_root
                        .ok_or_else(|| malformed(xml, start, "the file is cut short"));
                }
            };
            match (open.last_mut(), node) {
                (Some(parent), node) => parent.children.push(node),
                (None, Node::Element(_)) if root.is_some() => {
                    return Err(malformed(xml, start, "a second root element"));
                }
                (None, Node::Element(element)) => root = Some(element),
                (None, _) => {}
            }
        }
    }

    fn new(tag: BytesStart<'a>, bytes: Range<usize>) -> Self {
        Self {
            tag,
            content: bytes.end..bytes.end,
            whole: bytes,
            children: Vec::new(),
        }
    }

    fn ended_by(mut self, end_tag: Range<usize>) -> Self {
        self.content.end = end_tag.start;
        self.whole.end = end_tag.end;
        self
    }

    /// Returns the name without its namespace prefix.
    pub fn name(&self) -> &str {
        self.tag.local_name().into_inner()
    }

    /// Returns the bytes of the start tag.
    pub fn start_tag(&self) -> Range<usize> {
        self.whole.start..self.content.start
    }

    /// Returns an attribute's value as it is written.
    pub fn attribute(&self, name: &str) -> Option<String> {
        let attribute = self.tag.try_get_attribute(name).ok()??;
        Some(attribute.value.into_owned())
    }

    pub fn has(&self, attribute: &str, value: &str) -> bool {
        self.attribute(attribute).as_deref() == Some(value)
    }

    /// Returns the elements that stand directly in this one.
    pub fn elements(&self) -> impl Iterator<Item = &Self> {
        self.children.iter().filter_map(|node| match node {
            Node::Element(element) => Some(element),
            Node::Text(..) | Node::Other(_) => None,
        })
    }

    /// Returns the first element called `name` that stands directly in this one.
    pub fn child(&self, name: &str) -> Option<&Self> {
        self.elements().find(|child| child.name() == name)
    }
}

fn malformed(xml: &str, position: usize, cause: impl Display) -> Error {
    let line = 1 + xml.as_bytes()[..position]
        .iter()
        .filter(|byte| **byte == b'\n')
        .count();
    Error::usage(format!("line {line}: this is not well-formed XML: {cause}"))
}

//! Streams an XML file as units, which are the elements that a format makes its rows of.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use pipe_messages::{Error, Result};
use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, Event};

use super::element::{Element, Node};
use crate::bytes::{DamageMarker, Source, Stream};
use crate::errors::read_error;
use crate::limits;
use crate::request::Request;

/// Returns the name of the root element in lower case, if `head` starts like an XML document.
pub fn root_name(head: &str) -> Option<String> {
    let mut reader = Reader::from_reader(head.as_bytes());
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) | Event::Empty(tag) => {
                return Some(tag.local_name().as_ref().to_lowercase());
            }
            Event::Text(text) if text.trim().is_empty() => {}
            Event::Decl(_) | Event::DocType(_) | Event::Comment(_) | Event::PI(_) => {}
            _ => return None,
        }
    }
}

/// Calls `visit` with each element that has one of the `unit_names`, and with its ancestors from
/// the root down. The unit has all its content, and the ancestors have only their attributes.
pub fn for_each_unit(
    file: &Source,
    unit_names: &[&str],
    request: &Request,
    mut visit: impl FnMut(&Element, &[Element]) -> Result<()>,
) -> Result<()> {
    let text = file.text_in(request.hints.encoding(), DamageMarker::Xml)?;
    let mut reader = Reader::from_reader(CountingReader {
        inner: text.reader,
        name: Arc::clone(&file.name),
        line: 1,
        unit_bytes: 0,
    });
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;

    // These are the elements that are not closed yet, and the current unit's index among them.
    let mut open: Vec<Element> = Vec::new();
    let mut unit_depth = None;
    let mut buffer = Vec::new();
    loop {
        let line = reader.get_ref().line;
        if unit_depth.is_none() {
            reader.get_mut().unit_bytes = 0;
        }
        buffer.clear();
        let event = reader
            .read_event_into(&mut buffer)
            .map_err(|cause| parse_error(&file.name, line, cause))?;
        let node = match event {
            Event::Start(tag) => {
                if open.len() == limits::DEPTH {
                    return Err(limits::too_deep(&file.name, line));
                }
                let element = Element::new(&tag, line);
                if unit_depth.is_none() && unit_names.contains(&element.name.as_str()) {
                    unit_depth = Some(open.len());
                }
                open.push(element);
                continue;
            }
            Event::End(_) => {
                let element = open
                    .pop()
                    .expect("the parser matches each end with a start");
                if unit_depth == Some(open.len()) {
                    unit_depth = None;
                    visit(&element, &open)?;
                }
                Node::Element(element)
            }
            Event::Text(text) => Node::Text(text.into_inner().into_owned()),
            Event::CData(text) => Node::Text(text.into_inner().into_owned()),
            Event::GeneralRef(entity) => resolve_entity(entity),
            Event::Eof => break,
            _ => continue,
        };
        if unit_depth.is_some()
            && let Some(parent) = open.last_mut()
        {
            parent.children.push(node);
        }
    }

    text.origin.report_guessed_encoding(request);
    if let Some(Element { name, line, .. }) = open.last() {
        let problem = format!("{}:{line}: this <{name}> is never closed", file.name);
        return Err(Error::usage(problem).remedy("the file is cut short; replace it"));
    }
    Ok(())
}

fn resolve_entity(entity: BytesRef) -> Node {
    if let Ok(Some(character)) = entity.resolve_char_ref() {
        Node::Text(character.into())
    } else if let Some(text) = resolve_xml_entity(&entity) {
        Node::Text(text.to_owned())
    } else {
        Node::UnknownEntity(entity.into_inner().into_owned())
    }
}

fn parse_error(file: &str, line: u64, cause: quick_xml::Error) -> Error {
    match cause {
        quick_xml::Error::Io(shared) => {
            let cause = Arc::try_unwrap(shared).unwrap_or_else(|shared| shared.kind().into());
            read_error(file, cause)
        }
        other => Error::usage(format!("{file}:{line}: {other}"))
            .remedy("mend the XML; a `<` in text is written `&lt;`"),
    }
}

/// Counts the lines that the parser has read, and keeps it from reading too large a unit.
struct CountingReader {
    inner: BufReader<Stream>,
    name: Arc<str>,
    line: u64,
    /// The bytes of the current unit or, outside a unit, of the current tag, text or comment.
    unit_bytes: usize,
}

impl BufRead for CountingReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unit_bytes > limits::RECORD_BYTES {
            let error = limits::record_too_large(&self.name, self.line);
            return Err(io::Error::other(error));
        }
        self.inner.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        let consumed = &self.inner.buffer()[..length];
        self.line += memchr::memchr_iter(b'\n', consumed).count() as u64;
        self.unit_bytes += length;
        self.inner.consume(length);
    }
}

impl Read for CountingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

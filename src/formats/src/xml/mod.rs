//! XML formats, a unit at a time. No DTD is read, so no entity of a file's own is expanded or fetched.

mod element;
pub mod tmx;
pub mod wmt;
pub mod xliff;

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use pipe_messages::{Error, Result};
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::Event;

use crate::bytes::{Damage, Stream, read_error};
use crate::{Request, Source, limits};
use element::{Element, Node};

pub fn root_name(head: &str) -> Option<String> {
    let mut reader = quick_xml::Reader::from_reader(head.as_bytes());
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

/// Gives `visit` each element with one of the `names`, whole, and the elements around it, without their content.
fn units(
    file: &Source,
    names: &[&str],
    request: &Request,
    visit: &mut dyn FnMut(&Element, &[Element]) -> Result<()>,
) -> Result<()> {
    let (text, name) = (
        file.text(request.hints.encoding(), Damage::Character)?,
        &file.name,
    );
    let mut reader = quick_xml::Reader::from_reader(Metered {
        inner: text.reader,
        name: name.clone(),
        line: 1,
        bytes: 0,
    });
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    // `unit` is the place in `open` of the unit that is being read.
    let (mut open, mut unit, mut buffer) = (Vec::<Element>::new(), None, Vec::new());
    loop {
        let line = reader.get_ref().line;
        if unit.is_none() {
            reader.get_mut().bytes = 0;
        }
        buffer.clear();
        let event = reader
            .read_event_into(&mut buffer)
            .map_err(|cause| unreadable(name, line, cause))?;
        let node = match event {
            Event::Start(_) if open.len() == limits::DEPTH => {
                return Err(limits::too_deep(name, line));
            }
            Event::Start(tag) => {
                let element = Element::new(&tag, line);
                unit = unit.or(names.contains(&element.name.as_str()).then_some(open.len()));
                open.push(element);
                continue;
            }
            Event::End(_) => {
                let element = open
                    .pop()
                    .expect("the parser matches each end with a start");
                if unit.take_if(|place| *place == open.len()).is_some() {
                    visit(&element, &open)?;
                }
                Node::Element(element)
            }
            Event::Text(text) => Node::Text(text.into_inner().into_owned()),
            Event::CData(text) => Node::Text(text.into_inner().into_owned()),
            Event::GeneralRef(entity) => match (
                entity.resolve_char_ref(),
                resolve_predefined_entity(&entity),
            ) {
                (Ok(Some(character)), _) => Node::Text(character.into()),
                (_, Some(text)) => Node::Text(text.to_owned()),
                _ => Node::UnknownEntity(entity.into_inner().into_owned()),
            },
            Event::Eof => break,
            _ => continue,
        };
        if let Some(parent) = open.last_mut().filter(|_| unit.is_some()) {
            parent.children.push(node);
        }
    }
    text.origin.report_guess(request);
    open.last().map_or(
        Ok(()),
        |Element {
             name: tag, line, ..
         }| {
            Err(
                Error::usage(format!("{name}:{line}: this <{tag}> is never closed"))
                    .remedy("the file is cut short; replace it"),
            )
        },
    )
}

fn unreadable(file: &str, line: u64, cause: quick_xml::Error) -> Error {
    match cause {
        quick_xml::Error::Io(cause) => read_error(
            file,
            Arc::try_unwrap(cause).unwrap_or_else(|shared| shared.kind().into()),
        ),
        other => Error::usage(format!("{file}:{line}: {other}"))
            .remedy("mend the XML; a `<` in text is written `&lt;`"),
    }
}

/// Counts lines, and the bytes of the unit or the event in hand.
struct Metered {
    inner: BufReader<Stream>,
    name: Arc<str>,
    line: u64,
    bytes: usize,
}

impl BufRead for Metered {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.bytes > limits::RECORD_BYTES {
            return Err(io::Error::other(limits::record_too_large(
                &self.name, self.line,
            )));
        }
        self.inner.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.inner.buffer()[..bytes]).count() as u64;
        self.bytes += bytes;
        self.inner.consume(bytes);
    }
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?
            .read(buffer)
            .inspect(|read| self.consume(*read))
    }
}

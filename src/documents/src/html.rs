//! Reads HTML. Its markup is copied byte for byte, and is never parsed into a tree and written anew.

use html5gum::{DefaultEmitter, HtmlString, StartTag, Token, Tokenizer};
use pipe_messages::{Error, Result};

use crate::document::{Document, Inline, Syntax, require_utf8_name};

/// The elements that can stand inside a sentence. Any other tag ends a segment.
const INLINE: &[&str] = &[
    "a", "abbr", "acronym", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em",
    "font", "i", "img", "input", "ins", "kbd", "mark", "nobr", "q", "s", "samp", "small", "span",
    "strike", "strong", "sub", "sup", "time", "tt", "u", "var", "wbr",
];
/// The elements that have no end tag.
const VOID: &[&str] = &[
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source",
    "track", "wbr",
];
/// The elements whose content is no prose.
const UNTRANSLATED: &[&str] = &[
    "code",
    "iframe",
    "kbd",
    "math",
    "noembed",
    "noframe",
    "noscript",
    "plaintext",
    "pre",
    "samp",
    "script",
    "style",
    "svg",
    "textarea",
    "tt",
    "var",
    "xmp",
];
/// The start tag of any element in one of these groups ends an open one of that group.
const SIBLINGS: &[&[&str]] = &[
    &["p"],
    &["li"],
    &["dt", "dd"],
    &["td", "th"],
    &["tr"],
    &["option"],
];
/// Browsers stop nesting at this depth too.
const DEEPEST: usize = 512;

struct OpenElement {
    name: String,
    is_translated: bool,
    /// Whether its content is code or the like, which no attribute can make prose.
    is_code: bool,
}

struct HtmlReader {
    document: Document,
    /// The outermost comes first.
    open: Vec<OpenElement>,
}

impl Document {
    /// Reads a page or a fragment of HTML. It fails only on a template, or an encoding other than UTF-8.
    pub fn from_html(html: &str) -> Result<Self> {
        let mut reader = HtmlReader {
            document: Self::new(Syntax::Markup),
            open: Vec::new(),
        };
        let mut emitter = DefaultEmitter::<usize>::new_with_span();
        emitter.naively_switch_states(true);
        let mut position = 0;
        for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
            let Some(end) = end_of(&token) else {
                continue;
            };
            let end = html.ceil_char_boundary(end).max(position);
            reader.read(token, &html[position..end])?;
            position = end;
        }
        reader.document.copy(&html[position..]);
        Ok(reader.document)
    }
}

impl HtmlReader {
    /// Takes the next token, which was written as `original`.
    fn read(&mut self, token: Token<usize>, original: &str) -> Result<()> {
        let is_prose = matches!(token, Token::String(_)) && self.is_translated();
        if original.starts_with("<?php")
            || original.starts_with("<?=")
            || (is_prose && original.contains("<%"))
        {
            let error = Error::usage("the document is a template with code in it, and not HTML");
            return Err(error.remedy("translate the page that it makes"));
        }
        match token {
            Token::StartTag(tag) => {
                require_utf8(&tag)?;
                self.start(&tag, original);
            }
            Token::EndTag(tag) => self.end(text_of(&tag.name), original),
            Token::String(text) if self.is_translated() => {
                // The tokenizer's own text has lost its carriage returns.
                let has_entities = original.contains('&');
                let text = if has_entities {
                    text_of(&text.value)
                } else {
                    original.to_owned()
                };
                self.document.push(Inline::Text(text), original);
            }
            Token::Comment(_) if self.is_translated() => {
                self.document
                    .push(Inline::Standalone(original.to_owned()), original);
            }
            Token::String(_) | Token::Comment(_) => self.keep(original),
            _ => self.document.copy(original),
        }
        Ok(())
    }

    fn start(&mut self, tag: &StartTag<usize>, original: &str) {
        let name = text_of(&tag.name);
        let is_inline = INLINE.contains(&name.as_str());
        self.end_sibling_of(&name);
        let element = self.open_element(tag, name.clone(), is_inline);
        let is_foreign = element.is_code && !matches!(name.as_str(), "script" | "style");
        let is_empty =
            VOID.contains(&name.as_str()) || (tag.self_closing && (is_inline || is_foreign));

        let markup = original.to_owned();
        if !is_inline {
            self.document.copy(original);
        } else if !element.is_translated {
            self.keep(original);
        } else if is_empty {
            self.document.push(Inline::Standalone(markup), original);
        } else {
            self.document.push(Inline::Open { name, markup }, original);
        }
        if !is_empty && self.open.len() < DEEPEST {
            self.open.push(element);
        }
    }

    fn open_element(&self, tag: &StartTag<usize>, name: String, is_inline: bool) -> OpenElement {
        let is_in_code = self.open.last().is_some_and(|parent| parent.is_code);
        let is_code = is_in_code || UNTRANSLATED.contains(&name.as_str());
        let classes = attribute(tag, "class").unwrap_or_default();
        let is_marked = classes
            .split_whitespace()
            .any(|class| class == "notranslate");
        let is_wanted = match attribute(tag, "translate").as_deref() {
            Some("no") => false,
            // An inline element is kept as one placeholder, and so cannot have a translated part.
            Some("yes" | "") if !is_inline => true,
            _ => self.is_translated() && !is_marked,
        };
        OpenElement {
            name,
            is_translated: is_wanted && !is_code,
            is_code,
        }
    }

    fn end(&mut self, name: String, original: &str) {
        let index = self.open.iter().rposition(|element| element.name == name);
        let is_translated =
            index.map_or(self.is_translated(), |index| self.open[index].is_translated);
        self.open.truncate(index.unwrap_or(usize::MAX));
        if !INLINE.contains(&name.as_str()) {
            self.document.copy(original);
        } else if is_translated {
            let markup = original.to_owned();
            self.document.push(Inline::Close { name, markup }, original);
        } else {
            self.keep(original);
        }
    }

    /// Ends an element whose end tag may be left out before one called `name`.
    fn end_sibling_of(&mut self, name: &str) {
        let Some(group) = SIBLINGS.iter().find(|group| group.contains(&name)) else {
            return;
        };
        let is_block = |element: &OpenElement| !INLINE.contains(&element.name.as_str());
        if let Some(index) = self.open.iter().rposition(is_block)
            && group.contains(&self.open[index].name.as_str())
        {
            self.open.truncate(index);
        }
    }

    fn is_translated(&self) -> bool {
        self.open.last().is_none_or(|element| element.is_translated)
    }

    /// Appends something that must stay as it is, and that a sentence may go on after.
    fn keep(&mut self, original: &str) {
        self.document
            .push(Inline::Placeholder(original.to_owned()), original);
    }
}

/// Returns where a token ends. An error is no part of the page.
fn end_of(token: &Token<usize>) -> Option<usize> {
    let span = match token {
        Token::StartTag(tag) => tag.span,
        Token::EndTag(tag) => tag.span,
        Token::String(text) | Token::Comment(text) => text.span,
        Token::Doctype(doctype) => doctype.span,
        Token::ProcessingInstruction(instruction) => instruction.span,
        Token::Error(_) => return None,
    };
    Some(span.end)
}

fn text_of(bytes: &HtmlString) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Returns an attribute's value in lower case.
fn attribute(tag: &StartTag<usize>, name: &str) -> Option<String> {
    let value = tag.attributes.get(name.as_bytes())?;
    Some(text_of(value).trim().to_lowercase())
}

/// A translation in UTF-8 would be misread in a page that names another encoding.
fn require_utf8(tag: &StartTag<usize>) -> Result<()> {
    if tag.name.as_slice() != b"meta" {
        return Ok(());
    }
    let content = attribute(tag, "http-equiv").and(attribute(tag, "content"));
    let in_content = content.and_then(|content| Some(content.split_once("charset=")?.1.to_owned()));
    match attribute(tag, "charset").or(in_content) {
        Some(encoding) => require_utf8_name(&encoding),
        None => Ok(()),
    }
}

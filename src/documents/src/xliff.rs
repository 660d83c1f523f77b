//! Reads XLIFF 1.2 and 2. Each empty target becomes a translation of its source, and all else is copied.

use std::ops::Range;

use pipe_messages::{Error, Result};

use crate::document::{Document, Inline, Syntax};
use crate::xml_tree::{Element, Node};

/// The attributes that mark a machine translation: on a target in XLIFF 1.2, and on a segment in 2.
const MARKS_OF_VERSION_1: [[&str; 2]; 2] = [
    ["state", "needs-review-translation"],
    ["state-qualifier", "mt-suggestion"],
];
const MARKS_OF_VERSION_2: [[&str; 2]; 2] = [
    ["state", "translated"],
    ["subState", "pipe:machine-translation"],
];

struct XliffReader<'a> {
    xml: &'a str,
    document: Document,
    /// The bytes before this have been copied or replaced.
    position: usize,
}

impl Document {
    /// Reads an XLIFF file. One of version 2 gets the `target_language` if it names none.
    pub fn from_xliff(xml: &str, target_language: Option<&str>) -> Result<Self> {
        let root = Element::parse(xml)?;
        if root.name() != "xliff" {
            return Err(Error::usage("its root element is not <xliff>"));
        }
        let mut reader = XliffReader {
            xml,
            document: Self::new(Syntax::Markup),
            position: 0,
        };
        // Version 2 allows targets only in a file that names their language.
        if root.attribute("srcLang").is_some()
            && root.attribute("trgLang").is_none()
            && !root.content.is_empty()
            && let Some(language) = target_language
        {
            reader.replace(
                root.start_tag(),
                &start_tag_with(&root, &[["trgLang", language]]),
            );
        }
        let file = root.child("file").unwrap_or(&root);
        reader.document.languages = [
            root.attribute("srcLang")
                .or(file.attribute("source-language")),
            root.attribute("trgLang")
                .or(file.attribute("target-language")),
        ];
        reader.visit(&root, true);
        reader.replace(xml.len()..xml.len(), "");
        Ok(reader.document)
    }
}

impl XliffReader<'_> {
    /// Fills the targets within an element. `is_translated` is what it inherits from its parent.
    fn visit(&mut self, element: &Element, is_translated: bool) {
        let is_translated = element
            .attribute("translate")
            .map_or(is_translated, |value| value != "no");
        match element.name() {
            "trans-unit" | "segment" if is_translated => self.fill(element),
            "xliff" | "file" | "body" | "group" | "unit" => {
                for child in element.elements() {
                    self.visit(child, is_translated);
                }
            }
            _ => {}
        }
    }

    /// Fills the target of a `<trans-unit>` of version 1.2, or of a `<segment>` of version 2.
    fn fill(&mut self, unit: &Element) {
        let segmented = unit.child("seg-source").filter(|source| !is_empty(source));
        let Some(source) = segmented
            .or(unit.child("source"))
            .filter(|source| !is_empty(source))
        else {
            return;
        };
        let target = unit.child("target");
        if let Some(target) =
            target.filter(|target| !is_empty(target) && !self.is_mere_copy(target, source))
        {
            self.fill_empty_segments(source, target);
            return;
        }

        let mut marks = &MARKS_OF_VERSION_1[..];
        if unit.name() == "segment" {
            self.replace(unit.start_tag(), &start_tag_with(unit, &MARKS_OF_VERSION_2));
            marks = &[];
        }
        if let Some(target) = target {
            self.write_translation(source, target, marks);
            return;
        }
        // A new target has the namespace prefix of its source, and follows that.
        let name = match source.tag.name().prefix() {
            Some(prefix) => format!("{}:target", prefix.into_inner()),
            None => "target".to_owned(),
        };
        let end = unit
            .child("seg-source")
            .unwrap_or(source)
            .whole
            .end
            .max(source.whole.end);
        self.replace(end..end, &format!("<{name}{}>", attributes_text(marks)));
        self.push_content(source);
        self.document.copy(&format!("</{name}>"));
    }

    /// Some tools start each target as a copy of its source, and mark it as yet to be translated.
    fn is_mere_copy(&self, target: &Element, source: &Element) -> bool {
        let is_untranslated =
            target.has("state", "needs-translation") || target.has("state", "new");
        is_untranslated && self.xml[target.content.clone()] == self.xml[source.content.clone()]
    }

    /// Fills the empty `<mrk>` segments of a target that is partly translated.
    fn fill_empty_segments(&mut self, source: &Element, target: &Element) {
        let mut is_marked = false;
        for empty in target
            .elements()
            .filter(|child| is_segment(child) && is_empty(child))
        {
            let is_partner = |child: &&Element| {
                is_segment(child) && child.attribute("mid") == empty.attribute("mid")
            };
            let Some(partner) = source.elements().find(is_partner) else {
                continue;
            };
            if !is_marked {
                self.replace(
                    target.start_tag(),
                    &start_tag_with(target, &MARKS_OF_VERSION_1),
                );
                is_marked = true;
            }
            self.write_translation(partner, empty, &[]);
        }
    }

    /// Replaces the element `empty` with one that has the `marks`, and the translation of `source`.
    fn write_translation(&mut self, source: &Element, empty: &Element, marks: &[[&str; 2]]) {
        self.replace(empty.whole.clone(), &start_tag_with(empty, marks));
        self.push_content(source);
        self.document
            .copy(&format!("</{}>", empty.tag.name().into_inner()));
    }

    /// Copies the file up to `bytes`, and writes `text` in their place.
    fn replace(&mut self, bytes: Range<usize>, text: &str) {
        self.document.copy(&self.xml[self.position..bytes.start]);
        self.document.copy(text);
        self.position = bytes.end;
    }

    fn push_content(&mut self, element: &Element) {
        for node in &element.children {
            match node {
                Node::Text(text, bytes) => self
                    .document
                    .push(Inline::Text(text.clone()), &self.xml[bytes.clone()]),
                Node::Other(bytes) => self.push_markup(bytes.clone(), Inline::Standalone),
                Node::Element(inline) => self.push_inline(inline),
            }
        }
    }

    fn push_inline(&mut self, element: &Element) {
        let whole = element.whole.clone();
        let end_tag = element.content.end..whole.end;
        let is_protected = element.has("translate", "no") || element.has("mtype", "protected");
        // The two halves of a pair of codes name each other by one of these.
        let mut ids = ["startRef", "rid", "id"].into_iter();
        let name = ids.find_map(|id| element.attribute(id)).unwrap_or_default();
        match element.name() {
            _ if is_protected => self.push_markup(whole, Inline::Placeholder),
            "mrk" if is_segment(element) => {
                self.document.copy(&self.xml[element.start_tag()]);
                self.push_content(element);
                self.document.copy(&self.xml[end_tag]);
            }
            "g" | "pc" | "mrk" if !element.content.is_empty() => {
                // No id of a code can be this name, so a code's end never closes the element.
                let name = format!("<{}", whole.start);
                let open = |markup| Inline::Open {
                    name: name.clone(),
                    markup,
                };
                self.push_markup(element.start_tag(), open);
                self.push_content(element);
                self.push_markup(end_tag, |markup| Inline::Close { name, markup });
            }
            "bpt" | "bx" | "sc" | "sm" => {
                self.push_markup(whole, |markup| Inline::Open { name, markup })
            }
            "ept" | "ex" | "ec" | "em" => {
                self.push_markup(whole, |markup| Inline::Close { name, markup })
            }
            "ph" | "x" if self.stands_as_word(&whole) => {
                self.push_markup(whole, Inline::Placeholder)
            }
            _ => self.push_markup(whole, Inline::Standalone),
        }
    }

    fn push_markup(&mut self, bytes: Range<usize>, inline: impl FnOnce(String) -> Inline) {
        let markup = &self.xml[bytes];
        self.document.push(inline(markup.to_owned()), markup);
    }

    /// Tells a variable from formatting: a variable has a space beside it, and touches no word.
    fn stands_as_word(&self, code: &Range<usize>) -> bool {
        let before = &self.xml[..code.start];
        let after = &self.xml[code.end..];
        let touches_word =
            before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
        !touches_word && (before.ends_with(' ') || after.starts_with(' '))
    }
}

fn is_segment(element: &Element) -> bool {
    element.name() == "mrk" && element.has("mtype", "seg")
}

/// Returns whether an element has nothing but white space and empty segments.
fn is_empty(element: &Element) -> bool {
    element.children.iter().all(|node| match node {
        Node::Text(text, _) => text.trim().is_empty(),
        Node::Element(child) => is_segment(child) && is_empty(child),
        Node::Other(_) => false,
    })
}

/// Returns an element's start tag, with the `attributes` in place of any that have their names.
fn start_tag_with(element: &Element, attributes: &[[&str; 2]]) -> String {
    let mut tag = format!("<{}", element.tag.name().into_inner());
    for old in element.tag.attributes().map_while(Result::ok) {
        let name = old.key.into_inner();
        if attributes.iter().all(|[new_name, _]| *new_name != name) {
            tag += &format!(" {name}=\"{}\"", old.value.replace('"', "&quot;"));
        }
    }
    format!("{tag}{}>", attributes_text(attributes))
}

fn attributes_text(attributes: &[[&str; 2]]) -> String {
    let mut text = String::new();
    for [name, value] in attributes {
        text += &format!(" {name}=\"{}\"", quick_xml::escape::escape(*value));
    }
    text
}

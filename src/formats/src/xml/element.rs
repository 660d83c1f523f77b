//! A small tree of XML elements.

use quick_xml::events::BytesStart;

/// An element with its attributes and its content. Namespaces are dropped from all names.
pub struct Element {
    /// The name is in lower case.
    pub name: String,
    /// The line of the opening tag.
    pub line: u64,
    attributes: Vec<Attribute>,
    pub children: Vec<Node>,
}

struct Attribute {
    name: String,
    value: String,
}

/// One item of an element's content.
pub enum Node {
    Element(Element),
    Text(String),
    /// The name of an entity that XML does not predefine.
    UnknownEntity(String),
}

impl Element {
    /// Makes an element without content from its opening tag.
    pub fn new(tag: &BytesStart, line: u64) -> Self {
        // HTML's rules allow unquoted values, and without checks an attribute may be repeated.
        let mut parser = tag.html_attributes();
        parser.with_checks(false);
        let mut attributes = Vec::new();
        for attribute in parser.map_while(Result::ok) {
            attributes.push(Attribute {
                name: attribute.key.local_name().as_ref().to_owned(),
                value: attribute.value.into_owned(),
            });
        }
        Self {
            name: tag.local_name().as_ref().to_lowercase(),
            line,
            attributes,
            children: Vec::new(),
        }
    }

    /// Returns the value of an attribute, whatever the case of its name.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        let mut attributes = self.attributes.iter();
        let found = attributes.find(|attribute| attribute.name.eq_ignore_ascii_case(name))?;
        Some(&found.value)
    }

    /// Returns the elements called `name` that stand directly in this one.
    pub fn children_named(&self, name: &'static str) -> impl Iterator<Item = &Self> {
        self.child_elements()
            .filter(move |child| child.name == name)
    }

    /// Returns the outermost elements called `name` that stand in this one at any depth.
    pub fn descendants_named(&self, name: &str) -> Vec<&Self> {
        let mut found = Vec::new();
        for child in self.child_elements() {
            if child.name == name {
                found.push(child);
            } else {
                found.extend(child.descendants_named(name));
            }
        }
        found
    }

    /// Returns the text that stands directly in this element.
    pub fn own_text(&self) -> String {
        let mut text = String::new();
        for node in &self.children {
            if let Node::Text(part) = node {
                text += part;
            }
        }
        text
    }

    /// Returns all the elements that stand directly in this one.
    pub fn child_elements(&self) -> impl Iterator<Item = &Self> {
        self.children.iter().filter_map(|node| match node {
            Node::Element(element) => Some(element),
            Node::Text(_) | Node::UnknownEntity(_) => None,
        })
    }
}

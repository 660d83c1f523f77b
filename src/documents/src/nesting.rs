//! Arranges a segment's tags as a tree. Writing that tree anywhere in a text keeps them well nested.

use std::ops::Range;

/// Tags below this depth are taken one by one. They keep their order, and so stay well nested.
const DEEPEST: usize = 32;

/// A pair of tags, or one standalone item.
pub struct Tag {
    /// The start tag, or the whole item.
    pub open: String,
    /// The end tag. A standalone item has none.
    pub close: Option<String>,
    /// The bytes of the paragraph's text that it encloses. For a standalone item, that is none.
    pub bytes: Range<usize>,
    pub children: Vec<Tag>,
}

/// Takes tags in order, each with its position in the paragraph's text.
#[derive(Default)]
pub struct Nesting {
    /// The tags so far. Those that are still open have not yet taken their children.
    tags: Vec<Tag>,
    open: Vec<OpenTag>,
}

struct OpenTag {
    name: String,
    /// Its index among the tags.
    index: usize,
}

impl Nesting {
    pub fn standalone(&mut self, markup: String, position: usize) {
        self.tags.push(Tag {
            open: markup,
            close: None,
            bytes: position..position,
            children: Vec::new(),
        });
    }

    /// Adds a start tag. It stays a standalone item unless it is closed.
    pub fn open(&mut self, name: String, markup: String, position: usize) {
        self.open.push(OpenTag {
            name,
            index: self.tags.len(),
        });
        self.standalone(markup, position);
    }

    /// Adds an end tag. It closes the last start tag of its name, and any later one stays unclosed.
    pub fn close(&mut self, name: &str, markup: String, position: usize) {
        let Some(depth) = self.open.iter().rposition(|open| open.name == name) else {
            self.standalone(markup, position);
            return;
        };
        let index = self.open[depth].index;
        self.open.truncate(depth);
        if depth >= DEEPEST {
            self.standalone(markup, position);
            return;
        }
        let children = self.tags.split_off(index + 1);
        let tag = &mut self.tags[index];
        tag.close = Some(markup);
        tag.bytes.end = position;
        tag.children = children;
    }

    /// Returns the outermost tags.
    pub fn finish(self) -> Vec<Tag> {
        self.tags
    }
}

/// Returns the tags and all their descendants.
pub fn flattened(tags: &[Tag]) -> Vec<&Tag> {
    let mut all = Vec::new();
    for tag in tags {
        all.push(tag);
        all.extend(flattened(&tag.children));
    }
    all
}

//! A document as its reader leaves it: segments to translate, and markup to copy.

use std::borrow::Cow;

use pipe_messages::{Error, Result, words};

/// A text to translate, with all that must be written around its translation.
#[derive(Default)]
pub struct Document {
    pub(crate) parts: Vec<Part>,
    pub(crate) syntax: Syntax,
    /// The codes of the source and the target language, if the document names them.
    pub languages: [Option<String>; 2],
}

/// How a document's text is written and read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Syntax {
    #[default]
    PlainText,
    /// Each segment is one sentence, and goes to the model as it is.
    Sentences,
    /// In HTML and XML, some characters of a text need escapes.
    Markup,
}

pub(crate) enum Part {
    Copied(String),
    Segment(Segment),
}

/// A run of text and inline markup that is translated together, such as a paragraph.
#[derive(Default)]
pub(crate) struct Segment {
    pub inlines: Vec<Inline>,
    /// The segment as it was written. It is copied if it has no letters.
    pub original: String,
}

/// One item of a segment. All but `Text` hold what is written to the output, with any escapes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Inline {
    Text(String),
    /// A start tag. The end tag with the same `name` closes it.
    Open {
        name: String,
        markup: String,
    },
    Close {
        name: String,
        markup: String,
    },
    /// Something that has a place but no part in the grammar, such as an image or an emoji.
    Standalone(String),
    /// Something that stands for a word, such as `{name}`, a URL or code.
    Placeholder(String),
}

impl Syntax {
    /// Returns a text as it must be written.
    pub fn escape(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::PlainText | Self::Sentences => Cow::Borrowed(text),
            Self::Markup => {
                // The XML library would also escape carriage returns, and so change a file's line ends.
                let escaped = text
                    .replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;");
                Cow::Owned(escaped)
            }
        }
    }
}

impl Segment {
    /// Appends an item that was written as `original`. Neighbouring texts are joined, and so are
    /// neighbouring placeholders.
    pub fn push(&mut self, inline: Inline, original: &str) {
        self.original += original;
        match (self.inlines.last_mut(), inline) {
            (Some(Inline::Text(last)), Inline::Text(next))
            | (Some(Inline::Placeholder(last)), Inline::Placeholder(next)) => *last += &next,
            (_, inline) => self.inlines.push(inline),
        }
    }
}

impl Document {
    pub(crate) fn new(syntax: Syntax) -> Self {
        Self {
            syntax,
            ..Self::default()
        }
    }

    /// Appends text that is written to the output as it is.
    pub(crate) fn copy(&mut self, text: &str) {
        self.parts.push(Part::Copied(text.to_owned()));
    }

    /// Appends an item to the last segment, or starts a segment if something was copied since.
    pub(crate) fn push(&mut self, inline: Inline, original: &str) {
        if let Some(Part::Segment(segment)) = self.parts.last_mut() {
            segment.push(inline, original);
            return;
        }
        let mut segment = Segment::default();
        segment.push(inline, original);
        self.parts.push(Part::Segment(segment));
    }
}

/// Fails if a document names an encoding other than UTF-8, in which its translation will be written.
pub(crate) fn require_utf8_name(encoding: &str) -> Result<()> {
    if matches!(encoding.to_lowercase().as_str(), "utf-8" | "utf8") {
        return Ok(());
    }
    let problem = format!(
        "the document declares the encoding {}",
        words::printable(encoding)
    );
    Err(Error::usage(problem).remedy("convert it to UTF-8, and declare that"))
}

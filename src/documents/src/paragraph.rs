//! A segment taken apart: its bare text, the tags that were in it, and its sentences.

use std::iter::once;
use std::ops::Range;

use pipe_messages::Result;
use pipe_model::Translator;

use crate::alphabet::Alphabet;
use crate::bare_text::{BareText, FILLER};
use crate::document::{Segment, Syntax};
use crate::glossary::Glossary;
use crate::nesting::{Tag, flattened};
use crate::sentence::{Placeholder, Sentence};
use crate::splitting::sentence_spans;

/// What the sentence splitter sees in the place of a placeholder: a name of as many bytes.
const FILLER_AS_NAME: &str = "Xyz";

/// What a paragraph is prepared for.
#[derive(Clone, Copy)]
pub struct Preparation<'a> {
    pub syntax: Syntax,
    pub language: &'a str,
    pub glossary: &'a Glossary,
    pub translator: &'a Translator,
    pub alphabet: &'a Alphabet,
}

/// A segment that is ready to be translated.
pub struct Paragraph {
    /// The text without tags.
    pub text: String,
    pub tags: Vec<Tag>,
    /// The placeholders in `text`, in order.
    pub placeholders: Vec<Placeholder>,
    /// The bytes of each sentence to translate. The text between them is copied.
    pub sentence_spans: Vec<Range<usize>>,
}

impl Paragraph {
    /// Takes a segment apart, and returns it with what the model gets for each of its sentences.
    pub fn new(segment: Segment, preparation: Preparation) -> Result<(Self, Vec<Sentence>)> {
        let bare = BareText::of(segment, preparation.syntax);
        let mut paragraph = Self {
            text: bare.text,
            tags: bare.nesting.finish(),
            placeholders: bare.placeholders,
            sentence_spans: Vec::new(),
        };
        let spans = match preparation.syntax {
            Syntax::Sentences => Vec::from_iter(once(0..paragraph.text.len())),
            Syntax::PlainText | Syntax::Markup => {
                paragraph.split(&bare.breaks, preparation.language)
            }
        };
        let mut tag_edges = Vec::new();
        for tag in flattened(&paragraph.tags) {
            tag_edges.extend([tag.bytes.start, tag.bytes.end]);
        }
        tag_edges.sort_unstable();
        tag_edges.dedup();

        let mut sentences = Vec::new();
        for span in spans {
            if !paragraph.text[span.clone()].contains(char::is_alphabetic) {
                continue;
            }
            sentences.push(paragraph.sentence(&span, &tag_edges, preparation)?);
            paragraph.sentence_spans.push(span);
        }
        Ok((paragraph, sentences))
    }

    /// Prepares the sentence in `span`, given the sorted positions of all tags.
    fn sentence(
        &self,
        span: &Range<usize>,
        tag_edges: &[usize],
        preparation: Preparation,
    ) -> Result<Sentence> {
        let mut placeholders = self.placeholders_in(span).to_vec();
        for Placeholder { bytes, .. } in &mut placeholders {
            *bytes = bytes.start - span.start..bytes.end - span.start;
        }
        let first_edge = tag_edges.partition_point(|edge| *edge <= span.start);
        let inner_edges = tag_edges[first_edge..]
            .iter()
            .take_while(|edge| **edge < span.end);
        let tag_positions = inner_edges.map(|edge| edge - span.start).collect();
        Sentence::new(
            &self.text[span.clone()],
            placeholders,
            tag_positions,
            preparation,
        )
    }

    /// Returns the bytes of each sentence. None runs across one of the `breaks`.
    fn split(&self, breaks: &[usize], language: &str) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        let mut start = 0;
        for end in breaks.iter().copied().chain([self.text.len()]) {
            let part = &self.text[start..end];
            for span in sentence_spans(&part.replace(FILLER, FILLER_AS_NAME), language) {
                // An endless sentence may have been cut inside such a name.
                spans.push(
                    start + part.floor_char_boundary(span.start)
                        ..start + part.floor_char_boundary(span.end),
                );
            }
            start = end;
        }
        spans
    }

    /// Returns the placeholders that lie in some bytes of the text.
    pub fn placeholders_in(&self, bytes: &Range<usize>) -> &[Placeholder] {
        let first = self
            .placeholders
            .partition_point(|one| one.bytes.start < bytes.start);
        let end = self
            .placeholders
            .partition_point(|one| one.bytes.start < bytes.end);
        &self.placeholders[first..end]
    }
}

//! Takes the tags and the placeholders out of a segment.

use std::sync::LazyLock;

use regex::Regex;

use crate::document::{Inline, Segment, Syntax};
use crate::nesting::Nesting;
use crate::protected;
use crate::sentence::Placeholder;
use crate::subscripts::protect_subscripts;
use crate::words::is_word_character;

/// What stands in the bare text for a placeholder: Unicode's object replacement character.
pub const FILLER: char = '\u{fffc}';

/// HTML's tags that no sentence runs across. In plain text and in XLIFF they come as inline tags.
static BLOCK_TAG: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i-u)(?:<|&lt;)/?(?:p|div|br|hr|li|ul|ol|d[dlt]|h[1-6]|table|t[dhr]|title)(?:[ />]|&gt;)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// A segment's text, and all that was taken out of it.
#[derive(Default)]
pub struct BareText {
    pub text: String,
    pub nesting: Nesting,
    pub placeholders: Vec<Placeholder>,
    /// The positions at which the tags show that a sentence ends, in order.
    pub breaks: Vec<usize>,
}

impl BareText {
    pub fn of(segment: Segment, syntax: Syntax) -> Self {
        let mut inlines = Vec::new();
        for inline in segment.inlines {
            match inline {
                Inline::Text(text) if syntax != Syntax::Sentences => {
                    inlines.extend(protected::split(&text, syntax))
                }
                other => inlines.push(other),
            }
        }
        let inlines = protect_subscripts(inlines, syntax);
        let mut bare = Self::default();
        for index in 0..inlines.len() {
            let (before, rest) = inlines.split_at(index);
            bare.push(before, &rest[0], &rest[1..]);
        }
        bare
    }

    fn push(&mut self, before: &[Inline], inline: &Inline, after: &[Inline]) {
        if self.ends_sentence(before, inline, after) {
            self.breaks.push(self.text.len());
        }
        let position = self.text.len();
        match inline.clone() {
            Inline::Text(part) => self.text += &part,
            Inline::Open { name, markup } => self.nesting.open(name, markup, position),
            Inline::Close { name, markup } => self.nesting.close(&name, markup, position),
            Inline::Standalone(mut markup) => {
                // The model would keep a space before a punctuation mark, so the item takes it along.
                if let (Some(Inline::Text(previous)), Some(Inline::Text(next))) =
                    (before.last(), after.first())
                    && previous.ends_with(' ')
                    && next.starts_with(['.', ',', '!', '?', ';', ':'])
                    && self.breaks.last() != Some(&position)
                {
                    self.text.pop();
                    markup.insert(0, ' ');
                }
                self.nesting.standalone(markup, self.text.len());
            }
            Inline::Placeholder(markup) => match (before.last(), self.placeholders.last_mut()) {
                (Some(Inline::Placeholder(_)), Some(last)) => last.markup += &markup,
                _ => {
                    self.text.push(FILLER);
                    let bytes = position..self.text.len();
                    self.placeholders.push(Placeholder { bytes, markup });
                }
            },
        }
    }

    /// Returns whether `inline` is a block's tag, or starts the next of several labels, as in a menu.
    fn ends_sentence(&self, before: &[Inline], inline: &Inline, after: &[Inline]) -> bool {
        let markup = match inline {
            Inline::Open { markup, .. }
            | Inline::Close { markup, .. }
            | Inline::Standalone(markup) => markup,
            Inline::Text(_) | Inline::Placeholder(_) => return false,
        };
        if BLOCK_TAG.is_match(markup) {
            return true;
        }
        let Inline::Open { name, .. } = inline else {
            return false;
        };
        let is_blank =
            |inline: &&Inline| matches!(inline, Inline::Text(text) if text.trim().is_empty());
        let Some(Inline::Close { name: closed, .. }) =
            before.iter().rfind(|inline| !is_blank(inline))
        else {
            return false;
        };
        let are_links = [name, closed]
            .iter()
            .all(|name| name.split(' ').next_back() == Some("a"));
        let next = after
            .iter()
            .find(|inline| !matches!(inline, Inline::Open { .. }));
        let starts_word =
            matches!(next, Some(Inline::Text(text)) if text.starts_with(char::is_uppercase));
        are_links || (starts_word && self.text.ends_with(is_word_character))
    }
}

//! Writes a translated paragraph with its placeholders and its tags.

use std::ops::Range;

use crate::document::Syntax;
use crate::paragraph::Paragraph;
use crate::placement::{PlacedTag, Placement, SentencePair};
use crate::protected;
use crate::sentence::{Kind, Placeholder, Requirement, TranslatedSentence};
use crate::words::find_word;

/// Returns a paragraph's translation as it is written, given the translation of each sentence.
pub fn render(
    paragraph: &Paragraph,
    translations: &[TranslatedSentence],
    syntax: Syntax,
) -> String {
    let mut target = Target {
        source: paragraph,
        syntax,
        text: String::new(),
        replacements: Vec::new(),
    };
    let mut pairs = Vec::new();
    let mut position = 0;
    for (index, source) in paragraph.sentence_spans.iter().enumerate() {
        target.copy(position..source.start);
        position = source.end;
        pairs.push(SentencePair {
            translation: &translations[index],
            source: source.clone(),
            target: target.add(&translations[index]),
        });
    }
    target.copy(position..paragraph.text.len());

    let whole = 0..target.text.len();
    let tags = Placement { pairs: &pairs }.place(&paragraph.tags, whole.clone());
    let mut output = String::new();
    target.write(&mut output, whole, &tags);
    output
}

/// A translated paragraph, still without its tags.
struct Target<'a> {
    source: &'a Paragraph,
    syntax: Syntax,
    text: String,
    /// The bytes of the text in whose place something else is written, in order.
    replacements: Vec<Placeholder>,
}

impl Target<'_> {
    /// Appends source text that is not translated, such as the space between two sentences.
    fn copy(&mut self, bytes: Range<usize>) {
        for placeholder in self.source.placeholders_in(&bytes) {
            let start = self.text.len() + placeholder.bytes.start - bytes.start;
            self.replacements.push(Placeholder {
                bytes: start..start + placeholder.bytes.len(),
                markup: placeholder.markup.clone(),
            });
        }
        self.text += &self.source.text[bytes];
    }

    /// Appends a sentence's translation, and returns where it lies.
    fn add(&mut self, translation: &TranslatedSentence) -> Range<usize> {
        let start = self.text.len();
        for Placeholder { bytes, markup } in self.replacements_in(translation) {
            let bytes = start + bytes.start..start + bytes.end;
            self.replacements.push(Placeholder { bytes, markup });
        }
        self.text += &translation.text;
        start..self.text.len()
    }

    /// Gives each stand-in its placeholder once, and removes what the model must not write.
    fn replacements_in(&self, sentence: &TranslatedSentence) -> Vec<Placeholder> {
        let translation = &sentence.text;
        let mut replacements = Vec::new();
        let mut replace = |bytes, markup: &str| {
            replacements.push(Placeholder {
                bytes,
                markup: markup.to_owned(),
            })
        };
        for Requirement { text, kind, .. } in &sentence.requirements {
            let Kind::StandIn(markup) = kind else {
                continue;
            };
            for (index, bytes) in find_word(translation, text).into_iter().enumerate() {
                replace(bytes, if index == 0 { markup } else { "" });
            }
        }
        // XML allows none of these.
        let is_illegal = |character: char| {
            character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}')
        };
        for (start, character) in translation.match_indices(is_illegal) {
            replace(start..start + character.len(), " ");
        }
        // The model saw no tag or placeholder, so it has made up any that it writes.
        if self.syntax != Syntax::Sentences {
            for invented in protected::find(translation) {
                let text = &translation[invented.bytes.clone()];
                let mut terms = sentence
                    .requirements
                    .iter()
                    .filter(|one| !matches!(one.kind, Kind::StandIn(_)));
                if !terms.any(|term| term.text.contains(text) || text.contains(&term.text)) {
                    replace(invented.bytes, " ");
                }
            }
        }
        replacements.sort_by_key(|replacement| replacement.bytes.start);
        replacements
    }

    /// Writes some `bytes` of the text, with the `tags` that lie in them.
    fn write(&self, output: &mut String, bytes: Range<usize>, tags: &[PlacedTag]) {
        let mut position = bytes.start;
        for placed in tags {
            self.write_text(output, position..placed.bytes.start);
            position = placed.bytes.end;
            // An item that stood apart from the word before it does so again.
            let stood_apart = self.source.text[..placed.tag.bytes.start].ends_with(' ');
            let follows_word =
                self.text[..placed.bytes.start].ends_with(|last: char| !last.is_whitespace());
            let is_end_tag = placed.tag.open.starts_with("</");
            if placed.tag.close.is_none() && stood_apart && follows_word && !is_end_tag {
                output.push(' ');
            }
            *output += &placed.tag.open;
            self.write(output, placed.bytes.clone(), &placed.children);
            *output += placed.tag.close.as_deref().unwrap_or_default();
        }
        self.write_text(output, position..bytes.end);
    }

    /// Writes some `bytes` that hold no tag. A replacement is written with the bytes where it starts.
    fn write_text(&self, output: &mut String, bytes: Range<usize>) {
        let first = self
            .replacements
            .partition_point(|one| one.bytes.start < bytes.start);
        let own = self.replacements[first..]
            .iter()
            .take_while(|one| one.bytes.start < bytes.end);
        let mut position = bytes.start;
        if let Some(earlier) = self.replacements[..first].last() {
            position = earlier.bytes.end.clamp(position, bytes.end);
        }
        for replacement in own {
            *output += &self
                .syntax
                .escape(&self.text[position.min(replacement.bytes.start)..replacement.bytes.start]);
            *output += &replacement.markup;
            position = replacement.bytes.end.clamp(position, bytes.end);
        }
        *output += &self.syntax.escape(&self.text[position..bytes.end]);
    }
}

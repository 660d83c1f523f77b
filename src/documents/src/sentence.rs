//! One sentence as the model gets it, and as the model gives it back.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use pipe_messages::Result;
use pipe_model::Alignment;

use crate::paragraph::Preparation;
use crate::words::{find_word, is_word_character, word_spans};

/// Models copy these as names. Later ones are `X1`, `X2` and so on.
const FIRST_NAMES: [&str; 3] = ["X", "Z", "Q"];
/// The first stand-in for a number. Models spell smaller ones out.
const FIRST_NUMBER: usize = 27;

/// Some bytes of a text that are replaced in the output.
#[derive(Clone)]
pub(crate) struct Placeholder {
    pub bytes: Range<usize>,
    /// What is written for them, with any escapes.
    pub markup: String,
}

/// Something that a translation must hold: a glossary's target term, or the stand-in of a placeholder.
pub(crate) struct Requirement {
    /// The bytes of the sentence that it stands for.
    bytes: Range<usize>,
    pub text: String,
    /// What is written in the place of a stand-in. A term has none.
    pub markup: Option<String>,
}

/// A sentence to translate. Its positions count from its own start.
pub struct Sentence {
    text: String,
    /// In the order of their bytes.
    pub(crate) requirements: Vec<Requirement>,
    /// The positions of the tags inside it.
    pub(crate) tag_positions: Vec<usize>,
}

/// The translation of a [`Sentence`]. It meets all that sentence's requirements.
pub struct TranslatedSentence {
    pub(crate) text: String,
    /// It is set only if a tag lies inside the sentence.
    pub(crate) alignment: Option<Alignment>,
    /// For the position of each such tag, how many source tokens the model read before it.
    pub(crate) tokens_before: BTreeMap<usize, usize>,
    /// Whether the translation has the greatest length allowed, and so was probably cut short.
    pub reached_length_cap: bool,
}

impl Sentence {
    /// Finds the glossary's terms in a sentence, and gives each of its placeholders a stand-in.
    pub(crate) fn new(
        text: &str,
        mut placeholders: Vec<Placeholder>,
        tag_positions: Vec<usize>,
        preparation: Preparation,
    ) -> Result<Self> {
        let mut requirements = Vec::new();
        for occurrence in preparation.glossary.find(text) {
            let bytes = occurrence.bytes;
            match occurrence.target {
                Some(target) if preparation.translator.can_write(target)? => {
                    requirements.push(Requirement {
                        bytes,
                        text: target.to_owned(),
                        markup: None,
                    })
                }
                // The model must not translate this term, or lacks the subwords for its translation.
                target => {
                    let markup = preparation
                        .syntax
                        .escape(target.unwrap_or(&text[bytes.clone()]))
                        .into_owned();
                    placeholders.push(Placeholder { bytes, markup });
                }
            }
        }
        placeholders.sort_by_key(|placeholder| placeholder.bytes.start);
        requirements.extend(stand_ins_for(placeholders, text, &requirements));
        requirements.sort_by_key(|requirement| requirement.bytes.start);
        Ok(Self {
            text: text.to_owned(),
            requirements,
            tag_positions,
        })
    }

    /// Returns what the model reads.
    ///
    /// Each of the `hinted` target terms takes the place of its source term. A model tends to copy it
    /// from there, and then does not also write its own translation of the source term.
    pub(crate) fn input(&self, hinted: &[&str]) -> String {
        self.input_before(self.text.len(), hinted)
    }

    /// Works like [`Self::input`], up to the position `end`.
    pub(crate) fn input_before(&self, end: usize, hinted: &[&str]) -> String {
        let mut input = String::new();
        let mut position = 0;
        for Requirement {
            bytes,
            text,
            markup,
        } in &self.requirements
        {
            let is_replaced = markup.is_some() || hinted.contains(&text.as_str());
            if !is_replaced || bytes.start >= end {
                continue;
            }
            input += &self.text[position.min(bytes.start)..bytes.start];
            position = bytes.end.clamp(position, end);
            // A stand-in must be a word of its own.
            if input.ends_with(is_word_character) {
                input.push(' ');
            }
            input += text;
            if self.text[position..].starts_with(is_word_character) {
                input.push(' ');
            }
        }
        input += &self.text[position..end];
        input.split_ascii_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Returns the terms and the stand-ins, each once, that a `translation` lacks.
    pub(crate) fn missing_in(&self, translation: &str) -> Vec<&str> {
        let mut missing = Vec::new();
        for Requirement { text, markup, .. } in &self.requirements {
            let is_met = match markup {
                Some(_) => !find_word(translation, text).is_empty(),
                None => translation.contains(text),
            };
            if !is_met && !missing.contains(&text.as_str()) {
                missing.push(text.as_str());
            }
        }
        missing
    }
}

/// Gives each placeholder a stand-in that is no word of the `sentence` or of its `terms`.
fn stand_ins_for(
    placeholders: Vec<Placeholder>,
    sentence: &str,
    terms: &[Requirement],
) -> Vec<Requirement> {
    let mut taken = HashSet::new();
    for text in terms
        .iter()
        .map(|term| term.text.as_str())
        .chain([sentence])
    {
        taken.extend(word_spans(text).into_iter().map(|span| &text[span]));
    }
    let is_free = |word: &String| !taken.contains(word.as_str());
    let later_names = (1..).map(|number| format!("X{number}"));
    let mut names = FIRST_NAMES
        .map(str::to_owned)
        .into_iter()
        .chain(later_names)
        .filter(is_free);
    let mut numbers = (FIRST_NUMBER..)
        .map(|number| number.to_string())
        .filter(is_free);

    let mut stand_ins = Vec::new();
    for Placeholder { bytes, markup } in placeholders {
        let is_number = markup.starts_with('%') && markup.ends_with(['d', 'i', 'u', 'f']);
        let text = if is_number {
            numbers.next()
        } else {
            names.next()
        };
        stand_ins.push(Requirement {
            bytes,
            text: text.expect("the stand-ins never run out"),
            markup: Some(markup),
        });
    }
    stand_ins
}

//! One sentence as the model gets it, and as the model gives it back.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use pipe_messages::Result;
use pipe_model::Alignment;

use crate::document::Syntax;
use crate::glossary::Occurrence;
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

/// Something that a translation must hold, for some bytes of its source.
#[derive(Clone)]
pub(crate) struct Requirement {
    bytes: Range<usize>,
    /// What the model must write.
    pub text: String,
    pub kind: Kind,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A glossary's target term. The model reads the source term.
    Term,
    /// A target term that the model reads in place of its source term. It tends to copy it from there,
    /// and then does not also write a translation of its own.
    HintedTerm,
    /// A term that must not be translated.
    KeptTerm,
    /// A word that the model reads and writes in place of this markup.
    StandIn(String),
}

/// A sentence to translate. Its positions count from its own start.
#[derive(Clone)]
pub struct Sentence {
    text: String,
    syntax: Syntax,
    /// In the order of their bytes.
    pub(crate) requirements: Vec<Requirement>,
    /// The positions of the tags inside it.
    pub(crate) tag_positions: Vec<usize>,
}

/// The translation of a [`Sentence`].
pub struct TranslatedSentence {
    pub(crate) text: String,
    /// It meets all of these.
    pub(crate) requirements: Vec<Requirement>,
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
        let mut sentence = Self {
            text: text.to_owned(),
            syntax: preparation.syntax,
            requirements: Vec::new(),
            tag_positions,
        };
        for Occurrence { bytes, target } in preparation.glossary.find(text) {
            let term = target.unwrap_or(&text[bytes.clone()]).to_owned();
            if preparation.translator.can_write(&term)? {
                let kind = if target.is_some() {
                    Kind::Term
                } else {
                    Kind::KeptTerm
                };
                sentence.requirements.push(Requirement {
                    bytes,
                    text: term,
                    kind,
                });
            } else {
                let markup = sentence.syntax.escape(&term).into_owned();
                placeholders.push(Placeholder { bytes, markup });
            }
        }
        if sentence.syntax != Syntax::Sentences {
            for bytes in preparation
                .alphabet
                .unreadable(text, preparation.translator)?
            {
                let terms = sentence.requirements.iter().map(|term| &term.bytes);
                let mut taken = terms.chain(placeholders.iter().map(|one| &one.bytes));
                if taken.all(|other| other.end <= bytes.start || bytes.end <= other.start) {
                    let markup = sentence.syntax.escape(&text[bytes.clone()]).into_owned();
                    placeholders.push(Placeholder { bytes, markup });
                }
            }
        }
        sentence.add_stand_ins(placeholders);
        Ok(sentence)
    }

    /// Returns the sentence for a second, constrained search, unless a `translation` has all it needs.
    pub(crate) fn second_try(&self, translation: &str) -> Option<Self> {
        let missing = self.missing_in(translation);
        if missing.is_empty() {
            return None;
        }
        let mut second = self.clone();
        let mut placeholders = Vec::new();
        for mut requirement in std::mem::take(&mut second.requirements) {
            let is_missing = missing.contains(&requirement.text.as_str());
            if is_missing && requirement.kind == Kind::KeptTerm {
                // The model has translated it, and so must not see it again.
                let markup = self.syntax.escape(&requirement.text).into_owned();
                placeholders.push(Placeholder {
                    bytes: requirement.bytes,
                    markup,
                });
                continue;
            }
            if is_missing && requirement.kind == Kind::Term {
                requirement.kind = Kind::HintedTerm;
            }
            second.requirements.push(requirement);
        }
        second.add_stand_ins(placeholders);
        Some(second)
    }

    /// Gives each placeholder a stand-in that is no word of the sentence or of its requirements.
    fn add_stand_ins(&mut self, placeholders: Vec<Placeholder>) {
        let mut taken = HashSet::new();
        for text in self
            .requirements
            .iter()
            .map(|one| &one.text)
            .chain([&self.text])
        {
            taken.extend(
                word_spans(text)
                    .into_iter()
                    .map(|span| text[span].to_owned()),
            );
        }
        let is_free = |word: &String| !taken.contains(word);
        let first_names = FIRST_NAMES.map(str::to_owned).into_iter();
        let later_names = (1..).map(|number| format!("X{number}"));
        let mut names = first_names.chain(later_names).filter(is_free);
        let mut numbers = (FIRST_NUMBER..)
            .map(|number| number.to_string())
            .filter(is_free);

        for Placeholder { bytes, markup } in placeholders {
            let is_number = markup.starts_with('%') && markup.ends_with(['d', 'i', 'u', 'f']);
            let text = if is_number {
                numbers.next()
            } else {
                names.next()
            };
            self.requirements.push(Requirement {
                bytes,
                text: text.expect("the stand-ins never run out"),
                kind: Kind::StandIn(markup),
            });
        }
        self.requirements.sort_by_key(|one| one.bytes.start);
    }

    /// Returns what the model reads.
    pub(crate) fn input(&self) -> String {
        self.input_before(self.text.len())
    }

    /// Returns what the model reads before the position `end`.
    pub(crate) fn input_before(&self, end: usize) -> String {
        let mut input = String::new();
        let mut position = 0;
        for Requirement { bytes, text, kind } in &self.requirements {
            if matches!(kind, Kind::Term | Kind::KeptTerm) || bytes.start >= end {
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

    /// Returns all terms and stand-ins, each once.
    pub(crate) fn required(&self) -> Vec<&str> {
        // An empty translation lacks every one of them.
        self.missing_in("")
    }

    /// Returns the terms and the stand-ins, each once, that a `translation` lacks.
    pub(crate) fn missing_in(&self, translation: &str) -> Vec<&str> {
        let mut missing = Vec::new();
        for Requirement { text, kind, .. } in &self.requirements {
            let is_met = match kind {
                Kind::StandIn(_) => !find_word(translation, text).is_empty(),
                Kind::Term | Kind::HintedTerm | Kind::KeptTerm => translation.contains(text),
            };
            if !is_met && !missing.contains(&text.as_str()) {
                missing.push(text.as_str());
            }
        }
        missing
    }
}

//! Recognises a language by the labels that people give it in columns, tags and file names.
//!
//! A label never matches if it states or implies another script than the user's code does.

mod codes;
mod identifier;
mod scripts;

use std::fmt::{self, Display};
use std::iter;

use unic_langid::subtags::Script;
use whatlang::Lang;

use crate::side::{Direction, Side};
use codes::{find_iso, names_of, related};
use identifier::in_identifier;
use scripts::likely_script;
pub use scripts::{is_script, spelled_out};

/// Words that may stand beside a language in a column's name.
const COLUMN_WORDS: &[&str] = &[
    "source",
    "src",
    "target",
    "tgt",
    "trg",
    "reference",
    "ref",
    "translation",
    "original",
    "text",
    "sentence",
    "segment",
    "string",
    "content",
    "input",
    "output",
    "texts",
    "sentences",
    "segments",
    "word",
    "words",
    "phrase",
    "phrases",
];

/// The language of one side of a corpus.
#[derive(Clone)]
pub struct Language {
    /// The user's code, in lower case and with hyphens, such as `pt-br`.
    tag: String,
    /// The language's codes and names, in lower case and without a region.
    names: Vec<String>,
    /// The codes and names of a language that is taken for this one if nothing fits better.
    related_names: Vec<String>,
    /// The language's shortest code, such as `pt`.
    short_code: String,
    /// The script that the user's code states or implies, and the language's usual one.
    script: Option<Script>,
    usual_script: Option<Script>,
    /// The same language in the language identifier, if that knows it.
    detectable: Option<Lang>,
}

/// How plainly a label names a language, from least to most. The examples are for `de`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    None,
    /// The label is that of a related language, as `nb` is for `no`.
    Related,
    /// The language is one of the label's words, as in `text_de`.
    Mentioned,
    /// The label adds a region or a script, as in `de-AT`.
    Variety,
    /// The label is another code or a name, such as `German`.
    Name,
    /// The label states or implies the unusual script that the user asked for, as `zh-Hant` does
    /// for `zh-TW`.
    Script,
    /// The label is the user's own code.
    Exact,
}

impl Language {
    /// Looks up a code or an English name. An unknown one gives a language with no other names.
    pub fn new(code: &str) -> Self {
        let tag = normalize(code);
        let primary = primary_subtag(&tag);
        let iso = find_iso(primary);
        let short_code = iso.and_then(|iso| iso.to_639_1()).unwrap_or(primary);

        let mut names = vec![primary];
        if let Some(iso) = iso {
            names.extend(names_of(iso));
        }
        let related_names = iso.and_then(related).map(names_of).unwrap_or_default();
        Self {
            names: names.into_iter().map(normalize).collect(),
            related_names: related_names.into_iter().map(normalize).collect(),
            script: likely_script(short_code, words(&tag).skip(1)),
            usual_script: likely_script(short_code, iter::empty()),
            short_code: short_code.to_owned(),
            detectable: iso.and_then(in_identifier),
            tag,
        }
    }

    /// Returns how plainly `label` names this language.
    pub(crate) fn likeness(&self, label: &str) -> Likeness {
        let normalized = normalize(label);
        if normalized == self.tag {
            return Likeness::Exact;
        }
        if self.has_name(&normalized) {
            return Likeness::Name;
        }
        if self.is_related(label) {
            return Likeness::Related;
        }
        let is_variety = is_variety_of(&self.names, label);
        if !is_variety && !self.is_mentioned_in(label) {
            return Likeness::None;
        }
        if self.has_other_script(label) {
            Likeness::None
        } else if !is_variety {
            Likeness::Mentioned
        } else if self.has_unusual_script() {
            Likeness::Script
        } else {
            Likeness::Variety
        }
    }

    /// Returns whether `label` is a code or a name of this language, or of a variety in its script.
    pub fn is_named_by(&self, label: &str) -> bool {
        self.likeness(label) > Likeness::Mentioned
    }

    /// Returns the language's two-letter code, or else the code that the user gave.
    pub fn short_code(&self) -> &str {
        &self.short_code
    }

    /// Returns the language's name in English, or else the code that the user gave.
    pub fn english_name(&self) -> &str {
        find_iso(&self.short_code).map_or(&self.tag, |iso| iso.to_name())
    }

    /// Returns those of the `labels` that name this language most plainly.
    pub fn closest_labels<'a>(&self, labels: &'a [String]) -> Vec<&'a String> {
        let best = labels.iter().map(|label| self.likeness(label)).max();
        let best = best.unwrap_or(Likeness::None).max(Likeness::Related);
        labels
            .iter()
            .filter(|label| self.likeness(label) == best)
            .collect()
    }

    /// Returns whether the subtags in a label of this language state or imply another script.
    pub(crate) fn has_other_script(&self, label: &str) -> bool {
        let normalized = normalize(label);
        let is_qualifier = |word: &&str| !self.has_name(word) && !COLUMN_WORDS.contains(word);
        let mut subtags = words(&normalized).filter(is_qualifier).peekable();
        if subtags.peek().is_none() {
            return false;
        }
        let script = likely_script(&self.short_code, subtags);
        script.is_some() && self.script.is_some() && script != self.script
    }

    /// Returns whether a label names this language, but in another script.
    pub(crate) fn is_named_in_other_script(&self, label: &str) -> bool {
        let is_named = is_variety_of(&self.names, label) || self.is_mentioned_in(label);
        is_named && self.has_other_script(label)
    }

    fn is_related(&self, label: &str) -> bool {
        let names = &self.related_names;
        !names.is_empty() && (names.contains(&normalize(label)) || is_variety_of(names, label))
    }

    fn has_unusual_script(&self) -> bool {
        self.script != self.usual_script
    }

    /// Returns a warning if `label` was taken for this language, but leaves open whether its text
    /// has the unusual script that the user asked for.
    pub(crate) fn script_warning(&self, label: &str, file: &str) -> Option<String> {
        let usual_script = self.usual_script?;
        let has_script = words(&normalize(label)).any(is_script);
        let likeness = self.likeness(label);
        let is_bare = !has_script && matches!(likeness, Likeness::Name | Likeness::Mentioned);
        (is_bare && self.has_unusual_script()).then(|| {
            format!(
                "{file}: `{label}` was read as {self}, although it usually stands for the script \
                 {usual_script}"
            )
        })
    }

    fn has_name(&self, word: &str) -> bool {
        self.names.iter().any(|name| name == word)
    }

    /// Returns whether `label` has this language among words that are usual in a column's name.
    fn is_mentioned_in(&self, label: &str) -> bool {
        let is_sentence = label.trim_end().ends_with(['.', '!', '?']);
        let mut has_name = false;
        let mut follows_name = false;
        for word in words(label) {
            let lowercase = word.to_lowercase();
            let is_name = self.has_name(&lowercase);
            let is_region = follows_name && is_region_in_capitals(word);
            if !is_name && !is_region && !is_column_word(&lowercase) {
                return false;
            }
            has_name |= is_name;
            follows_name = is_name;
        }
        has_name && !is_sentence
    }

    /// Returns the side whose language `label` names more plainly than the other's, and how
    /// plainly.
    pub(crate) fn side_of(languages: &[Self; 2], label: &str) -> Option<(Side, Likeness)> {
        let source = languages[0].likeness(label);
        let target = languages[1].likeness(label);
        if source > target {
            Some((Side::Source, source))
        } else if target > source {
            Some((Side::Target, target))
        } else {
            None
        }
    }

    /// Compares the `labels` that a file gives its source and target with the requested
    /// `languages`. A missing label fits any language.
    pub(crate) fn direction(languages: &[Self; 2], labels: [Option<&str>; 2]) -> Direction {
        let [source, target] = languages;
        let fit = |language: &Self, label: Option<&str>| {
            label.map_or(Likeness::Exact, |label| language.likeness(label))
        };
        let forward = fit(source, labels[0]).min(fit(target, labels[1]));
        let reversed = fit(target, labels[0]).min(fit(source, labels[1]));
        if reversed > forward {
            Direction::Reversed
        } else if forward > Likeness::None {
            Direction::Forward
        } else {
            Direction::Unrelated
        }
    }

    /// Returns whether `label` is the code or the English name of any well-known language.
    pub(crate) fn is_any_name(label: &str) -> bool {
        let iso = find_iso(primary_subtag(&normalize(label)));
        // Nearly any three letters are some language's code, so it must also have one of two.
        iso.is_some_and(|iso| iso.to_639_1().is_some())
    }
}

impl Display for Language {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.tag)
    }
}

/// Returns whether `label` is one of `names` with a qualifier: `de-AT` or `German (Austria)`.
fn is_variety_of(names: &[String], label: &str) -> bool {
    let is_name = |word: &str| names.iter().any(|name| name == word);
    let normalized = normalize(label);
    if let Some((name, qualifier)) = normalized.split_once('(') {
        return is_name(name.trim_end()) && qualifier.ends_with(')');
    }
    let Some((name, subtags)) = normalized.split_once('-') else {
        return false;
    };
    let is_subtag = |subtag: &str| is_region(subtag, label) || is_script(subtag);
    is_name(name) && subtags.split('-').all(is_subtag)
}

/// Splits a label into its runs of letters and digits.
pub fn words(label: &str) -> impl Iterator<Item = &str> {
    label
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
}

fn normalize(label: &str) -> String {
    label.trim().to_lowercase().replace('_', "-")
}

/// Returns the `pt` of `pt-br`.
fn primary_subtag(tag: &str) -> &str {
    tag.split('-').next().unwrap_or_default()
}

/// Returns whether a normalized `subtag` of `label` is a country or a numbered area such as 419.
fn is_region(subtag: &str, label: &str) -> bool {
    if subtag == "id" {
        // `en-ID` is Indonesia's English, but `en_id` is a column of keys.
        return label.contains("-ID");
    }
    subtag.len() == 2 || subtag.parse::<u16>().is_ok_and(|area| area >= 100)
}

/// Recognises the `TW` of `text_zh_TW`, but not the `ID` of a column of keys.
fn is_region_in_capitals(word: &str) -> bool {
    word.len() == 2 && word != "ID" && word.bytes().all(|byte| byte.is_ascii_uppercase())
}

fn is_column_word(word: &str) -> bool {
    word.parse::<u8>().is_ok() || COLUMN_WORDS.contains(&word) || is_script(word)
}

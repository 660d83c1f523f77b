//! Brings text into one form, so that what looks the same is the same to a model.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick, is_nfkc_quick};

/// The characters that only steer line breaks, each with its name. The joiners U+200C and U+200D
/// are not among them, since they are part of Persian and Indic spelling.
const INVISIBLE: [(char, &str); 4] = [
    ('\u{ad}', "a soft hyphen"),
    ('\u{200b}', "a zero-width space"),
    ('\u{2060}', "a word joiner"),
    ('\u{feff}', "a byte order mark"),
];

/// NFC changes no character below this one, and so most Western text.
const FIRST_COMBINING_MARK: char = '\u{300}';

/// A way to normalise text.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, PartialEq, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Normalization {
    Nfc,
    Nfkc,
    NmtNfc,
}

impl Normalization {
    pub(crate) const ALL: [Self; 3] = [Self::Nfc, Self::Nfkc, Self::NmtNfc];

    /// Returns the text in this form.
    pub fn apply(self, text: &str) -> Cow<'_, str> {
        if self.surely_keeps(text) {
            return Cow::Borrowed(text);
        }
        Cow::Owned(match self {
            Self::Nfc => text.nfc().collect(),
            Self::Nfkc => text.nfkc().collect(),
            Self::NmtNfc => {
                let visible = text.replace(is_invisible, "");
                let words: Vec<&str> = visible.split_whitespace().collect();
                words.join(" ").nfc().collect()
            }
        })
    }

    /// Returns true if a quick look shows that the text is in this form already.
    pub(crate) fn surely_keeps(self, text: &str) -> bool {
        match self {
            Self::Nfc => is_surely_nfc(text),
            Self::Nfkc => text.is_ascii() || is_nfkc_quick(text.chars()) == IsNormalized::Yes,
            Self::NmtNfc => has_only_single_spaces(text) && is_surely_nfc(text),
        }
    }

    /// Returns the normalizers of a `tokenizer.json` that do what [`Self::apply`] does.
    pub(crate) fn normalizers(self) -> Vec<Value> {
        let replace = |pattern: &str, content: &str| json!({"type": "Replace", "pattern": {"Regex": pattern}, "content": content});
        match self {
            Self::Nfc => vec![json!({"type": "NFC"})],
            Self::Nfkc => vec![json!({"type": "NFKC"})],
            Self::NmtNfc => {
                let invisible: String = INVISIBLE.iter().map(|(character, _)| character).collect();
                vec![
                    replace(&format!("[{invisible}]"), ""),
                    replace(r"\s+", " "),
                    json!({"type": "Strip", "strip_left": true, "strip_right": true}),
                    json!({"type": "NFC"}),
                ]
            }
        }
    }
}

/// Names the first character of a text that a reader would take for a space, or for nothing.
pub fn first_hidden_character(text: &str) -> Option<String> {
    let character = text.chars().find(|character| is_hidden(*character))?;
    let name = match character {
        '\t' => "a tab",
        '\u{a0}' | '\u{202f}' => "a no-break space",
        _ => {
            let mut known = INVISIBLE.into_iter();
            let found = known.find(|(invisible, _)| *invisible == character);
            found.map_or("an unusual space", |(_, name)| name)
        }
    };
    Some(format!("{name} (U+{:04X})", u32::from(character)))
}

/// Returns whether a text has nothing that a reader could see.
pub fn is_blank(text: &str) -> bool {
    let mut characters = text.chars();
    characters.all(|character| character == ' ' || is_hidden(character))
}

/// Returns whether a model wrote bytes that are no whole character. Each has become U+FFFD, which
/// is no fault if the source had one.
pub fn has_broken_characters(translation: &str, source: &str) -> bool {
    let replacement = char::REPLACEMENT_CHARACTER;
    translation.contains(replacement) && !source.contains(replacement)
}

fn is_invisible(character: char) -> bool {
    let mut known = INVISIBLE.iter();
    known.any(|(invisible, _)| *invisible == character)
}

fn is_hidden(character: char) -> bool {
    is_invisible(character) || (character.is_whitespace() && character != ' ')
}

fn has_only_single_spaces(text: &str) -> bool {
    let has_surplus_space = text.starts_with(' ') || text.ends_with(' ') || text.contains("  ");
    !has_surplus_space && !text.contains(is_hidden)
}

fn is_surely_nfc(text: &str) -> bool {
    text.is_ascii()
        || text
            .chars()
            .all(|character| character < FIRST_COMBINING_MARK)
        || is_nfc_quick(text.chars()) == IsNormalized::Yes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nmt_nfc_leaves_only_what_a_reader_sees() {
        for (text, expected) in [
            ("am\u{a0}Strand", "am Strand"),
            (" a\t b\u{3000}c ", "a b c"),
            ("Stra\u{ad}ße", "Straße"),
            ("\u{200b}", ""),
            ("Vie\u{323}\u{302}t", "Việt"),
            ("m² ½ می\u{200c}روم", "m² ½ می\u{200c}روم"),
        ] {
            assert_eq!(Normalization::NmtNfc.apply(text), expected);
        }
    }
}

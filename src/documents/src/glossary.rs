//! A list of source terms with the translations that they must get.

use std::collections::HashMap;
use std::ops::Range;

use pipe_text::Normalization;

use crate::words::word_spans;

/// Source terms with their target terms.
#[derive(Default)]
pub struct Glossary {
    /// The key is the source term's words, with one space between them.
    entries: HashMap<String, Entry>,
    /// The number of words of the longest source term.
    most_words: usize,
}

enum Entry {
    Translated(String),
    /// The term is its own translation.
    Kept,
}

/// A place where a source term stands in a text.
pub(crate) struct Occurrence<'a> {
    pub bytes: Range<usize>,
    /// The target term. It is unset if the source term must stay as it is.
    pub target: Option<&'a str>,
}

impl Glossary {
    /// Adds a term, unless one of its sides is blank. Returns false if it has another translation
    /// already, which then stays.
    pub fn add(&mut self, source: &str, target: &str) -> bool {
        let words: Vec<&str> = word_spans(source)
            .into_iter()
            .map(|span| &source[span])
            .collect();
        let target = target.replace(char::is_control, " ");
        let target = target.trim();
        if words.is_empty() || target.is_empty() {
            return true;
        }
        let is_kept = source.trim() == target;
        let entry = if is_kept {
            Entry::Kept
        } else {
            Entry::Translated(target.to_owned())
        };
        self.most_words = self.most_words.max(words.len());
        match self.entries.entry(key_of(&words)).or_insert(entry) {
            Entry::Kept => is_kept,
            Entry::Translated(known) => known == target,
        }
    }

    /// Returns whether it has no term.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Returns the terms in a text, from the left. Where several start at one word, the longest counts.
    pub(crate) fn find(&self, text: &str) -> Vec<Occurrence<'_>> {
        let spans = word_spans(text);
        let words: Vec<&str> = spans.iter().map(|span| &text[span.clone()]).collect();
        let mut occurrences = Vec::new();
        let mut first = 0;
        while first < words.len() {
            let ends = first + 1..=words.len().min(first + self.most_words);
            let longest = ends
                .rev()
                .find_map(|end| Some((end, self.entry(&words[first..end])?)));
            let Some((end, entry)) = longest else {
                first += 1;
                continue;
            };
            occurrences.push(Occurrence {
                bytes: spans[first].start..spans[end - 1].end,
                target: match entry {
                    Entry::Translated(target) => Some(target),
                    Entry::Kept => None,
                },
            });
            first = end;
        }
        occurrences
    }

    /// A term in lower case is also found with capitals, as at the start of a sentence or in a title.
    fn entry(&self, words: &[&str]) -> Option<&Entry> {
        let written = key_of(words);
        let mut characters = written.chars();
        let first = characters.next()?.to_lowercase();
        let without_first_capital = format!("{first}{}", characters.as_str());
        let spellings = [&written, &without_first_capital, &written.to_lowercase()];
        spellings.iter().find_map(|key| self.entries.get(*key))
    }
}

/// Joins a term's words, in one form for all spellings that look alike.
fn key_of(words: &[&str]) -> String {
    Normalization::Nfc.apply(&words.join(" ")).replace('’', "'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_term_of_whole_words_is_found() {
        let mut glossary = Glossary::default();
        for [source, target] in [
            ["dog", "Hund"],
            ["café's", "des Cafés"],
            ["hot dog", "Hotdog"],
            ["IT", "IT"],
            ["京都", "Kyoto"],
        ] {
            assert!(glossary.add(source, target));
        }
        assert!(!glossary.add("dog", "Köter"));
        assert_eq!(
            glossary.find("Hot DOG, cafe\u{301}’s")[1].target,
            Some("des Cafés")
        );
        let text = "Dog, dogs, a hot \n dog, it, IT, 東京都に";
        let found = glossary.find(text);
        let found: Vec<_> = found
            .iter()
            .map(|one| (&text[one.bytes.clone()], one.target))
            .collect();
        let expected = [
            ("Dog", Some("Hund")),
            ("hot \n dog", Some("Hotdog")),
            ("IT", None),
            ("京都", Some("Kyoto")),
        ];
        assert_eq!(found, expected);
    }
}

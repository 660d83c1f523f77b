//! Finds the words that a model cannot read, since its tokenizer drops one of their characters.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use pipe_messages::Result;
use pipe_model::Translator;

use crate::bare_text::FILLER;
use crate::words::word_spans;

/// Remembers for each character so far whether the tokenizer drops it.
#[derive(Default)]
pub struct Alphabet(Mutex<HashMap<char, bool>>);

impl Alphabet {
    /// Returns the bytes of each run of such words, in order.
    pub fn unreadable(&self, text: &str, translator: &Translator) -> Result<Vec<Range<usize>>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for word in word_spans(text) {
            let is_covered = runs.last().is_some_and(|run| run.end >= word.end);
            if is_covered || !self.has_dropped(&text[word.clone()], translator)? {
                continue;
            }
            // A backslash or a tilde is a part of some code or path, all of which must be kept.
            let span = if text[word.clone()].is_ascii() {
                code_around(text, word)
            } else {
                word
            };
            match runs.last_mut() {
                Some(run) if run.end >= span.start => run.end = span.end,
                _ => runs.push(span),
            }
        }
        Ok(runs)
    }

    fn has_dropped(&self, word: &str, translator: &Translator) -> Result<bool> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for character in word
            .chars()
            .filter(|one| !one.is_ascii_alphanumeric() && *one != FILLER)
        {
            let is_dropped = match known.get(&character) {
                Some(is_dropped) => *is_dropped,
                None => translator.drops(character)?,
            };
            known.insert(character, is_dropped);
            if is_dropped {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Widens some bytes to all the printable ASCII around them, but for punctuation at the end.
fn code_around(text: &str, bytes: Range<usize>) -> Range<usize> {
    let is_code = |character: char| character.is_ascii_graphic();
    let start = text[..bytes.start].trim_end_matches(is_code).len();
    let end = text.len() - text[bytes.end..].trim_start_matches(is_code).len();
    let rest = text[bytes.end..end].trim_end_matches(['.', ',', ';', ':', '!', '?']);
    start..bytes.end + rest.len()
}

//! Counts the translations that went wrong, and warns of them once.

use pipe_messages::{Progress, words};
use pipe_text::has_broken_characters;

use super::input::Sentence;
use super::parts::Decoded;

/// A shortlist that lacks more than this share of the sources' tokens was learned from other text.
const MOST_UNLISTED_SHARE: f64 = 0.2;

/// The lines of a whole table that have each fault.
#[derive(Default)]
pub struct Faults {
    /// The translations that reached the length cap.
    pub cut: FaultCount,
    /// The translations with bytes that are no whole character.
    pub broken: FaultCount,
    /// The tokens of the sources that this run translated.
    pub source_tokens: usize,
    /// How many of those a shortlist had no translation for.
    pub unlisted_tokens: usize,
}

#[derive(Default)]
pub struct FaultCount {
    pub lines: usize,
    first_line: Option<usize>,
}

impl Faults {
    /// Looks at the translation on one line, counted from 1.
    pub fn count(&mut self, line: usize, sentence: &Sentence, decoded: &Decoded) {
        if decoded.reached_length_cap {
            self.cut.add(line);
        }
        if has_broken_characters(&decoded.best.text, &sentence.source) {
            self.broken.add(line);
        }
    }

    pub fn warn(&self, progress: &dyn Progress) {
        if let Some(lines) = self.cut.describe() {
            progress.warn(&format!(
                "the length cap cut {lines}; train for longer, or raise `extra_length` or `max_length`"
            ));
        }
        let unlisted_share = self.unlisted_tokens as f64 / self.source_tokens.max(1) as f64;
        if unlisted_share > MOST_UNLISTED_SHARE {
            progress.warn(&format!(
                "the shortlist knows no translation of {:.0}% of the sources' subwords; \
                 if it is for another direction, set `shortlist = false`",
                100.0 * unlisted_share
            ));
        }
        if let Some(lines) = self.broken.describe() {
            progress.warn(&format!("broken UTF-8 was replaced with U+FFFD in {lines}"));
        }
    }
}

impl FaultCount {
    fn add(&mut self, line: usize) {
        self.lines += 1;
        self.first_line.get_or_insert(line);
    }

    fn describe(&self) -> Option<String> {
        let first_line = self.first_line?;
        let count = words::count(self.lines, "translation");
        Some(format!("{count}, first on line {first_line}"))
    }
}

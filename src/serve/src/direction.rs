//! Chooses a model by the languages of a request.

use pipe_formats::Language;

/// The source language of a request that leaves the choice to the server.
pub const AUTO: &str = "auto";

/// The languages that a model translates from and into.
#[derive(Clone, PartialEq, Eq)]
pub struct Direction {
    pub(crate) source: String,
    pub(crate) target: String,
}

impl Direction {
    /// Takes the codes as clients should see them.
    pub fn new(source: &str, target: &str) -> Self {
        Self {
            source: source.to_owned(),
            target: target.to_owned(),
        }
    }

    /// Returns whether a request names exactly these codes.
    pub(crate) fn equals(&self, wanted: &Self) -> bool {
        self.matches(wanted, str::eq_ignore_ascii_case)
    }

    /// Returns whether a request names these languages in any way, as `en-US` does `en`.
    pub(crate) fn serves(&self, wanted: &Self) -> bool {
        self.matches(wanted, |own, wanted| Language::new(own).is_named_by(wanted))
    }

    fn matches(&self, wanted: &Self, is_same: impl Fn(&str, &str) -> bool) -> bool {
        let has_source = wanted.source == AUTO || is_same(&self.source, &wanted.source);
        has_source && is_same(&self.target, &wanted.target)
    }
}

//! Applies the cleaning rules to training pairs. Dev and test pairs are only normalised.

use std::borrow::Cow;
use std::collections::HashSet;

use pipe_formats::{Fault, Language, NO_TARGET, Row};
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::clean::Clean;
use super::word_count::count_words;

/// In a ratio of lengths, a shorter side counts as this long, since "Yes." may well be translated
/// as several words.
const FEWEST_WORDS: f64 = 3.0;

/// Why a row goes into the table `dropped`.
#[derive(Clone, Copy)]
pub enum DropReason {
    /// The reader could not make a pair of the record.
    Unusable(Fault),
    Empty,
    TooLong,
    LengthRatio,
    Identical,
    Overlap,
    WrongLanguage,
    Duplicate,
    LowScore,
}

impl DropReason {
    /// Returns the reason as the table `dropped` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unusable(fault) => fault.name(),
            Self::Empty => "empty",
            Self::TooLong => "too_long",
            Self::LengthRatio => "length_ratio",
            Self::Identical => "identical",
            Self::Overlap => "overlap",
            Self::WrongLanguage => "wrong_language",
            Self::Duplicate => "duplicate",
            Self::LowScore => "low_score",
        }
    }
}

/// A hash of text. It has 128 bits, so that no two of a billion pairs share one by chance.
pub type Fingerprint = u128;

/// Returns the hash of a sentence, without the space at its ends.
pub fn fingerprint(text: &str) -> Fingerprint {
    xxh3_128(text.trim().as_bytes())
}

/// Applies the rules that look at one row at a time, and so can run on any thread. Duplicates are
/// left to the caller, who sees the rows in order.
pub struct Cleaner<'a> {
    rules: &'a Clean,
    /// The source language and the target language.
    languages: &'a [Language; 2],
    is_monolingual: bool,
    /// The sources of the dev and test sets.
    evaluation_sources: HashSet<Fingerprint>,
    /// The references of the dev and test sets.
    evaluation_targets: HashSet<Fingerprint>,
}

impl<'a> Cleaner<'a> {
    /// Returns a cleaner that knows no dev or test pairs yet.
    pub fn new(rules: &'a Clean, languages: &'a [Language; 2]) -> Self {
        let [_, target_language] = languages;
        Self {
            rules,
            languages,
            is_monolingual: target_language.to_string() == NO_TARGET,
            evaluation_sources: HashSet::new(),
            evaluation_targets: HashSet::new(),
        }
    }

    /// Remembers a normalised dev or test pair, so that training pairs which overlap with it can be found.
    pub fn add_evaluation_pair(&mut self, row: &Row) {
        let source = fingerprint(&row.source);
        self.evaluation_sources.insert(source);
        for reference in std::iter::once(&row.target).chain(&row.more_references) {
            let target = fingerprint(reference);
            self.evaluation_targets.insert(target);
        }
    }

    /// Returns whether the row's source or target also occurs in a dev or test set.
    pub fn overlaps(&self, row: &Row) -> bool {
        // Trees are not compared, since many sentences have the same one.
        let target_is_text = row.tree.is_none() && !self.is_monolingual;
        if target_is_text && self.evaluation_targets.contains(&fingerprint(&row.target)) {
            return true;
        }
        self.evaluation_sources.contains(&fingerprint(&row.source))
    }

    /// Converts `text` to the normal form that the rules ask for, if any.
    pub fn normalize(&self, text: &mut String) {
        if let Some(normalization) = self.rules.normalize
            && let Cow::Owned(normalized) = normalization.apply(text)
        {
            *text = normalized;
        }
    }

    /// Normalises a row's source and all its references.
    pub fn normalize_row(&self, row: &mut Row) {
        self.normalize(&mut row.source);
        self.normalize(&mut row.target);
        for reference in &mut row.more_references {
            self.normalize(reference);
        }
    }

    /// Normalises the row's text, and returns the first reason to drop the row.
    pub fn clean(&self, row: &mut Row) -> Option<DropReason> {
        if let Some(fault) = row.fault {
            return Some(DropReason::Unusable(fault));
        }
        self.normalize_row(row);
        self.broken_rule(row)
    }

    fn broken_rule(&self, row: &Row) -> Option<DropReason> {
        let rules = self.rules;
        let source = row.source.trim();
        // Monolingual text has no target, so its source stands for both sides.
        let target = if self.is_monolingual {
            source
        } else {
            row.target.trim()
        };
        if rules.empty && (source.is_empty() || target.is_empty()) {
            return Some(DropReason::Empty);
        }
        if let Some(reason) = self.broken_length_rule(source, target) {
            return Some(reason);
        }
        if rules.identical && !self.is_monolingual && source == target {
            return Some(DropReason::Identical);
        }
        if rules.overlap && self.overlaps(row) {
            return Some(DropReason::Overlap);
        }
        if rules.language && self.has_wrong_language(source, target) {
            return Some(DropReason::WrongLanguage);
        }
        None
    }

    fn broken_length_rule(&self, source: &str, target: &str) -> Option<DropReason> {
        let rules = self.rules;
        if rules.max_words.is_none() && rules.max_ratio.is_none() {
            return None;
        }
        let source_words = count_words(source);
        let target_words = count_words(target);
        let longer = source_words.max(target_words);
        let shorter = source_words.min(target_words).max(FEWEST_WORDS);
        if rules.max_words.is_some_and(|most| longer > f64::from(most)) {
            Some(DropReason::TooLong)
        } else if rules.max_ratio.is_some_and(|most| longer > most * shorter) {
            Some(DropReason::LengthRatio)
        } else {
            None
        }
    }

    fn has_wrong_language(&self, source: &str, target: &str) -> bool {
        let [source_language, target_language] = self.languages;
        source_language.matches(source) == Some(false)
            || target_language.matches(target) == Some(false)
    }

    /// Returns the hash by which duplicates of the pair are found, or `None` if they are kept.
    pub fn pair_fingerprint(&self, row: &Row) -> Option<Fingerprint> {
        if !self.rules.duplicates {
            return None;
        }
        // The target has another seed, so that a pair differs from its reverse.
        let target = xxh3_128_with_seed(row.target.trim().as_bytes(), 1);
        Some(fingerprint(&row.source) ^ target)
    }
}

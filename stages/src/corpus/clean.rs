//! The rules that drop training pairs. Dev and test pairs meet none of them.

use std::collections::HashSet;

use pipe_contract::OrOff;
use pipe_formats::{Language, NO_TARGET, Row};
use pipe_messages::SettingError;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick, is_nfkc_quick};
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

/// A shorter side counts as this long, since "Yes." may well become several words.
const FEWEST_WORDS: f64 = 3.0;

/// Each default gives the rows that a corpus without this table has, and stays out of the key.
#[derive(Serialize, Deserialize, PartialEq, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Clean {
    /// Drops a pair with a blank side. On if unset.
    #[serde(skip_serializing_if = "Clone::clone")]
    empty: bool,
    /// Drops a pair with a longer side.
    #[serde(deserialize_with = "unless_false")]
    #[schemars(with = "Option<OrOff<u32>>")]
    max_words: Option<u32>,
    /// Drops a pair in which one side has this many times the other's words.
    #[serde(deserialize_with = "unless_false")]
    #[schemars(with = "Option<OrOff<f64>>")]
    max_ratio: Option<f64>,
    /// Drops a pair whose sides are equal.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    identical: bool,
    /// Drops a pair that an earlier one equals.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    duplicates: bool,
    /// Drops a pair with a side that stands in dev or test.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    overlap: bool,
    /// Drops a pair with a side that is surely in another language.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    language: bool,
    /// Changes the text to this Unicode form.
    #[serde(deserialize_with = "unless_false")]
    #[schemars(with = "Option<OrOff<Form>>")]
    normalize: Option<Form>,
}

#[derive(Clone, Copy, Serialize, Deserialize, PartialEq, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Form {
    Nfc,
    Nfkc,
}

/// TOML has no null, so `false` turns an inherited rule off.
fn unless_false<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    setting: D,
) -> Result<Option<T>, D::Error> {
    match serde_json::Value::deserialize(setting)? {
        serde_json::Value::Bool(false) => Ok(None),
        value => T::deserialize(value)
            .map(Some)
            .map_err(serde::de::Error::custom),
    }
}

impl Default for Clean {
    fn default() -> Self {
        let (identical, duplicates, overlap, language) = (false, false, false, false);
        Self {
            empty: true,
            max_words: None,
            max_ratio: None,
            identical,
            duplicates,
            overlap,
            language,
            normalize: None,
        }
    }
}

impl Clean {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn check(&self, languages: &[Language; 2]) -> Result<(), SettingError> {
        crate::setting::at_least(1, self.max_words.unwrap_or(1), "clean.max_words")?;
        crate::setting::at_least(1.0, self.max_ratio.unwrap_or(1.0), "clean.max_ratio")?;
        let is_possible = !self.language || languages.iter().any(Language::is_detectable);
        SettingError::unless(
            is_possible,
            "clean.language",
            "the detector knows neither language",
        )
    }

    pub fn check_for_trees(&self) -> Result<(), SettingError> {
        SettingError::unless(
            self.max_ratio.is_none(),
            "clean.max_ratio",
            "would drop the deepest trees",
        )?;
        SettingError::unless(
            self.normalize.is_none(),
            "clean.normalize",
            "would part a sentence from its tree",
        )
    }
}

/// 128 bits, so that no two of a billion pairs share one by chance.
pub type Fingerprint = u128;

/// The rules that look at one row, and so can run on any thread.
pub struct Rules<'a> {
    clean: &'a Clean,
    languages: &'a [Language; 2],
    is_monolingual: bool,
    /// Of dev and test: the sources, and the references.
    reserved: [HashSet<Fingerprint>; 2],
}

impl<'a> Rules<'a> {
    pub fn new(clean: &'a Clean, languages: &'a [Language; 2]) -> Self {
        Self {
            clean,
            languages,
            is_monolingual: languages[1].to_string() == NO_TARGET,
            reserved: Default::default(),
        }
    }

    pub fn reserve(&mut self, row: &Row) {
        let targets = [&row.target]
            .into_iter()
            .chain(&row.more_references)
            .map(|text| (1, text));
        for (side, text) in [(0, &row.source)].into_iter().chain(targets) {
            let mut text = text.clone();
            self.normalize(&mut text);
            self.reserved[side].insert(fingerprint(&text));
        }
    }

    pub fn overlaps(&self, row: &Row) -> bool {
        // Many sentences have the same tree.
        let shares_target = row.tree.is_none()
            && !self.is_monolingual
            && self.reserved[1].contains(&fingerprint(&row.target));
        shares_target || self.reserved[0].contains(&fingerprint(&row.source))
    }

    pub fn normalize(&self, text: &mut String) {
        match self.clean.normalize {
            // Nothing changes below U+00A0, nor under NFC below U+0300, which is most Western text.
            Some(Form::Nfc)
                if highest_byte(text) >= 0xcc
                    && is_nfc_quick(text.chars()) != IsNormalized::Yes =>
            {
                *text = text.nfc().collect();
            }
            Some(Form::Nfkc)
                if !text.is_ascii() && is_nfkc_quick(text.chars()) != IsNormalized::Yes =>
            {
                *text = text.nfkc().collect();
            }
            _ => {}
        }
    }

    /// Normalises the row, and gives the first reason to drop it.
    pub fn judge(&self, row: &mut Row) -> Option<&'static str> {
        if let Some(fault) = row.fault {
            return Some(fault.name());
        }
        self.normalize(&mut row.source);
        self.normalize(&mut row.target);
        let other = if self.is_monolingual {
            &row.source
        } else {
            &row.target
        };
        let (clean, sides) = (self.clean, [row.source.trim(), other.trim()]);
        let is_counted = clean.max_words.is_some() || clean.max_ratio.is_some();
        let [source, target] = sides.map(|side| if is_counted { length(side) } else { 0.0 });
        let (shorter, longer) = (source.min(target).max(FEWEST_WORDS), source.max(target));
        let is_foreign = |side: usize| self.languages[side].matches(sides[side]) == Some(false);
        Some(match () {
            () if clean.empty && sides.contains(&"") => "empty",
            () if clean.max_words.is_some_and(|most| longer > f64::from(most)) => "too_long",
            () if clean.max_ratio.is_some_and(|most| longer > most * shorter) => "length_ratio",
            () if clean.identical && !self.is_monolingual && sides[0] == sides[1] => "identical",
            () if clean.overlap && self.overlaps(row) => "overlap",
            () if clean.language && (is_foreign(0) || is_foreign(1)) => "wrong_language",
            () => return None,
        })
    }

    /// Set if duplicates are dropped.
    pub fn identity(&self, row: &Row) -> Option<Fingerprint> {
        let (source, target) = (row.source.trim().as_bytes(), row.target.trim().as_bytes());
        self.clean
            .duplicates
            .then(|| xxh3_128(source) ^ xxh3_128_with_seed(target, 1))
    }
}

pub fn fingerprint(text: &str) -> Fingerprint {
    xxh3_128(text.trim().as_bytes())
}

fn highest_byte(text: &str) -> u8 {
    text.bytes().fold(0, u8::max)
}

/// In words. Scripts without spaces count two Chinese or Japanese characters, or five of Thai and its like, as one.
fn length(text: &str) -> f64 {
    let bytes = text.as_bytes();
    if highest_byte(text) < 0xe0 {
        let pairs = bytes.iter().zip(bytes.get(1..).unwrap_or_default());
        let starts: u32 = pairs
            .map(|(before, byte)| u32::from((*before <= b' ') & (*byte > b' ')))
            .sum();
        return f64::from(starts + u32::from(bytes.first() > Some(&b' ')));
    }
    let share = |letter: char| match u32::from(letter) {
        0x0e00..=0x109f | 0x1780..=0x17ff => 0.2,
        0x3000..=0x9fff | 0xf900..=0xfaff | 0x20000..=0x3ffff => 0.5,
        _ => 0.0,
    };
    let words = text
        .split(|mark| mark <= ' ')
        .filter(|word| !word.is_empty());
    words
        .map(|word| word.chars().map(share).sum::<f64>().max(1.0))
        .sum()
}

//! Recognises a language by the labels that people give it in columns, tags and file names.

use std::fmt::{self, Display};

use isolang::Language as Iso;
use whatlang::Lang;

use crate::side::{Direction, Side};

/// ISO 639-1 codes with their bibliographic ISO 639-2 codes, which some corpora still use.
const BIBLIOGRAPHIC_CODES: &[(&str, &str)] = &[
    ("sq", "alb"),
    ("hy", "arm"),
    ("eu", "baq"),
    ("zh", "chi"),
    ("cs", "cze"),
    ("nl", "dut"),
    ("fr", "fre"),
    ("ka", "geo"),
    ("de", "ger"),
    ("el", "gre"),
    ("is", "ice"),
    ("mk", "mac"),
    ("ms", "may"),
    ("fa", "per"),
    ("ro", "rum"),
    ("sk", "slo"),
    ("cy", "wel"),
];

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

/// The ISO 15924 codes of common scripts, as in `deu_Latn`.
const SCRIPTS: &[&str] = &[
    "latn", "cyrl", "arab", "hans", "hant", "jpan", "hang", "kore", "deva", "grek", "hebr", "thai",
    "beng", "taml", "telu", "ethi", "geor", "armn", "gujr", "guru", "knda", "mlym", "mymr", "khmr",
    "laoo", "sinh", "orya", "tibt",
];

/// The language of one side of a corpus.
#[derive(Clone)]
pub struct Language {
    /// The user's code, in lower case and with hyphens, such as `pt-br`.
    tag: String,
    /// The language's codes and names, in lower case and without a region.
    names: Vec<String>,
    /// The same language in the language identifier, if that knows it.
    detectable: Option<Lang>,
}

/// How plainly a label names a language, from least to most. The examples are for `de`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    None,
    /// The language is one of the label's words, as in `text_de`.
    Mentioned,
    /// The label adds a region or a script, as in `de-AT`.
    Variety,
    /// The label is another code or a name, such as `German`.
    Name,
    /// The label is the user's own code.
    Exact,
}

impl Language {
    /// Looks up a code or an English name. An unknown one gives a language with no other names.
    pub fn new(code: &str) -> Self {
        let tag = normalize(code);
        let primary = primary_subtag(&tag);
        let bibliographic = BIBLIOGRAPHIC_CODES.iter().find(|(_, old)| *old == primary);
        let iso = find_iso(bibliographic.map_or(primary, |(code, _)| code));

        let mut names = vec![primary];
        if let Some(iso) = iso {
            names.extend(names_of(iso));
        }
        Self {
            names: names.into_iter().map(normalize).collect(),
            detectable: iso.and_then(in_identifier),
            tag,
        }
    }

    /// Returns how plainly `label` names this language.
    pub(crate) fn likeness(&self, label: &str) -> Likeness {
        let normalized = normalize(label);
        if normalized == self.tag {
            Likeness::Exact
        } else if self.has_name(&normalized) {
            Likeness::Name
        } else if self.has_variety(label) {
            Likeness::Variety
        } else if self.is_mentioned_in(&normalized) {
            Likeness::Mentioned
        } else {
            Likeness::None
        }
    }

    fn has_name(&self, word: &str) -> bool {
        self.names.iter().any(|name| name == word)
    }

    /// Returns whether `label` is this language with a qualifier: `de-AT` or `German (Austria)`.
    fn has_variety(&self, label: &str) -> bool {
        let normalized = normalize(label);
        if let Some((name, qualifier)) = normalized.split_once('(') {
            return self.has_name(name.trim_end()) && qualifier.ends_with(')');
        }
        let Some((name, subtags)) = normalized.split_once('-') else {
            return false;
        };
        let is_subtag = |subtag: &str| is_region(subtag, label) || SCRIPTS.contains(&subtag);
        self.has_name(name) && subtags.split('-').all(is_subtag)
    }

    /// Returns whether `label` has this language among words that are usual in a column's name.
    fn is_mentioned_in(&self, label: &str) -> bool {
        let is_sentence = label.ends_with(['.', '!', '?']);
        !is_sentence
            && words(label).any(|word| self.has_name(word))
            && words(label).all(|word| self.has_name(word) || is_column_word(word))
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

    /// Returns whether the language identifier knows this language.
    pub fn is_detectable(&self) -> bool {
        self.detectable.is_some()
    }

    /// Returns whether `text` is in this language, or `None` if the language identifier is unsure,
    /// as it is of short texts.
    pub fn matches(&self, text: &str) -> Option<bool> {
        let wanted = self.detectable?;
        let found = whatlang::detect(text)?;
        found.is_reliable().then(|| found.lang() == wanted)
    }

    /// Returns whether two long samples of text are in these languages, but in the other order.
    pub fn seem_swapped(languages: &[Self; 2], samples: &[String; 2]) -> bool {
        let [source, target] = languages;
        let [first, second] = samples;
        let is_in = |language: &Self, text: &str| language.matches(text) == Some(true);
        let fits_swapped = is_in(source, second) || is_in(target, first);
        let fits_as_given = is_in(source, first) || is_in(target, second);
        fits_swapped && !fits_as_given
    }
}

impl Display for Language {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.tag)
    }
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

/// Looks a language up by its two-letter code, its three-letter code or its English name.
fn find_iso(name: &str) -> Option<Iso> {
    let is_named = |iso: &Iso| iso.to_639_1().is_some() && iso.to_name().eq_ignore_ascii_case(name);
    Iso::from_639_1(name)
        .or(Iso::from_639_3(name))
        .or_else(|| isolang::languages().find(is_named))
}

/// Returns a language's codes, its English name, and its name for itself.
fn names_of(iso: Iso) -> Vec<&'static str> {
    // The standard has names such as "Modern Greek (1453-)".
    let english = iso.to_name().split(" (").next().unwrap_or_default();
    let mut names = vec![iso.to_639_3(), english.trim_start_matches("Modern ")];
    names.extend(iso.to_639_1());
    names.extend(iso.to_autonym());
    for &(code, bibliographic) in BIBLIOGRAPHIC_CODES {
        if iso.to_639_1() == Some(code) {
            names.push(bibliographic);
        }
    }
    names
}

/// Finds a language in the language identifier, which knows a macrolanguage by its main member.
fn in_identifier(iso: Iso) -> Option<Lang> {
    match iso.to_639_3() {
        "zho" => Some(Lang::Cmn),
        "fas" => Some(Lang::Pes),
        "nor" => Some(Lang::Nob),
        code => Lang::from_code(code),
    }
}

/// Returns whether a normalized `subtag` of `label` is a country or a numbered area such as 419.
fn is_region(subtag: &str, label: &str) -> bool {
    if subtag == "id" {
        // `en-ID` is Indonesia's English, but `en_id` is a column of keys.
        return label.contains("-ID");
    }
    subtag.len() == 2 || subtag.parse::<u16>().is_ok_and(|area| area >= 100)
}

fn is_column_word(word: &str) -> bool {
    word.parse::<u8>().is_ok() || COLUMN_WORDS.contains(&word) || SCRIPTS.contains(&word)
}

//! Finds the script that a BCP 47 tag states or implies, by CLDR's likely subtags.

use unic_langid::LanguageIdentifier;
use unic_langid::subtags::{Region, Script};

/// The ISO 15924 codes of scripts that corpora name, as in `deu_Latn`. Any four letters would parse
/// as a script, but `en_text` names none.
const SCRIPTS: &[&str] = &[
    "latn", "cyrl", "arab", "hans", "hant", "jpan", "hang", "kore", "deva", "grek", "hebr", "thai",
    "beng", "taml", "telu", "ethi", "geor", "armn", "gujr", "guru", "knda", "mlym", "mymr", "khmr",
    "laoo", "sinh", "orya", "tibt", "tfng", "olck", "mong", "thaa", "syrc", "cans", "nkoo", "adlm",
    "mtei", "cher",
];

/// Returns whether a word in lower case is a script's code.
pub fn is_script(word: &str) -> bool {
    SCRIPTS.contains(&word)
}

/// Returns the script of a language that has these further `subtags`, in lower case. Without any
/// that tell, it is the language's usual script.
pub fn likely_script<'a>(code: &str, subtags: impl Iterator<Item = &'a str>) -> Option<Script> {
    let mut tag: LanguageIdentifier = code.parse().ok()?;
    for subtag in subtags {
        let subtag = spelled_out(subtag).unwrap_or(subtag);
        if is_script(subtag) {
            tag.script = subtag.parse().ok();
        } else if let Ok(region) = subtag.parse::<Region>() {
            tag.region = Some(region);
        }
    }
    tag.maximize();
    tag.script
}

/// Returns the subtag that people mean by a word, as in `Chinese (Hong Kong)` or `sr_latin`.
pub fn spelled_out(word: &str) -> Option<&'static str> {
    match word {
        "simplified" => Some("hans"),
        "traditional" => Some("hant"),
        "latin" => Some("latn"),
        "cyrillic" => Some("cyrl"),
        "taiwan" => Some("tw"),
        "kong" | "macao" | "macau" => Some("hk"),
        // Korean's two codes differ only in whether Chinese characters may occur.
        "hang" => Some("kore"),
        _ => None,
    }
}

//! The codes and names by which ISO 639 knows a language.

use isolang::Language as Iso;

/// ISO 639-1 codes with the other codes that corpora use for the same written language.
const OTHER_CODES: &[(&str, &str)] = &[
    // These are the bibliographic codes of ISO 639-2.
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
    // These codes have been withdrawn.
    ("he", "iw"),
    ("yi", "ji"),
    // These are the members of macrolanguages that the standard languages are based on.
    ("ar", "arb"),
    ("az", "azj"),
    ("et", "ekk"),
    ("fa", "pes"),
    ("lv", "lvs"),
    ("mg", "plt"),
    ("mn", "khk"),
    ("ms", "zsm"),
    ("ne", "npi"),
    ("or", "ory"),
    ("sq", "als"),
    ("sw", "swh"),
    ("tl", "fil"),
    ("uz", "uzn"),
    ("yi", "ydd"),
    ("zh", "cmn"),
];

/// Looks a language up by any of its codes, or by its English name.
pub fn find_iso(name: &str) -> Option<Iso> {
    let other_code = OTHER_CODES.iter().find(|(_, other)| *other == name);
    let name = other_code.map_or(name, |(code, _)| code);
    let is_named = |iso: &Iso| iso.to_639_1().is_some() && iso.to_name().eq_ignore_ascii_case(name);
    Iso::from_639_1(name)
        .or(Iso::from_639_3(name))
        .or_else(|| isolang::languages().find(is_named))
}

/// Returns Norwegian for Bokmål, and the reverse. Corpora use either code for the same text.
pub fn related(iso: Iso) -> Option<Iso> {
    match iso {
        Iso::Nor => Some(Iso::Nob),
        Iso::Nob => Some(Iso::Nor),
        _ => None,
    }
}

/// Returns a language's codes, its English name, and its name for itself.
pub fn names_of(iso: Iso) -> Vec<&'static str> {
    // The standard has names such as "Modern Greek (1453-)".
    let english = iso.to_name().split(" (").next().unwrap_or_default();
    let mut names = vec![iso.to_639_3(), english.trim_start_matches("Modern ")];
    names.extend(iso.to_639_1());
    names.extend(iso.to_autonym());
    for &(code, other) in OTHER_CODES {
        if iso.to_639_1() == Some(code) {
            names.push(other);
        }
    }
    names
}

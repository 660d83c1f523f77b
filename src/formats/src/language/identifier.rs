//! Tells by its text whether a sentence is in a language.

use isolang::Language as Iso;
use whatlang::{Lang, Script};

use super::Language;

/// These are commonly written in two scripts, of which the identifier knows one.
const IN_TWO_SCRIPTS: [Lang; 5] = [Lang::Srp, Lang::Uzb, Lang::Aze, Lang::Pan, Lang::Tuk];

impl Language {
    /// Returns whether the language identifier knows this language.
    pub fn is_detectable(&self) -> bool {
        self.detectable.is_some()
    }

    /// Returns whether `text` is in this language, or `None` if the language identifier is unsure,
    /// as it is of short texts and of scripts in which it does not know the language.
    pub fn matches(&self, text: &str) -> Option<bool> {
        let wanted = self.detectable?;
        let found = whatlang::detect(text)?;
        if !found.script().langs().contains(&wanted) && self.may_be_written_in(found.script()) {
            return None;
        }
        found.is_reliable().then(|| found.lang() == wanted)
    }

    /// Returns whether this language may be written in a script in which the identifier does not
    /// know it.
    fn may_be_written_in(&self, script: Script) -> bool {
        match self.detectable {
            // A headline may have nothing but Chinese characters.
            Some(Lang::Jpn | Lang::Kor) if script == Script::Mandarin => true,
            Some(language) if IN_TWO_SCRIPTS.contains(&language) => true,
            // Both of Chinese's scripts are one to the identifier.
            Some(Lang::Cmn) => false,
            _ => self.has_unusual_script(),
        }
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

/// Finds a language in the language identifier, which knows a macrolanguage by its main member.
pub fn in_identifier(iso: Iso) -> Option<Lang> {
    match iso.to_639_3() {
        "zho" => Some(Lang::Cmn),
        "fas" => Some(Lang::Pes),
        "nor" => Some(Lang::Nob),
        code => Lang::from_code(code),
    }
}

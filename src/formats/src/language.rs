//! Languages as people name them, in columns, tags and file names.

use std::fmt::{self, Display};

use isolang::Language as Iso;
use whatlang::Lang;

/// The older, bibliographic codes, which catalogues and some corpora still use.
const OLD_CODES: &str = "sq:alb hy:arm eu:baq zh:chi cs:cze nl:dut fr:fre ka:geo de:ger el:gre is:ice mk:mac \
                         ms:may fa:per ro:rum sk:slo cy:wel";

/// Words that may stand beside a language in a column's name.
const COLUMN_WORDS: &str = "source src target tgt trg reference ref translation original text sentence segment string \
                            content input output texts sentences segments word words phrase phrases";

const SCRIPTS: &str = "latn cyrl arab hans hant jpan hang kore deva grek hebr thai beng taml telu ethi geor armn \
                       gujr guru knda mlym mymr khmr laoo sinh orya tibt";

#[derive(Clone)]
pub struct Language {
    tag: String,
    /// Its codes and names, in lower case and without a region.
    names: Vec<String>,
    detectable: Option<Lang>,
}

/// How plainly a label names a language.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    None,
    /// `text_de`
    Mentioned,
    /// `de-AT` for `de`
    Variety,
    /// `German`
    Name,
    Exact,
}

impl Language {
    pub fn new(code: &str) -> Self {
        let tag = normal(code);
        let primary = tag.split('-').next().unwrap_or_default();
        let old_codes = || OLD_CODES.split(' ').filter_map(|pair| pair.split_once(':'));
        let iso = find(
            old_codes()
                .find(|(_, old)| *old == primary)
                .map_or(primary, |(code, _)| code),
        );
        let mut names = vec![primary];
        if let Some(iso) = &iso {
            let name = iso
                .to_name()
                .split(" (")
                .next()
                .map(|name| name.trim_start_matches("Modern "));
            names.extend(
                [Some(iso.to_639_3()), iso.to_639_1(), name, iso.to_autonym()]
                    .into_iter()
                    .flatten(),
            );
            names.extend(
                old_codes()
                    .filter(|(code, _)| Some(*code) == iso.to_639_1())
                    .map(|(_, old)| old),
            );
        }
        // The detector knows the main member of these macrolanguages.
        let detectable = iso.and_then(|iso| match iso.to_639_3() {
            "zho" => Some(Lang::Cmn),
            "fas" => Some(Lang::Pes),
            "nor" => Some(Lang::Nob),
            code => Lang::from_code(code),
        });
        Self {
            names: names.into_iter().map(normal).collect(),
            detectable,
            tag,
        }
    }

    pub(crate) fn likeness(&self, label: &str) -> Likeness {
        // `en-ID` is Indonesia's English, and `en_id` a key.
        let is_region = |word: &str| {
            word.len() == 2 && (word != "id" || label.contains("-ID"))
                || word.parse::<u16>().is_ok_and(|area| area >= 100)
        };
        let is_subtag =
            |word: &str| is_region(word) || SCRIPTS.split(' ').any(|script| script == word);
        let label = normal(label);
        let is_name = |word: &str| self.names.iter().any(|name| name == word);
        let is_variety = match (label.split_once('-'), label.split_once('(')) {
            (_, Some((first, rest))) => is_name(first.trim_end()) && rest.ends_with(')'),
            (Some((first, rest)), _) => is_name(first) && rest.split('-').all(is_subtag),
            _ => false,
        };
        let is_filler = |word: &str| {
            word.parse::<u8>().is_ok()
                || [COLUMN_WORDS, SCRIPTS]
                    .iter()
                    .flat_map(|list| list.split(' '))
                    .any(|known| known == word)
        };
        match &label {
            label if *label == self.tag => Likeness::Exact,
            label if is_name(label) => Likeness::Name,
            _ if is_variety => Likeness::Variety,
            label if label.ends_with(['.', '!', '?']) => Likeness::None,
            label
                if words(label).any(is_name)
                    && words(label).all(|word| is_name(word) || is_filler(word)) =>
            {
                Likeness::Mentioned
            }
            _ => Likeness::None,
        }
    }

    /// Which of two languages a label names, if one of them more plainly than the other.
    pub(crate) fn side_of(languages: &[Self; 2], label: &str) -> Option<(usize, Likeness)> {
        let [source, target] = languages
            .each_ref()
            .map(|language| language.likeness(label));
        (source != target).then_some((usize::from(target > source), source.max(target)))
    }

    /// Whether a file's two labels are these languages, and if so, whether in the other order.
    pub(crate) fn are_reversed(languages: &[Self; 2], labels: [Option<&str>; 2]) -> Option<bool> {
        let fit = |sides: [usize; 2]| {
            let likeness =
                |place: usize| labels[place].map(|label| languages[sides[place]].likeness(label));
            likeness(0)
                .into_iter()
                .chain(likeness(1))
                .min()
                .unwrap_or(Likeness::Exact)
        };
        let (straight, reversed) = (fit([0, 1]), fit([1, 0]));
        (straight.max(reversed) > Likeness::None).then_some(reversed > straight)
    }

    pub(crate) fn is_any_name(label: &str) -> bool {
        let label = normal(label);
        let primary = label.split('-').next().unwrap_or_default();
        // Nearly any three letters are some language's code.
        find(primary).is_some_and(|iso| iso.to_639_1().is_some())
    }

    pub fn is_detectable(&self) -> bool {
        self.detectable.is_some()
    }

    /// Whether the text is in this language. Unset if the detector is unsure, as it is of short texts.
    pub fn matches(&self, text: &str) -> Option<bool> {
        let wanted = self.detectable?;
        whatlang::detect(text)
            .filter(whatlang::Info::is_reliable)
            .map(|found| found.lang() == wanted)
    }

    /// Whether two long samples are these languages in the other order.
    pub fn seem_swapped(languages: &[Self; 2], samples: &[String; 2]) -> bool {
        let crossed = [
            languages[0].matches(&samples[1]),
            languages[1].matches(&samples[0]),
        ];
        let straight = [
            languages[0].matches(&samples[0]),
            languages[1].matches(&samples[1]),
        ];
        crossed.contains(&Some(true)) && !straight.contains(&Some(true))
    }
}

impl Display for Language {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.tag)
    }
}

fn find(name: &str) -> Option<Iso> {
    let is_named = |iso: &Iso| iso.to_639_1().is_some() && iso.to_name().eq_ignore_ascii_case(name);
    Iso::from_639_1(name)
        .or(Iso::from_639_3(name))
        .or_else(|| isolang::languages().find(is_named))
}

fn normal(label: &str) -> String {
    label.trim().to_lowercase().replace('_', "-")
}

pub fn words(label: &str) -> impl Iterator<Item = &str> {
    label
        .split(|mark: char| !mark.is_alphanumeric())
        .filter(|word| !word.is_empty())
}

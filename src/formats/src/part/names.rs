//! Pairs files by the side that their names tell.
//!
//! Such names are `news.de-en.de`, `train_en.txt`, `german/dev.txt` and `valid.tgt`.

use std::collections::BTreeMap;

use crate::language::{Language, Likeness, is_script, spelled_out, words};
use crate::request::Request;
use crate::side::Side;

/// Returns the side that one word of a name stands for.
type SideOfWord<'a> = &'a dyn Fn(&str) -> Option<Side>;

/// Whether the code of a related language tells a side, as `nb` may for `no`.
#[derive(Clone, Copy, PartialEq)]
enum Related {
    Ignored,
    Accepted,
}

/// A file name that tells a side.
struct SidedName {
    side: Side,
    /// The name without the word for the side. The two files of a pair have the same stem.
    stem: String,
}

/// The indices of the files of each side.
#[derive(Default)]
struct FilesBySide([Vec<usize>; 2]);

impl FilesBySide {
    fn add(&mut self, side: Side, file: usize) {
        self.0[side.index()].push(file);
    }

    /// Returns the source and the target, if there is exactly one of each.
    fn only_pair(&self) -> Option<[usize; 2]> {
        let [sources, targets] = &self.0;
        (sources.len() == 1 && targets.len() == 1).then(|| [sources[0], targets[0]])
    }
}

/// Returns the indices of each source and target whose `names` differ only in their side.
pub fn pair(names: &[&str], request: &Request) -> Vec<[usize; 2]> {
    let pairs = pair_with(Related::Ignored, names, request);
    if pairs.is_empty() {
        return pair_with(Related::Accepted, names, request);
    }
    pairs
}

fn pair_with(related: Related, names: &[&str], request: &Request) -> Vec<[usize; 2]> {
    let mut all = FilesBySide::default();
    let mut by_stem = BTreeMap::<String, FilesBySide>::new();
    for (index, name) in names.iter().enumerate() {
        if let Some(SidedName { side, stem }) = parse(name, related, request) {
            all.add(side, index);
            by_stem.entry(stem).or_default().add(side, index);
        }
    }
    let Some([source, target]) = all.only_pair() else {
        return by_stem
            .values()
            .filter_map(FilesBySide::only_pair)
            .collect();
    };
    // One file of each language makes a pair, whatever else their names say.
    if by_stem.len() > 1 {
        request.progress.note(&format!(
            "{} and {} were paired, as the only files of their languages",
            names[source], names[target]
        ));
    }
    vec![[source, target]]
}

/// Returns whether a file's name says which side it holds.
pub fn tells_a_side(name: &str, request: &Request) -> bool {
    parse(name, Related::Ignored, request).is_some()
}

fn parse(name: &str, related: Related, request: &Request) -> Option<SidedName> {
    let by_language = |word: &str| {
        let (side, likeness) = Language::side_of(request.languages, word)?;
        // Without a script, a variety such as `en-de` is more likely a language pair.
        let has_script = words(&word.to_lowercase()).any(is_script);
        let is_plain = likeness >= Likeness::Name || (likeness == Likeness::Variety && has_script);
        let is_accepted = likeness == Likeness::Related && related == Related::Accepted;
        (is_plain || is_accepted).then_some(side)
    };
    let components: Vec<&str> = name.split(['/', '.']).collect();
    // A role counts only in the file's own name, since `src` is a common name for a folder.
    let file_name = name.rsplit('/').next().unwrap_or_default();
    let file_name_start = components.len() - file_name.split('.').count();
    let by_language = |component: &str| {
        let found = parse_component(component, &by_language)?;
        let language = &request.languages[found.side.index()];
        (!names_other_script(component, language)).then_some(found)
    };
    let by_role = |component: &str| parse_component(component, &by_role);
    find_side(&components, 0, &by_language)
        .or_else(|| find_side(&components, file_name_start, &by_role))
}

/// Returns whether the language's code in a part of a name is followed by the code of another
/// script, or of a region that implies one, as in `train_zh_TW` for `zh-CN`.
fn names_other_script(component: &str, language: &Language) -> bool {
    let is_language = |word: &&str| language.likeness(word) >= Likeness::Name;
    let after_language = words(component)
        .skip_while(|word| !is_language(word))
        .skip(1);
    let is_subtag = |word: &&str| {
        let word = word.to_lowercase();
        word.len() == 2 || is_script(&word) || spelled_out(&word).is_some()
    };
    let subtags: Vec<&str> = after_language.take_while(is_subtag).collect();
    language.has_other_script(&subtags.join("-"))
}

fn by_role(word: &str) -> Option<Side> {
    match word.to_lowercase().as_str() {
        "src" | "source" => Some(Side::Source),
        "tgt" | "trg" | "target" | "ref" => Some(Side::Target),
        _ => None,
    }
}

/// Finds the last of a name's `components` that tells a side, not looking before `first`.
fn find_side(
    components: &[&str],
    first: usize,
    parse: &dyn Fn(&str) -> Option<SidedName>,
) -> Option<SidedName> {
    for index in (first..components.len()).rev() {
        if let Some(found) = parse(components[index]) {
            let mut stem = components.to_vec();
            stem[index] = &found.stem;
            return Some(SidedName {
                side: found.side,
                stem: stem.join("."),
            });
        }
    }
    None
}

/// Finds the side in what stands between two dots or slashes, such as `en` or `train_en-US`.
fn parse_component(component: &str, side_of: SideOfWord) -> Option<SidedName> {
    if let Some(side) = side_of(component) {
        let stem = String::new();
        return Some(SidedName { side, stem });
    }
    let mut sides = Vec::new();
    let mut other_words = Vec::new();
    for word in component.split(['-', '_', ' ']) {
        let is_region = word.len() == 2 && word.bytes().all(|byte| byte.is_ascii_uppercase());
        if let Some(side) = side_of(word) {
            sides.push(side);
        } else if !is_region && !is_script(&word.to_lowercase()) {
            other_words.push(word);
        }
    }
    let side = *sides.first()?;
    // `de-en` names the language pair, and no side.
    if sides.iter().any(|other| *other != side) {
        return None;
    }
    let stem = other_words.join("-");
    Some(SidedName { side, stem })
}

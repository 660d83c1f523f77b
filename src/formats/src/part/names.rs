//! What a file's name says of its side: `news.de-en.de`, `train_en.txt`, `german/dev.txt`, `valid.tgt`.

use std::collections::BTreeMap;

use crate::language::Likeness;
use crate::{Request, Source};

/// The places of each source and target whose names differ only in their side.
pub fn pair(files: &[&Source], request: &Request) -> Vec<[usize; 2]> {
    let mut by_stem = BTreeMap::<String, [Vec<usize>; 2]>::new();
    for (place, file) in files.iter().enumerate() {
        if let Some((side, stem)) = side(&file.name, request) {
            by_stem.entry(stem).or_default()[side].push(place);
        }
    }
    let only = |[sources, targets]: &[Vec<usize>; 2]| match (&sources[..], &targets[..]) {
        ([source], [target]) => Some([*source, *target]),
        _ => None,
    };
    // One file of each language makes a pair, whatever else their names say.
    let all = [0, 1].map(|side| {
        by_stem
            .values()
            .flat_map(|sides| sides[side].clone())
            .collect()
    });
    let Some(pair) = only(&all) else {
        return by_stem.values().filter_map(only).collect();
    };
    if by_stem.len() > 1 {
        let [source, target] = pair.map(|place| &files[place].name);
        request.progress.note(&format!(
            "{source} and {target} were paired, as the only files of their languages"
        ));
    }
    vec![pair]
}

/// The side, and the name without the word that gave it.
pub fn side(name: &str, request: &Request) -> Option<(usize, String)> {
    let by_language = |word: &str| {
        let found = crate::Language::side_of(request.languages, word);
        found
            .filter(|(_, likeness)| *likeness >= Likeness::Name)
            .map(|(side, _)| side)
    };
    let by_role = |word: &str| match word.to_lowercase().as_str() {
        "src" | "source" => Some(0),
        "tgt" | "trg" | "target" | "ref" => Some(1),
        _ => None,
    };
    let pieces: Vec<_> = name.split(['/', '.']).collect();
    // A role counts only in the file's own name, since `src` is a common folder.
    let own = name
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .split('.')
        .count();
    find(&pieces, pieces.len(), &by_language).or_else(|| find(&pieces, own, &by_role))
}

/// Searches the `last` pieces, from the end.
fn find(
    pieces: &[&str],
    last: usize,
    side_of: &dyn Fn(&str) -> Option<usize>,
) -> Option<(usize, String)> {
    (pieces.len() - last..pieces.len()).rev().find_map(|place| {
        let words: Vec<_> = pieces[place].split(['-', '_', ' ']).collect();
        let sides: Vec<_> = words.iter().filter_map(|word| side_of(word)).collect();
        // `de-en` names the pair, and no side.
        let side = side_of(pieces[place]).or(sides
            .first()
            .copied()
            .filter(|first| sides.iter().all(|s| s == first)))?;
        let is_region =
            |word: &&str| word.len() == 2 && word.bytes().all(|byte| byte.is_ascii_uppercase());
        let rest: Vec<_> = words
            .into_iter()
            .filter(|word| side_of(word).is_none() && !is_region(word))
            .collect();
        let rest = if side_of(pieces[place]).is_some() {
            String::new()
        } else {
            rest.join("-")
        };
        Some((
            side,
            [&pieces[..place], &[rest.as_str()], &pieces[place + 1..]]
                .concat()
                .join("."),
        ))
    })
}

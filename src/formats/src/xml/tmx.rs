//! Reads translation memories in TMX.

use std::collections::BTreeSet;

use pipe_messages::{Error, Result};

use super::element::Element;
use super::segment;
use super::units::for_each_unit;
use crate::bytes::Source;
use crate::language::{Language, Likeness};
use crate::request::Request;
use crate::row::OnRow;
use crate::side::Side;

/// An error lists about this many of the file's languages at most.
const LANGUAGES_SHOWN: usize = 100;

/// A `<tuv>` in one of the requested languages.
struct Variant<'a> {
    element: &'a Element,
    side: Side,
    likeness: Likeness,
}

/// Gives a row for each `<tu>`. It is an error if none of them has both languages.
pub fn read(file: &Source, request: &Request, on_row: OnRow) -> Result<()> {
    let mut has_pair = false;
    let mut languages_seen = BTreeSet::new();
    let mut languages_read = BTreeSet::new();
    for_each_unit(file, &["tu"], request, |unit, _| {
        let variants = requested_variants(unit, request);
        let sources = plainest(&variants, Side::Source);
        let targets = plainest(&variants, Side::Target);
        for variant in sources.iter().chain(&targets) {
            if !languages_read.contains(language_of(variant)) {
                languages_read.insert(language_of(variant).to_owned());
            }
        }
        let source = segments(&sources).first().copied();
        let targets = segments(&targets);
        has_pair |= source.is_some() && !targets.is_empty();
        if !has_pair && languages_seen.len() < LANGUAGES_SHOWN {
            for variant in unit.children_named("tuv") {
                languages_seen.insert(language_of(variant).to_owned());
            }
        }
        on_row(segment::row(&file.name, unit.line, source, targets))
    })?;
    request.warn_of_scripts(languages_read.iter().map(String::as_str), &file.name);
    if has_pair || languages_seen.is_empty() {
        return Ok(());
    }
    let problem = format!(
        "{} has no unit in both {}",
        file.name,
        request.both_languages()
    );
    let languages = Vec::from_iter(languages_seen).join("`, `");
    Err(Error::usage(problem).remedy(format!("its languages are `{languages}`")))
}

fn requested_variants<'a>(unit: &'a Element, request: &Request) -> Vec<Variant<'a>> {
    let mut variants = Vec::new();
    for element in unit.children_named("tuv") {
        if let Some((side, likeness)) = Language::side_of(request.languages, language_of(element)) {
            variants.push(Variant {
                element,
                side,
                likeness,
            });
        }
    }
    variants
}

/// Returns the variants that name a side's language most plainly.
fn plainest<'a>(variants: &[Variant<'a>], side: Side) -> Vec<&'a Element> {
    let of_side = variants.iter().filter(|variant| variant.side == side);
    let plainest = of_side.clone().map(|variant| variant.likeness).max();
    of_side
        .filter(|variant| Some(variant.likeness) == plainest)
        .map(|variant| variant.element)
        .collect()
}

fn segments<'a>(variants: &[&'a Element]) -> Vec<&'a Element> {
    let segments = variants
        .iter()
        .flat_map(|variant| variant.children_named("seg"));
    segments.collect()
}

fn language_of(variant: &Element) -> &str {
    variant.attribute("lang").unwrap_or_default()
}

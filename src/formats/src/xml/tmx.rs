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
    for_each_unit(file, &["tu"], request, |unit, _| {
        let variants = requested_variants(unit, request);
        let source = segments(&variants, Side::Source).first().copied();
        let targets = segments(&variants, Side::Target);
        has_pair |= source.is_some() && !targets.is_empty();
        if !has_pair && languages_seen.len() < LANGUAGES_SHOWN {
            for variant in unit.children_named("tuv") {
                languages_seen.insert(language_of(variant).to_owned());
            }
        }
        on_row(segment::row(&file.name, unit.line, source, targets))
    })?;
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

/// Returns the `<seg>`s of the variants that name a side's language most plainly.
fn segments<'a>(variants: &[Variant<'a>], side: Side) -> Vec<&'a Element> {
    let of_side = variants.iter().filter(|variant| variant.side == side);
    let plainest = of_side.clone().map(|variant| variant.likeness).max();
    of_side
        .filter(|variant| Some(variant.likeness) == plainest)
        .flat_map(|variant| variant.element.children_named("seg"))
        .collect()
}

fn language_of(variant: &Element) -> &str {
    variant.attribute("lang").unwrap_or_default()
}

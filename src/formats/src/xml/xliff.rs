//! Reads XLIFF 1.2 and 2.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use pipe_messages::Result;

use super::element::Element;
use super::segment::{self, OriginalData};
use super::units::for_each_unit;
use crate::bytes::Source;
use crate::language::Language;
use crate::request::Request;
use crate::row::{Fault, OnRow};
use crate::side::Direction;

/// The states of a translation that nobody has worked on, in versions 1.2 and 2.
const DRAFT_STATES: [&str; 2] = ["new", "initial"];

/// The elements that one row is made of.
struct Pair<'a> {
    line: u64,
    source: Option<&'a Element>,
    target: Option<&'a Element>,
    is_draft: bool,
}

/// Gives a row for each `<trans-unit>` of version 1, or each `<segment>` of version 2.
pub fn read(file: &Source, request: &Request, on_row: OnRow) -> Result<()> {
    let mut languages_read = BTreeSet::new();
    let unit_names = ["trans-unit", "unit", "segment"];
    for_each_unit(file, &unit_names, request, |unit, ancestors| {
        let labels = [
            inherited(unit, ancestors, &["source-language", "srcLang"])
                .or(own_language(unit, "source")),
            inherited(unit, ancestors, &["target-language", "trgLang"])
                .or(own_language(unit, "target")),
        ];
        let direction = Language::direction(request.languages, labels);
        let mut unit_fault = None;
        if direction == Direction::Unrelated {
            unit_fault = Some(Fault::OtherLanguage);
        } else if inherited(unit, ancestors, &["translate"]) == Some("no") {
            unit_fault = Some(Fault::NotToTranslate);
        } else {
            languages_read.extend(labels.into_iter().flatten().map(str::to_owned));
        }

        let original_data = original_data(unit);
        for mut pair in pairs_of(unit) {
            if direction == Direction::Reversed {
                mem::swap(&mut pair.source, &mut pair.target);
            }
            let row = segment::row_with(
                &original_data,
                &file.name,
                pair.line,
                pair.source,
                pair.target,
            );
            let draft = (pair.is_draft && row.fault.is_none()).then_some(Fault::Draft);
            on_row(row.with_fault(unit_fault.or(draft)))?;
        }
        Ok(())
    })?;
    request.warn_of_scripts(languages_read.iter().map(String::as_str), &file.name);
    Ok(())
}

/// Returns the `xml:lang` of a unit's source or target.
fn own_language<'a>(unit: &'a Element, side: &'static str) -> Option<&'a str> {
    unit.children_named(side).next()?.attribute("lang")
}

fn pairs_of(unit: &Element) -> Vec<Pair<'_>> {
    if unit.name == "unit" {
        return unit.children_named("segment").map(whole_pair).collect();
    }
    let whole = whole_pair(unit);
    half_translated_segments(unit, &whole).unwrap_or_else(|| vec![whole])
}

/// Pairs the source and the target that stand directly in `parent`.
fn whole_pair(parent: &Element) -> Pair<'_> {
    let target = finished_child(parent, "target");
    let state = target.and_then(|target| target.attribute("state"));
    let state = state.or(parent.attribute("state"));
    Pair {
        line: parent.line,
        source: finished_child(parent, "source"),
        target,
        is_draft: state.is_some_and(|state| DRAFT_STATES.contains(&state)),
    }
}

/// Returns a pair for each segment of a version 1.2 unit, if only some of them are translated. The
/// whole target would then not translate the whole source.
fn half_translated_segments<'a>(unit: &'a Element, whole: &Pair<'a>) -> Option<Vec<Pair<'a>>> {
    let sources = marked_segments(unit.children_named("seg-source").next()?);
    let mut targets = BTreeMap::from_iter(marked_segments(whole.target?));
    targets.retain(|_, target| segment::has_text(target));

    let mut pairs = Vec::new();
    for (id, source) in sources {
        if segment::has_text(source) {
            pairs.push(Pair {
                line: source.line,
                source: Some(source),
                target: targets.get(id).copied(),
                is_draft: whole.is_draft,
            });
        }
    }
    let lacks_a_target = pairs.iter().any(|pair| pair.target.is_none());
    (lacks_a_target && !targets.is_empty()).then_some(pairs)
}

/// Returns each `<mrk mtype="seg">` in an element, after its id.
fn marked_segments(element: &Element) -> Vec<(&str, &Element)> {
    let mut segments = Vec::new();
    for child in element.child_elements() {
        match (child.attribute("mtype"), child.attribute("mid")) {
            (Some("seg"), Some(id)) => segments.push((id, child)),
            _ => segments.extend(marked_segments(child)),
        }
    }
    segments
}

fn original_data(unit: &Element) -> OriginalData<'_> {
    let mut by_id = OriginalData::new();
    for list in unit.children_named("originaldata") {
        for data in list.children_named("data") {
            by_id.insert(data.attribute("id").unwrap_or_default(), data);
        }
    }
    by_id
}

/// Returns an attribute with one of the `names`, from the unit or the nearest ancestor that has
/// one.
fn inherited<'a>(unit: &'a Element, ancestors: &'a [Element], names: &[&str]) -> Option<&'a str> {
    let mut outwards = std::iter::once(unit).chain(ancestors.iter().rev());
    outwards.find_map(|element| names.iter().find_map(|name| element.attribute(name)))
}

/// Finds a unit's source or target. One that needs translation is only a copy of the other.
fn finished_child<'a>(unit: &'a Element, name: &'static str) -> Option<&'a Element> {
    unit.children_named(name)
        .find(|child| child.attribute("state") != Some("needs-translation"))
}

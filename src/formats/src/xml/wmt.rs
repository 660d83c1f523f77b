//! Reads the XML of WMT's test sets since 2021.

use std::collections::BTreeMap;

use pipe_messages::Result;

use super::element::Element;
use super::segment;
use super::units::for_each_unit;
use crate::bytes::Source;
use crate::language::Language;
use crate::request::Request;
use crate::row::{Fault, OnRow};
use crate::side::Direction;

/// Gives a row for each source segment, with every reference that has its id.
pub fn read(file: &Source, request: &Request, on_row: OnRow) -> Result<()> {
    for_each_unit(file, &["doc"], request, |document, _| {
        for source in document.children_named("src") {
            read_source(document, source, file, request, on_row)?;
        }
        Ok(())
    })
}

/// Gives the rows of one `<src>` in a `<doc>`.
fn read_source(
    document: &Element,
    source: &Element,
    file: &Source,
    request: &Request,
    on_row: OnRow,
) -> Result<()> {
    let direction_to = |reference: Option<&Element>| {
        let target_language = reference.and_then(|reference| reference.attribute("lang"));
        Language::direction(
            request.languages,
            [source.attribute("lang"), target_language],
        )
    };
    let references: Vec<&Element> = document
        .children_named("ref")
        .filter(|reference| direction_to(Some(reference)) != Direction::Unrelated)
        .collect();
    let any_reference = document.children_named("ref").next();
    let direction = direction_to(references.first().copied().or(any_reference));
    let references: Vec<_> = references.into_iter().map(segments_by_id).collect();

    for original in source.descendants_named("seg") {
        let id = original.attribute("id");
        let mut translations = references
            .iter()
            .filter_map(|segments| segments.get(id?).copied());
        let mut row = if direction == Direction::Reversed {
            segment::row(&file.name, original.line, translations.next(), [original])
        } else {
            segment::row(&file.name, original.line, Some(original), translations)
        };
        if direction == Direction::Unrelated {
            row.fault = Some(Fault::OtherLanguage);
        }
        on_row(row)?;
    }
    Ok(())
}

/// Indexes a reference's segments. One without an id could belong to any source, and is left out.
fn segments_by_id(reference: &Element) -> BTreeMap<&str, &Element> {
    let mut segments = BTreeMap::new();
    for segment in reference.descendants_named("seg") {
        if let Some(id) = segment.attribute("id") {
            segments.insert(id, segment);
        }
    }
    segments
}

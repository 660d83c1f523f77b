//! Reads XLIFF 1.2 and 2.

use pipe_messages::Result;

use super::element::Element;
use super::segment;
use super::units::for_each_unit;
use crate::bytes::Source;
use crate::language::Language;
use crate::request::Request;
use crate::row::{Fault, OnRow};
use crate::side::Direction;

/// Gives a row for each `<trans-unit>` of version 1, or each `<segment>` of version 2.
pub fn read(file: &Source, request: &Request, on_row: OnRow) -> Result<()> {
    let unit_names = ["trans-unit", "segment"];
    for_each_unit(file, &unit_names, request, |unit, ancestors| {
        let labels = [
            inherited(unit, ancestors, &["source-language", "srcLang"]),
            inherited(unit, ancestors, &["target-language", "trgLang"]),
        ];
        let direction = Language::direction(request.languages, labels);

        let mut source = finished_child(unit, "source");
        let mut target = finished_child(unit, "target");
        if direction == Direction::Reversed {
            std::mem::swap(&mut source, &mut target);
        }
        let mut row = segment::row(&file.name, unit.line, source, target);
        if direction == Direction::Unrelated {
            row.fault = Some(Fault::OtherLanguage);
        } else if inherited(unit, ancestors, &["translate"]) == Some("no") {
            row.fault = Some(Fault::NotToTranslate);
        }
        on_row(row)
    })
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

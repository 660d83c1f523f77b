//! WMT's XML, in use since 2021: a row for each source segment, with every reference that has its id.

use std::collections::BTreeMap;

use pipe_messages::Result;

use super::element::{self, Element};
use crate::row::Take;
use crate::{Fault, Language, Request, Source};

pub fn read(file: &Source, request: &Request, take: Take) -> Result<()> {
    super::units(file, &["doc"], request, &mut |document, _| {
        document.all("src").try_for_each(|source| {
            let direction = |reference: Option<&Element>| {
                let labels = [Some(source), reference].map(|side| side?.attribute("lang"));
                Language::are_reversed(request.languages, labels)
            };
            let references: Vec<_> = document
                .all("ref")
                .filter(|reference| direction(Some(reference)).is_some())
                .collect();
            let reversed = direction(references.first().copied().or(document.all("ref").next()));
            let references: Vec<_> = references.into_iter().map(by_id).collect();
            source.find("seg").into_iter().try_for_each(|segment| {
                let mut targets = references
                    .iter()
                    .filter_map(|segments| segments.get(&segment.attribute("id")).copied());
                let row = match reversed {
                    Some(true) => element::row(&file.name, segment.line, targets.next(), [segment]),
                    _ => element::row(&file.name, segment.line, Some(segment), targets),
                };
                take(row.with(reversed.is_none().then_some(Fault::OtherLanguage)))
            })
        })
    })
}

/// A segment without an id could belong to any other, and so belongs to none.
fn by_id(side: &Element) -> BTreeMap<Option<&str>, &Element> {
    let segments = side
        .find("seg")
        .into_iter()
        .map(|segment| (segment.attribute("id"), segment));
    segments.filter(|(id, _)| id.is_some()).collect()
}

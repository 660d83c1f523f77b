//! Translation memories: a row for each unit.

use std::collections::BTreeSet;

use pipe_messages::{Error, Result};

use super::element::{self, Element};
use crate::row::Take;
use crate::{Language, Request, Source};

pub fn read(file: &Source, request: &Request, take: Take) -> Result<()> {
    let (mut seen, mut has_pair) = (BTreeSet::new(), false);
    super::units(file, &["tu"], request, &mut |unit, _| {
        let label = |variant: &'_ Element| variant.attribute("lang").unwrap_or_default().to_owned();
        let variants: Vec<_> = unit
            .all("tuv")
            .map(|variant| {
                (
                    Language::side_of(request.languages, &label(variant)),
                    variant,
                )
            })
            .collect();
        let segments = |side: usize| {
            let best = variants
                .iter()
                .filter_map(|(found, _)| *found)
                .filter(|found| found.0 == side)
                .max();
            variants
                .iter()
                .filter(move |(found, _)| best.is_some() && *found == best)
                .flat_map(|(_, variant)| variant.all("seg"))
        };
        has_pair |= segments(0).next().and(segments(1).next()).is_some();
        if !has_pair && seen.len() < 100 {
            seen.extend(unit.all("tuv").map(label));
        }
        take(element::row(
            &file.name,
            unit.line,
            segments(0).next(),
            segments(1),
        ))
    })?;
    if has_pair || seen.is_empty() {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{} has no unit in both {}",
        file.name,
        request.both_languages()
    ))
    .remedy(format!(
        "its languages are `{}`",
        Vec::from_iter(seen).join("`, `")
    )))
}

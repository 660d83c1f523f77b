//! XLIFF: a row for each unit of version 1, or each segment of version 2.

use pipe_messages::Result;

use super::element::{self, Element};
use crate::row::Take;
use crate::{Fault, Language, Request, Source};

pub fn read(file: &Source, request: &Request, take: Take) -> Result<()> {
    super::units(
        file,
        &["trans-unit", "segment"],
        request,
        &mut |unit, around| {
            let inherited = |names: &[&str]| {
                let outwards = [unit].into_iter().chain(around.iter().rev());
                outwards
                    .flat_map(|element: &Element| {
                        names.iter().filter_map(|name| element.attribute(name))
                    })
                    .next()
            };
            let labels = [
                inherited(&["source-language", "srcLang"]),
                inherited(&["target-language", "trgLang"]),
            ];
            let reversed = Language::are_reversed(request.languages, labels);
            let [source, target] = if reversed == Some(true) {
                ["target", "source"]
            } else {
                ["source", "target"]
            };
            let side = |name| {
                unit.all(name)
                    .find(|side| side.attribute("state") != Some("needs-translation"))
            };
            let row = element::row(&file.name, unit.line, side(source), side(target));
            let is_excluded = inherited(&["translate"]) == Some("no");
            take(
                row.with(is_excluded.then_some(Fault::NotToTranslate))
                    .with(reversed.is_none().then_some(Fault::OtherLanguage)),
            )
        },
    )
}

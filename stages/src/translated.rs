use std::path::Path;

use pipe_messages::Result;
use pipe_tables::TableReader;

/// A test set with its translations.
#[derive(Default)]
pub struct Translated {
    /// Empty where they are not known.
    pub sources: Vec<String>,
    pub hypotheses: Vec<String>,
    /// For each hypothesis, at least one.
    pub references: Vec<Vec<String>>,
}

impl Translated {
    /// From `decode`'s table.
    pub fn read(table: &Path) -> Result<Self> {
        Ok(Self::read_with_labels(table)?.0)
    }

    /// With each row's id and set.
    pub(crate) fn read_with_labels(table: &Path) -> Result<(Self, Vec<(u64, String)>)> {
        let (mut text, mut labels) = (Self::default(), Vec::new());
        for chunk in TableReader::open(
            table,
            &[
                "id",
                "set",
                "source",
                "hypothesis",
                "reference",
                "more_references",
            ],
        )? {
            let chunk = chunk?;
            let owned = |name| {
                chunk
                    .texts(name)
                    .map(|texts| texts.into_iter().map(str::to_owned))
            };
            labels.extend(chunk.wholes("id")?.into_iter().zip(owned("set")?));
            text.sources.extend(owned("source")?);
            text.hypotheses.extend(owned("hypothesis")?);
            let references = owned("reference")?.zip(chunk.text_lists("more_references")?);
            text.references
                .extend(references.map(|(first, more)| [first].into_iter().chain(more).collect()));
        }
        Ok((text, labels))
    }

    /// The most that a row has.
    pub fn reference_count(&self) -> usize {
        self.references.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// A list for each place among the references. A row with fewer repeats its last, which changes no score.
    pub(crate) fn reference_streams(&self) -> Vec<Vec<String>> {
        let stream = |place: usize| {
            self.references
                .iter()
                .map(|own| own[place.min(own.len() - 1)].clone())
                .collect()
        };
        (0..self.reference_count()).map(stream).collect()
    }
}

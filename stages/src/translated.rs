//! Reads the table of translations that a `decode` step writes.

use std::path::Path;

use pipe_messages::Result;
use pipe_tables::TableReader;

const COLUMNS: [&str; 6] = [
    "id",
    "set",
    "source",
    "hypothesis",
    "reference",
    "more_references",
];

/// A test set with its translations. Each field has an entry for each sentence.
#[derive(Default)]
pub struct Translated {
    /// The source sentences. The list is empty if they are not known, as for a plain file of
    /// translations.
    pub sources: Vec<String>,
    /// The system's translations.
    pub hypotheses: Vec<String>,
    /// Each sentence's references, of which there is at least one.
    pub references: Vec<Vec<String>>,
}

impl Translated {
    /// Reads the table of a `decode` step.
    pub fn read(table: &Path) -> Result<Self> {
        let (text, _labels) = Self::read_with_labels(table)?;
        Ok(text)
    }

    /// Reads the table of a `decode` step, and also returns each row's id and the name of its set.
    pub(crate) fn read_with_labels(table: &Path) -> Result<(Self, Vec<(u64, String)>)> {
        let mut text = Self::default();
        let mut labels = Vec::new();
        for chunk in TableReader::open(table, &COLUMNS)? {
            let chunk = chunk?;
            let ids = chunk.wholes("id")?;
            let sets = chunk.texts("set")?;
            let sources = chunk.texts("source")?;
            let hypotheses = chunk.texts("hypothesis")?;
            let first_references = chunk.texts("reference")?;
            let more_references = chunk.text_lists("more_references")?;
            for (row, more) in more_references.into_iter().enumerate() {
                let mut references = vec![first_references[row].to_owned()];
                references.extend(more);
                labels.push((ids[row], sets[row].to_owned()));
                text.sources.push(sources[row].to_owned());
                text.hypotheses.push(hypotheses[row].to_owned());
                text.references.push(references);
            }
        }
        Ok((text, labels))
    }

    /// Returns the largest number of references that any sentence has.
    pub fn reference_count(&self) -> usize {
        self.references.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// Returns the references as `[reference][sentence]`, which is how sacreBLEU takes them.
    ///
    /// A sentence with fewer references than the others repeats its last one, which changes no
    /// score.
    pub(crate) fn reference_streams(&self) -> Vec<Vec<String>> {
        let mut streams = vec![Vec::new(); self.reference_count()];
        for references in &self.references {
            let last = references.len() - 1;
            for (index, stream) in streams.iter_mut().enumerate() {
                stream.push(references[index.min(last)].clone());
            }
        }
        streams
    }
}

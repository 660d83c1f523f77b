//! Measures what the files of a `batch` or `bpe` step do not show by themselves.

use pipe_messages::Result;
use pipe_stages::insight::{self, BatchStatistics, WordCount};
use pipe_stages::stage;
use serde::Serialize;

use super::lineage::InspectedStep;
use crate::results::CorpusLanguages;

/// The statistics of one step.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Statistics {
    /// The lengths and the padding of a `batch` step's training batches.
    Batches(BatchStatistics),
    /// How finely a `bpe` step's tokenizer splits the source and the target.
    Subwords { sides: [SideStatistics; 2] },
}

/// How finely a tokenizer splits a sample of one side of its training corpus.
#[derive(Serialize)]
pub struct SideStatistics {
    /// Either `source` or `target`.
    pub side: &'static str,
    pub language: Option<String>,
    pub words: usize,
    pub subwords: usize,
    pub subwords_per_word: f64,
}

impl Statistics {
    /// Measures a step, or returns `None` if there is nothing to measure.
    pub fn of(inspected: InspectedStep) -> Result<Option<Self>> {
        if inspected.step.is(&stage::BATCH) {
            let statistics = insight::batch_statistics(&inspected.locate()?.path)?;
            return Ok(Some(Self::Batches(statistics)));
        }
        if inspected.step.is(&stage::BPE) {
            return Self::of_subwords(inspected);
        }
        Ok(None)
    }

    fn of_subwords(bpe: InspectedStep) -> Result<Option<Self>> {
        // `gc` may have removed the corpus and left the tokenizer.
        let table = match bpe.corpus_table("train") {
            Ok(table) if table.exists() => table,
            _ => return Ok(None),
        };
        let counts = insight::subword_counts(&bpe.locate()?.path, &table)?;
        let languages = CorpusLanguages::of(bpe.source_of("text")?.producer.step);
        let sides = [
            SideStatistics::new("source", languages.source, counts.source),
            SideStatistics::new("target", languages.target, counts.target),
        ];
        Ok(Some(Self::Subwords { sides }))
    }
}

impl SideStatistics {
    fn new(side: &'static str, language: Option<String>, count: WordCount) -> Self {
        Self {
            side,
            language,
            words: count.words,
            subwords: count.subwords,
            subwords_per_word: count.subwords_per_word(),
        }
    }
}

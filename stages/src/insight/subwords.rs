//! Measures how finely a tokenizer splits the words of a corpus.

use std::path::Path;

use pipe_messages::Result;
use pipe_tables::{Chunk, TableReader};
use pipe_text::Subwords;

use super::pick::pick_rows;

/// Subwords are counted on at most this many pairs, evenly spread over the corpus.
const MOST_SAMPLED_ROWS: u64 = 50_000;

/// The counts of both sides of a sample of a corpus.
pub struct SubwordCounts {
    pub source: WordCount,
    pub target: WordCount,
}

/// How many words some text has, and into how many subwords they are split.
#[derive(Clone, Copy)]
pub struct WordCount {
    /// The number of words, which white space separates.
    pub words: usize,
    pub subwords: usize,
}

impl WordCount {
    /// Returns the mean number of subwords in a word.
    pub fn subwords_per_word(self) -> f64 {
        self.subwords as f64 / self.words.max(1) as f64
    }
}

/// Counts the words and subwords of a sample of a `corpus` table, with the tokenizer in
/// `tokenizer_folder`.
pub fn subword_counts(tokenizer_folder: &Path, table: &Path) -> Result<SubwordCounts> {
    let mut tokenizer = Subwords::read(&tokenizer_folder.join(Subwords::FILE))?;
    let table = TableReader::open(table, &["source", "target"])?;
    let stride = table.rows().div_ceil(MOST_SAMPLED_ROWS).max(1) as usize;
    let rows: Vec<u32> = (0..table.rows() as u32).step_by(stride).collect();
    let pairs = pick_rows(&table, &rows, pairs_in_chunk)?;
    let sources: Vec<&str> = pairs.iter().map(|(source, _)| source.as_str()).collect();
    let targets: Vec<&str> = pairs.iter().map(|(_, target)| target.as_str()).collect();
    Ok(SubwordCounts {
        source: count(&sources, &tokenizer.encode_all(&sources)?),
        target: count(&targets, &tokenizer.encode_all_targets(&targets)?),
    })
}

fn pairs_in_chunk(chunk: &Chunk, rows: &[usize]) -> Result<Vec<(String, String)>> {
    let sources = chunk.texts("source")?;
    let targets = chunk.texts("target")?;
    let pair = |&row: &usize| (sources[row].to_owned(), targets[row].to_owned());
    Ok(rows.iter().map(pair).collect())
}

fn count(lines: &[&str], encoded: &[Vec<u32>]) -> WordCount {
    let words = lines.iter().flat_map(|line| line.split_whitespace());
    WordCount {
        words: words.count(),
        subwords: encoded.iter().map(Vec::len).sum(),
    }
}

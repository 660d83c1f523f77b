//! The tables that say which token each row of a matrix stands for, and which rows a query may see.

use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

/// Sentences that are packed one after another, with a row for each token and no padding.
#[derive(Clone, Default)]
pub struct Sentences {
    /// Each token's id in the vocabulary.
    pub(crate) ids: Vec<u32>,
    /// Each token's position in its sentence.
    pub(crate) positions: Vec<u32>,
    /// For each token, the index of its sentence in the whole update, which decides its dropout
    /// masks.
    pub(crate) sentence_indices: Vec<u32>,
    /// For each sentence, the row after its last token.
    pub(crate) ends: Vec<usize>,
    pub(crate) identity: Identity,
}

impl Sentences {
    /// Adds a sentence, or the part of one that starts at `first_position`. It must have a token.
    ///
    /// `index_in_update` is the sentence's index among all those of the update, over all
    /// micro-batches and ranks.
    pub fn push(
        &mut self,
        ids: impl IntoIterator<Item = u32>,
        index_in_update: u32,
        first_position: u32,
    ) {
        for (id, position) in ids.into_iter().zip(first_position..) {
            self.ids.push(id);
            self.positions.push(position);
            self.sentence_indices.push(index_in_update);
        }
        self.ends.push(self.ids.len());
        self.identity = Identity::default();
    }

    /// Returns some of the sentences. They keep their indices in the update, and so their dropout
    /// masks.
    pub fn part(&self, sentences: Range<usize>) -> Self {
        let mut part = Self::default();
        for sentence in sentences {
            let rows = self.rows(sentence);
            let index_in_update = self.sentence_indices[rows.start];
            let first_position = self.positions[rows.start];
            let ids = self.ids[rows].iter().copied();
            part.push(ids, index_in_update, first_position);
        }
        part
    }

    /// Returns the sentences, followed by a copy of each that has other dropout masks.
    pub fn doubled(&self) -> Self {
        // A sentence's index decides its dropout masks. No update has this many sentences, so no
        // copy shares an index with an original.
        const FIRST_INDEX_OF_COPIES: u32 = 1 << 31;
        let mut doubled = self.clone();
        for sentence in 0..self.count() {
            let rows = self.rows(sentence);
            let index = FIRST_INDEX_OF_COPIES + self.sentence_indices[rows.start];
            let first_position = self.positions[rows.start];
            doubled.push(self.ids[rows].iter().copied(), index, first_position);
        }
        doubled
    }

    /// Returns the number of sentences.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// Returns the number of tokens in all sentences.
    pub fn tokens(&self) -> usize {
        self.ids.len()
    }

    /// Returns the rows of one sentence's tokens.
    pub fn rows(&self, sentence: usize) -> Range<usize> {
        self.start(sentence)..self.ends[sentence]
    }

    /// Returns the number of rows of the sentence that has the most.
    pub(crate) fn most_rows(&self) -> usize {
        let lengths = (0..self.count()).map(|sentence| self.rows(sentence).len());
        lengths.max().unwrap_or(0)
    }

    /// Returns one more than the highest position.
    pub(crate) fn longest(&self) -> usize {
        let highest = self.positions.iter().max();
        highest.map_or(0, |position| *position as usize + 1)
    }

    /// Returns a sentence's first row. One past the last sentence, that is the number of tokens.
    pub(crate) fn start(&self, sentence: usize) -> usize {
        start_of_group(&self.ends, sentence)
    }
}

/// For each query of a decoding step, the rows of a cache that it attends to.
///
/// A beam is reordered by changing these lists, so the cache itself is never copied.
#[derive(Default)]
pub struct Visible {
    /// The lists of all queries, one after another.
    pub(crate) rows: Vec<u32>,
    /// For each query, where its list ends in `rows`.
    pub(crate) ends: Vec<usize>,
    pub(crate) identity: Identity,
}

impl Visible {
    /// Adds a query that attends to `rows`.
    pub fn push(&mut self, rows: impl IntoIterator<Item = u32>) {
        self.rows.extend(rows);
        self.ends.push(self.rows.len());
        self.identity = Identity::default();
    }

    /// Returns the rows that one query attends to.
    pub fn rows(&self, query: usize) -> &[u32] {
        &self.rows[start_of_group(&self.ends, query)..self.ends[query]]
    }
}

fn start_of_group(ends: &[usize], group: usize) -> usize {
    if group == 0 { 0 } else { ends[group - 1] }
}

/// Identifies a table's contents, so that a back end can keep a copy of them. A table that changes
/// gets a new one.
#[derive(Clone, Default)]
pub(crate) struct Identity(OnceLock<Arc<()>>);

impl Identity {
    /// Returns a pointer that no other contents share, and that dangles once the table is changed
    /// or dropped.
    pub(crate) fn key(&self) -> Weak<()> {
        // It is allocated on first use, so that building a table, or running on a CPU, pays nothing
        // for it.
        Arc::downgrade(self.0.get_or_init(Arc::default))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_lasts_until_its_table_is_changed_or_dropped() {
        let mut text = Sentences::default();
        text.push([3, 4], 0, 0);
        let first_key = text.identity.key();
        assert!(first_key.ptr_eq(&text.identity.key()));

        text.push([5], 1, 0);
        let second_key = text.identity.key();
        assert!(!first_key.ptr_eq(&second_key));
        assert_eq!(first_key.strong_count(), 0);

        drop(text);
        assert_eq!(second_key.strong_count(), 0);
    }
}

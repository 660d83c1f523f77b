//! The GPU's copies of token tables. Each table is uploaded once, however many layers read it.

use std::sync::{Mutex, PoisonError, Weak};

use pipe_messages::Result;

use super::Cuda;
use super::device::{Address, Argument, arguments, int};
use super::memory::Buffer;
use crate::sentences::Identity;
use crate::{Dropout, Sentences, Visible};

const WORD_BYTES: usize = size_of::<u32>();

/// The copies of every [`Sentences`] and [`Visible`] that the back end has read, oldest first.
///
/// A copy stays for as long as its table is unchanged and alive. The next upload after that frees
/// it.
#[derive(Default)]
pub struct ResidentTables(Mutex<Vec<ResidentTable>>);

struct ResidentTable {
    /// The table's [`Identity::key`].
    key: Weak<()>,
    buffer: Buffer,
}

/// The addresses of the copy of some [`Sentences`]. They are valid while those are borrowed.
pub struct ResidentText {
    /// Each sentence's first row, and then the number of tokens.
    pub starts: Address,
    pub ids: Address,
    sentence_indices: Address,
    positions: Address,
}

/// The addresses of the copy of a [`Visible`]. They are valid while that is borrowed.
pub struct ResidentVisible {
    /// Where each query's list starts in `rows`, and then where the last one ends.
    pub starts: Address,
    pub rows: Address,
}

impl Cuda {
    /// Returns where `text` lies on the GPU.
    pub(super) fn text(&self, text: &Sentences) -> Result<ResidentText> {
        let columns = [&text.ids[..], &text.sentence_indices, &text.positions];
        let starts = self.resident_table(&text.identity, &text.ends, &columns)?;
        let column_bytes = WORD_BYTES * text.tokens();
        let ids = starts.after(WORD_BYTES * (text.count() + 1));
        let sentence_indices = ids.after(column_bytes);
        let positions = sentence_indices.after(column_bytes);
        Ok(ResidentText {
            starts,
            ids,
            sentence_indices,
            positions,
        })
    }

    /// Returns where `visible` lies on the GPU.
    pub(super) fn visible(&self, visible: &Visible) -> Result<ResidentVisible> {
        let starts = self.resident_table(&visible.identity, &visible.ends, &[&visible.rows])?;
        let rows = starts.after(WORD_BYTES * (visible.ends.len() + 1));
        Ok(ResidentVisible { starts, rows })
    }

    /// Returns the kernels' `Dropout`, after checking that it has a mask for each of `rows` tokens.
    pub(super) fn dropout(&self, dropout: Dropout, rows: usize) -> Result<Argument> {
        assert!(rows <= dropout.sentences.tokens());
        let text = self.text(dropout.sentences)?;
        let key_low = dropout.key as u32;
        let key_high = (dropout.key >> 32) as u32;
        Ok(Argument::record(arguments![
            text.sentence_indices,
            text.positions,
            key_low,
            key_high,
            dropout.threshold,
            dropout.scale,
        ]))
    }

    /// Returns a `Dropout` that keeps every value, for a matrix whose rows are no known tokens.
    pub(super) fn no_dropout(&self) -> Result<Argument> {
        let [key_low, key_high, threshold] = [0_u32; 3];
        let scale = 1_f32;
        Ok(Argument::record(arguments![
            Address::NULL,
            Address::NULL,
            key_low,
            key_high,
            threshold,
            scale,
        ]))
    }

    /// Returns the address of a table's copy, and uploads one if there is none.
    ///
    /// A copy is a list of 32-bit words: a zero, the `ends`, and then each of the `columns`.
    fn resident_table(
        &self,
        identity: &Identity,
        ends: &[usize],
        columns: &[&[u32]],
    ) -> Result<Address> {
        let key = identity.key();
        let mut tables = self
            .resident_tables
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(table) = tables.iter().rfind(|table| table.key.ptr_eq(&key)) {
            return Ok(table.buffer.start());
        }
        tables.retain(|table| table.key.strong_count() > 0);

        // The kernels index with signed 32-bit integers, so the largest end must fit in one.
        int(ends.last().copied().unwrap_or(0))?;
        let mut words = vec![0];
        words.extend(ends.iter().map(|&end| end as u32));
        for column in columns {
            words.extend_from_slice(column);
        }
        let buffer = self.pool.upload(&words)?;
        let address = buffer.start();
        tables.push(ResidentTable { key, buffer });
        Ok(address)
    }
}

//! Token tables on the GPU. Each is uploaded once, however many layers read it.

use std::sync::{Arc, Mutex, PoisonError};

use pipe_messages::Result;

use super::Cuda;
use super::device::{Address, Argument, arguments, int};
use super::memory::Buffer;
use crate::{Dropout, Sentences, Visible};

/// A table's copy on a GPU. A table that is changed or cloned starts without one.
#[derive(Default)]
pub struct Resident(Mutex<Option<Arc<Buffer>>>);

impl Clone for Resident {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Resident {
    /// Uploads the start of each group and the end of the last, and then the columns.
    fn on(&self, cuda: &Cuda, ends: &[usize], columns: &[&[u32]]) -> Result<Arc<Buffer>> {
        let mut copy = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(buffer) = copy
            .as_ref()
            .filter(|buffer| Arc::ptr_eq(buffer.pool(), &cuda.pool))
        {
            return Ok(Arc::clone(buffer));
        }
        int(ends.last().copied().unwrap_or(0))?;
        let mut words: Vec<u32> = [0].iter().chain(ends).map(|start| *start as u32).collect();
        for column in columns {
            words.extend_from_slice(column);
        }
        Ok(Arc::clone(copy.insert(Arc::new(cuda.pool.upload(&words)?))))
    }
}

/// The addresses last as long as the sentences do.
pub struct Text {
    pub starts: Address,
    pub ids: Address,
    places: Address,
    positions: Address,
}

/// The addresses last as long as the [`Visible`] does.
pub struct VisibleRows {
    /// Where each query's rows start in `rows`.
    pub starts: Address,
    pub rows: Address,
}

impl Cuda {
    pub(super) fn text(&self, text: &Sentences) -> Result<Text> {
        let starts = text
            .resident
            .on(
                self,
                &text.ends,
                &[&text.ids, &text.places, &text.positions],
            )?
            .start();
        let [ids, places, positions] =
            [0, 1, 2].map(|column| starts.after(4 * (text.count() + 1 + column * text.tokens())));
        Ok(Text {
            starts,
            ids,
            places,
            positions,
        })
    }

    pub(super) fn visible(&self, visible: &Visible) -> Result<VisibleRows> {
        let starts = visible
            .resident
            .on(self, &visible.ends, &[&visible.rows])?
            .start();
        Ok(VisibleRows {
            starts,
            rows: starts.after(4 * (visible.ends.len() + 1)),
        })
    }

    /// Lays `dropout` out as the kernels' `Dropout`, after checking that it has a mask for each of `rows` tokens.
    pub(super) fn dropout(&self, dropout: Dropout, rows: usize) -> Result<Argument> {
        let Dropout {
            key,
            threshold,
            scale,
            sentences,
        } = dropout;
        assert!(rows <= sentences.tokens());
        let Text {
            places, positions, ..
        } = self.text(sentences)?;
        Ok(Argument::record(arguments![
            places,
            positions,
            key as u32,
            (key >> 32) as u32,
            threshold,
            scale
        ]))
    }
}

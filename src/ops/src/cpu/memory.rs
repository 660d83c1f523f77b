//! Aligned buffers, and their reuse. Fresh pages would cost more than the products that fill them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pipe_messages::Result;

use super::view::{View, ViewMut};
use crate::collective::Parts;

/// Zeroed values that start at a cache line.
#[derive(Default)]
pub struct Buffer {
    storage: Vec<f32>,
    start: usize,
    length: usize,
}

impl Buffer {
    const CACHE_LINE: usize = 64;
    const HUGE_PAGE: usize = 2 << 20;

    pub fn zeros(length: usize) -> Self {
        let alignment = if length * 4 >= Self::HUGE_PAGE {
            Self::HUGE_PAGE
        } else {
            Self::CACHE_LINE
        };
        let mut storage = vec![0f32; length + alignment / 4];
        let start = storage.as_ptr().addr().wrapping_neg() % alignment / 4;
        if alignment == Self::HUGE_PAGE {
            prefer_huge_pages(&mut storage[start..start + length]);
        }
        Self {
            storage,
            start,
            length,
        }
    }
}

#[cfg(target_os = "linux")]
fn prefer_huge_pages(values: &mut [f32]) {
    // SAFETY: the range is ours, and this advice changes no contents. If it is refused, small pages serve.
    unsafe {
        libc::madvise(
            values.as_mut_ptr().cast(),
            size_of_val(values),
            libc::MADV_HUGEPAGE,
        )
    };
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages(_values: &mut [f32]) {}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.storage[self.start..self.start + self.length]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..self.start + self.length]
    }
}

impl Parts for Buffer {
    fn read_part(&self, start: usize, into: &mut [f32]) -> Result<()> {
        into.copy_from_slice(&self[start..start + into.len()]);
        Ok(())
    }

    fn write_part(&mut self, start: usize, values: &[f32]) -> Result<()> {
        self[start..start + values.len()].copy_from_slice(values);
        Ok(())
    }
}

/// Buffers that matrices gave back.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Spares>>);

#[derive(Default)]
struct Spares {
    /// A network has few widths. The last buffer in is the first out, since it is still in the cache.
    by_width: BTreeMap<usize, Vec<Buffer>>,
    allocations: usize,
}

impl Pool {
    /// A matrix whose values are left over from earlier work.
    pub fn matrix(&self, rows: usize, columns: usize) -> Matrix {
        let mut spares = self.spares();
        let spare = spares.by_width.get_mut(&columns).and_then(Vec::pop);
        let buffer = spare
            .filter(|buffer| buffer.len() >= rows * columns)
            .unwrap_or_else(|| {
                spares.allocations += 1;
                // Batches differ a little in size, and pages that are never touched cost nothing.
                Buffer::zeros(rows.next_power_of_two() * columns)
            });
        Matrix {
            buffer,
            rows,
            columns,
            pool: self.clone(),
        }
    }

    pub fn allocations(&self) -> usize {
        self.spares().allocations
    }

    fn spares(&self) -> MutexGuard<'_, Spares> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Matrix {
    buffer: Buffer,
    pub(super) rows: usize,
    pub(super) columns: usize,
    pool: Pool,
}

impl Matrix {
    pub(super) fn values(&self) -> &[f32] {
        &self.buffer[..self.rows * self.columns]
    }

    pub(super) fn values_mut(&mut self) -> &mut [f32] {
        &mut self.buffer[..self.rows * self.columns]
    }

    pub(super) fn view(&self) -> View<'_> {
        View::new(self.values(), self.columns)
    }

    pub(super) fn view_mut(&mut self) -> ViewMut<'_> {
        let columns = self.columns;
        ViewMut::new(self.values_mut(), columns)
    }

    /// Moves to a larger buffer only when its own is full.
    pub(super) fn append(mut self, below: &Self) -> Self {
        let (kept, rows) = (self.values().len(), self.rows + below.rows);
        if rows * self.columns > self.buffer.len() {
            let mut larger = self.pool.matrix(2 * rows, self.columns);
            larger.buffer[..kept].copy_from_slice(self.values());
            self = larger;
        }
        self.rows = rows;
        self.values_mut()[kept..].copy_from_slice(below.values());
        self
    }
}

impl Drop for Matrix {
    fn drop(&mut self) {
        self.pool
            .spares()
            .by_width
            .entry(self.columns)
            .or_default()
            .push(std::mem::take(&mut self.buffer));
    }
}

/// Lends this thread's scratch space, with left-over values. `work` must not start parallel work.
pub fn with_scratch<R>(length: usize, work: impl FnOnce(&mut [f32]) -> R) -> R {
    thread_local!(static SCRATCH: RefCell<Buffer> = RefCell::default());
    SCRATCH.with_borrow_mut(|scratch| {
        if scratch.len() < length {
            *scratch = Buffer::zeros(length.next_power_of_two());
        }
        work(&mut scratch[..length])
    })
}

//! Aligned buffers, the matrices that live in them, and the pool that reuses them.
//!
//! Buffers are reused because fresh pages would cost more than the matmuls that fill them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pipe_messages::Result;

use super::prefetch::CACHE_LINE_BYTES;
use super::view::{View, ViewMut};
use crate::collective::Parts;

const HUGE_PAGE_BYTES: usize = 2 << 20;
const VALUE_BYTES: usize = size_of::<f32>();

/// Values that start at a cache line, or at a huge page if they can fill one.
#[derive(Default)]
pub struct Buffer {
    storage: Vec<f32>,
    /// The index of the first aligned value in `storage`.
    start: usize,
    length: usize,
}

impl Buffer {
    /// Allocates `length` zeros.
    pub fn zeros(length: usize) -> Self {
        let fills_huge_page = length * VALUE_BYTES >= HUGE_PAGE_BYTES;
        let alignment = if fills_huge_page {
            HUGE_PAGE_BYTES
        } else {
            CACHE_LINE_BYTES
        };
        let mut storage = vec![0f32; length + alignment / VALUE_BYTES];
        let address = storage.as_ptr().addr();
        let start = (address.next_multiple_of(alignment) - address) / VALUE_BYTES;
        if fills_huge_page {
            prefer_huge_pages(&mut storage[start..start + length]);
        }
        Self {
            storage,
            start,
            length,
        }
    }
}

/// Asks the system to back `values` with huge pages. If it refuses, small pages serve as well.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(values: &mut [f32]) {
    let bytes = size_of_val(values);
    // SAFETY: the range is that of a borrowed slice, and this advice changes no contents.
    unsafe { libc::madvise(values.as_mut_ptr().cast(), bytes, libc::MADV_HUGEPAGE) };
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

/// The buffers of dropped matrices, kept for new ones. Clones of a pool share its buffers.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Spares>>);

#[derive(Default)]
struct Spares {
    /// Buffers are sorted by their last matrix's width, since a network has few widths. The last
    /// buffer in is the first out, since it is still in the cache.
    by_width: BTreeMap<usize, Vec<Buffer>>,
    allocations: usize,
}

impl Pool {
    /// Returns a matrix whose values are left over from earlier work.
    pub fn matrix(&self, rows: usize, columns: usize) -> Matrix {
        let mut spares = self.spares();
        let latest = spares.by_width.get_mut(&columns).and_then(Vec::pop);
        // A buffer that is too small is freed, and a larger one takes its place.
        let fitting = latest.filter(|buffer| buffer.len() >= rows * columns);
        let buffer = match fitting {
            Some(buffer) => buffer,
            None => {
                spares.allocations += 1;
                // Batches differ a little in size, and pages that are never touched cost nothing.
                Buffer::zeros(rows.next_power_of_two() * columns)
            }
        };
        Matrix {
            buffer,
            rows,
            columns,
            pool: self.clone(),
        }
    }

    /// Returns how many buffers the pool has asked the system for.
    pub fn allocations(&self) -> usize {
        self.spares().allocations
    }

    fn spares(&self) -> MutexGuard<'_, Spares> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A row-major matrix with no gaps between its rows. Dropping it returns its buffer to the pool.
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

    /// Puts the rows of `below` under its own. When its buffer is full, it takes twice the room.
    pub(super) fn append(mut self, below: View) -> Self {
        let own_length = self.values().len();
        let rows = self.rows + below.rows;
        if rows * self.columns > self.buffer.len() {
            let mut larger = self.pool.matrix(2 * rows, self.columns);
            larger.buffer[..own_length].copy_from_slice(self.values());
            self = larger;
        }
        self.rows = rows;
        let new_values = &mut self.values_mut()[own_length..];
        for (row, values) in new_values.chunks_mut(below.columns).enumerate() {
            values.copy_from_slice(below.row(row));
        }
        self
    }
}

impl Drop for Matrix {
    fn drop(&mut self) {
        let buffer = std::mem::take(&mut self.buffer);
        let mut spares = self.pool.spares();
        let same_width = spares.by_width.entry(self.columns).or_default();
        same_width.push(buffer);
    }
}

/// Lends `work` this thread's scratch space: `length` values that are left over from earlier work.
///
/// `work` must not start parallel work, since a thread that waits may take up another task, which
/// would borrow the space a second time.
pub fn with_scratch<R>(length: usize, work: impl FnOnce(&mut [f32]) -> R) -> R {
    thread_local!(static SCRATCH: RefCell<Buffer> = RefCell::default());
    SCRATCH.with_borrow_mut(|scratch| {
        if scratch.len() < length {
            *scratch = Buffer::zeros(length.next_power_of_two());
        }
        work(&mut scratch[..length])
    })
}

//! Takes a sparse gradient of the logits back through the output layer's matmul.
//!
//! Each task owns a band of the model's width, in the gradients of both the table and its input. So
//! no sum depends on the threads, the table is read once and in order, and the band of the input
//! stays in the cache.

use super::rounding::Entry;
use crate::cpu::Cpu;
use crate::cpu::lanes;
use crate::cpu::memory::{Matrix, with_scratch};
use crate::cpu::path::vectorised;
use crate::cpu::simd::Simd;
use crate::cpu::view::{View, ViewMut};

/// The columns of a band, which AVX2 can keep in its registers twice over.
const BAND: usize = 32;

/// The gradients of the logits that are not zero, grouped by word and within that ordered by row.
pub struct ByWord {
    /// Where each word's entries start, and where the last one's end.
    starts: Vec<usize>,
    /// The row and the value of each entry.
    entries: Vec<(u32, f32)>,
}

impl ByWord {
    /// Groups `entries` that are ordered by row, and multiplies them by `scale`.
    pub fn sort<'a>(
        entries: impl Iterator<Item = &'a Entry> + Clone,
        vocabulary: usize,
        scale: f32,
    ) -> Self {
        let mut starts = vec![0; vocabulary + 1];
        for entry in entries.clone() {
            starts[entry.word as usize + 1] += 1;
        }
        for word in 0..vocabulary {
            starts[word + 1] += starts[word];
        }
        let mut next_free = starts.clone();
        let mut sorted = vec![(0, 0.0); starts[vocabulary]];
        for entry in entries {
            let index = &mut next_free[entry.word as usize];
            sorted[*index] = (entry.row, scale * entry.value);
            *index += 1;
        }
        Self {
            starts,
            entries: sorted,
        }
    }

    /// Adds the sum of each word's entries to `d_bias`, which may be empty.
    pub fn add_sums(&self, d_bias: &mut [f32]) {
        for (word, total) in d_bias.iter_mut().enumerate() {
            let entries = &self.entries[self.starts[word]..self.starts[word + 1]];
            *total += entries.iter().map(|(_, value)| value).sum::<f32>();
        }
    }

    /// Returns `d_logits · table`, and adds `d_logitsᵀ · hidden` to `d_table` if there is one.
    pub fn backward(
        &self,
        cpu: &Cpu,
        hidden: View,
        table: View,
        d_table: Option<ViewMut>,
    ) -> Matrix {
        let width = hidden.columns;
        let mut d_hidden = cpu.pool.matrix(hidden.rows, width);
        let whole = Gradients {
            d_hidden: d_hidden.view_mut(),
            d_table,
        };
        let split =
            |gradients, first, middle| Gradients::split_columns(gradients, (middle - first) * BAND);
        let work = |band: usize, gradients: Gradients| {
            let columns = band * BAND..width.min((band + 1) * BAND);
            let hidden = hidden.block(0..hidden.rows, columns.clone());
            let table = table.block(0..table.rows, columns);
            with_scratch(hidden.rows * 2 * BAND, |scratch| {
                vectorised!(cpu.path, |simd| {
                    self.backward_band(simd, hidden, table, gradients, scratch)
                })
            });
        };
        cpu.threads
            .divide(0..width.div_ceil(BAND), whole, &split, &work);
        d_hidden
    }

    /// Does the work of one band. In `scratch`, each row of `hidden` lies beside its gradient, since
    /// the rows of a wide matrix would compete for the same cache sets.
    #[inline(always)]
    fn backward_band<S: Simd>(
        &self,
        simd: S,
        hidden: View,
        table: View,
        mut gradients: Gradients,
        scratch: &mut [f32],
    ) {
        let width = hidden.columns;
        scratch.fill(0.0);
        let (bands, _) = scratch.as_chunks_mut::<BAND>();
        let (rows, _) = bands.as_chunks_mut::<2>();
        for (row, [input, _]) in rows.iter_mut().enumerate() {
            input[..width].copy_from_slice(hidden.row(row));
        }

        for word in 0..table.rows {
            let entries = &self.entries[self.starts[word]..self.starts[word + 1]];
            if entries.is_empty() {
                continue;
            }
            let weights = padded(table.row(word));
            let mut d_weights = [0.0; BAND];
            for &(row, value) in entries {
                let [input, d_input] = &mut rows[row as usize];
                add_scaled(simd, d_input, value, &weights);
                add_scaled(simd, &mut d_weights, value, input);
            }
            if let Some(d_table) = &mut gradients.d_table {
                lanes::add(d_table.row(word), &d_weights);
            }
        }

        for (row, [_, d_input]) in rows.iter().enumerate() {
            gradients
                .d_hidden
                .row(row)
                .copy_from_slice(&d_input[..width]);
        }
    }
}

/// Copies a row of a band. The last band may be narrower, and is filled up with zeros.
#[inline(always)]
fn padded(row: &[f32]) -> [f32; BAND] {
    row.try_into().unwrap_or_else(|_| {
        let mut values = [0.0; BAND];
        values[..row.len()].copy_from_slice(row);
        values
    })
}

/// Adds `factor · values` to `totals`.
#[inline(always)]
fn add_scaled<S: Simd>(simd: S, totals: &mut [f32; BAND], factor: f32, values: &[f32; BAND]) {
    let factor = simd.splat(factor);
    for lane in (0..BAND).step_by(S::LANES) {
        let total = simd.mul_add(
            factor,
            simd.load(&values[lane..]),
            simd.load(&totals[lane..]),
        );
        simd.store(&mut totals[lane..], total);
    }
}

/// The same columns of both gradients.
struct Gradients<'a> {
    d_hidden: ViewMut<'a>,
    d_table: Option<ViewMut<'a>>,
}

impl Gradients<'_> {
    fn split_columns(self, at: usize) -> (Self, Self) {
        let (left_hidden, right_hidden) = self.d_hidden.split_columns(at);
        let (left_table, right_table) = self.d_table.map(|view| view.split_columns(at)).unzip();
        let left = Self {
            d_hidden: left_hidden,
            d_table: left_table,
        };
        let right = Self {
            d_hidden: right_hidden,
            d_table: right_table,
        };
        (left, right)
    }
}

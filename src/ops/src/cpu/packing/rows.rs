//! Packs a matrix that is summed down its columns, as the matmuls of a backward pass need.

use super::layout::{Layout, Operand};
use crate::cpu::memory::Matrix;
use crate::cpu::path::vectorised;
use crate::cpu::view::{View, ViewMut};
use crate::cpu::{Cpu, Precision, words};

/// An f32 matrix whose rows are at most this far apart is as fast to read as a packed one.
const MOST_UNPACKED_STRIDE: usize = 256;
/// The columns that one task packs, before they are rounded up to whole panels.
const TASK_COLUMNS: usize = 256;
/// The pool sorts its buffers by width. No other matrix has this one, so packed copies do not
/// compete with activations for buffers. It divides every panel, since those are at least 8 wide.
const POOL_WIDTH: usize = 2;

/// A matrix `[depth, columns]` that is ready to be the right operand of a backward matmul.
pub struct PackedRows<'a> {
    layout: Layout,
    source: View<'a>,
    /// The packed words, unless the kernel reads the source itself.
    packed: Option<Matrix>,
}

impl<'a> PackedRows<'a> {
    /// Packs `source`, if that is needed to convert it or makes it faster to read.
    pub fn new(cpu: &Cpu, source: View<'a>) -> Self {
        let precision = match cpu.precision {
            Precision::Bf16 => Precision::Bf16,
            Precision::F32 | Precision::Int8 => Precision::F32,
        };
        let layout = Layout::new(cpu, precision, source.rows, source.columns);
        let packed = if precision == Precision::F32 && source.stride <= MOST_UNPACKED_STRIDE {
            None
        } else {
            Some(pack(cpu, layout, source))
        };
        Self {
            layout,
            source,
            packed,
        }
    }

    /// Returns the matrix as a matmul's right operand.
    pub fn operand(&self) -> Operand<'_> {
        let (words, row_stride) = match &self.packed {
            Some(packed) => (packed.values(), None),
            None => (self.source.values, Some(self.source.stride)),
        };
        Operand {
            layout: self.layout,
            words,
            row_stride,
            steps_and_sums: [&[], &[]],
        }
    }
}

/// Returns the words of `source` in the order of `layout`.
fn pack(cpu: &Cpu, layout: Layout, source: View) -> Matrix {
    let pool_rows = layout.total_words() / POOL_WIDTH;
    let mut packed = cpu.pool.matrix(pool_rows, POOL_WIDTH);
    let blocks = ViewMut::new(packed.values_mut(), layout.block_words());
    cpu.threads.by_rows([blocks], 1, |index, [block]| {
        let start = index * layout.block_depth_in_values();
        let end = source.rows.min(start + layout.block_depth_in_values());
        pack_block(cpu, layout, source.rows(start..end), block);
    });
    packed
}

/// Packs the `rows` of one block into `block`, which is a single row of words.
fn pack_block(cpu: &Cpu, layout: Layout, rows: View, block: ViewMut) {
    let width = layout.kernel.panel;
    let panel_words = layout.panel_words();
    let task_columns = TASK_COLUMNS.next_multiple_of(width);
    let pack_columns = |first_word: usize, mut panels: ViewMut| {
        let start = first_word / layout.block_depth;
        let end = rows.columns.min(start + task_columns);
        let part = rows.block(0..rows.rows, start..end);
        vectorised!(cpu.path, |_| {
            words::fill_panels(
                cpu.path,
                layout.precision,
                part,
                width,
                panel_words,
                panels.row(0),
            )
        });
    };
    let task_words = task_columns * layout.block_depth;
    cpu.threads.by_columns(block, task_words, pack_columns);
}

//! Prepares a block of a matmul's left operand for the kernel, which reads 32-bit words.

use crate::cpu::kernel::{Left, PANEL_ROWS};
use crate::cpu::simd::Simd;
use crate::cpu::view::View;
use crate::cpu::words;
use crate::{CpuPath, Precision};

/// The words after each converted row, which shift the next one by a cache line. In int8 the last
/// two hold the row's step and its zero point.
const SPARE_WORDS: usize = 16;

/// A block `[rows, depth]` of the left operand, in words.
pub enum LeftBlock<'a> {
    /// One row after another.
    Rows(View<'a>),
    /// Panels of [`PANEL_ROWS`] rows, in each of which the words of one depth lie together.
    Panels {
        words: &'a [f32],
        panel_words: usize,
    },
}

impl<'a> LeftBlock<'a> {
    /// Returns the length of the scratch space that a block of this size may need.
    pub fn scratch_length(rows: usize, depth: usize) -> usize {
        rows.next_multiple_of(PANEL_ROWS) * (depth + SPARE_WORDS)
    }

    /// Converts a `block` of `[rows, depth]` into `scratch`. In f32 it is read where it lies.
    #[inline(always)]
    pub fn of_rows(
        simd: impl Simd,
        path: CpuPath,
        precision: Precision,
        block: View<'a>,
        scratch: &'a mut [f32],
    ) -> Self {
        if precision == Precision::F32 {
            return Self::Rows(block);
        }
        let row_words = block.columns.div_ceil(precision.per_word());
        let stride = row_words + SPARE_WORDS;
        let converted = &mut scratch[..block.rows * stride];
        if precision == Precision::Bf16 {
            words::bf16_rows(path, block, converted, stride);
        } else {
            for (row, converted_row) in converted.chunks_mut(stride).enumerate() {
                let (bytes, spare) = converted_row.split_at_mut(row_words);
                let step_and_zero = words::quantise_activations(simd, block.row(row), bytes);
                spare[SPARE_WORDS - step_and_zero.len()..].copy_from_slice(&step_and_zero);
            }
        }
        Self::Rows(View::new(converted, stride))
    }

    /// Packs the transpose of a `block` of `[depth, rows]` into `scratch`.
    #[inline(always)]
    pub fn of_columns(
        path: CpuPath,
        precision: Precision,
        block: View,
        scratch: &'a mut [f32],
    ) -> Self {
        let panel_words = PANEL_ROWS * block.rows.div_ceil(precision.per_word());
        words::fill_panels(path, precision, block, PANEL_ROWS, panel_words, scratch);
        Self::Panels {
            words: scratch,
            panel_words,
        }
    }

    /// Returns the kernel's operand for the strip that starts at `row`.
    #[inline(always)]
    pub fn strip(&self, row: usize) -> Left<'_> {
        match *self {
            Self::Rows(view) => Left::rows_of(view).below(row),
            Self::Panels { words, panel_words } => {
                let start = row / PANEL_ROWS * panel_words + row % PANEL_ROWS;
                Left {
                    words: &words[start..],
                    row_stride: 1,
                    depth_stride: PANEL_ROWS,
                }
            }
        }
    }

    /// Returns the step and the zero point with which one row was quantised to int8.
    #[inline(always)]
    pub fn step_and_zero(&self, row: usize) -> [f32; 2] {
        let Self::Rows(view) = self else {
            unreachable!("only forward matmuls use int8, and they are never transposed");
        };
        *view
            .row(row)
            .last_chunk()
            .expect("a converted row ends with its scaling")
    }
}

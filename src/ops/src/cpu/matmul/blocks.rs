//! Computes one thread's rectangle of a matmul, in blocks that stay in the cache.
//!
//! The loops go over blocks of the depth, then over groups of columns, and then over strips of
//! rows.

use std::ops::Range;

use super::left::LeftBlock;
use super::{Finish, Matmul};
use crate::cpu::kernel::Start;
use crate::cpu::memory::with_scratch;
use crate::cpu::path::vectorised;
use crate::cpu::simd::Simd;
use crate::cpu::view::{ViewMut, pieces};
use crate::cpu::{activation, lanes};
use crate::{CpuPath, Precision};

/// How many words of the right operand all strips pass over before the next ones are touched.
const GROUP_WORDS: usize = 1 << 15;

/// One rectangle of a matmul's output.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub matmul: Matmul<'a>,
    /// The row of the left operand that the rectangle starts at.
    pub first_row: usize,
    /// The column of the right operand that the rectangle starts at.
    pub first_column: usize,
}

impl<'a> Task<'a> {
    /// Fills `output`, and adds the column sums of a transposed left operand to `sums`, if any.
    pub fn run(self, path: CpuPath, mut output: ViewMut, sums: &mut [f32]) {
        let layout = self.matmul.right.layout;
        let rows = self.first_row..self.first_row + output.rows();
        let scratch_length = LeftBlock::scratch_length(rows.len(), layout.block_depth);
        with_scratch(scratch_length, |scratch| {
            vectorised!(path, |simd| {
                for (block, depth) in layout.blocks().enumerate() {
                    let is_last = depth.end == layout.depth;
                    let left = self.prepare_left(simd, path, rows.clone(), depth, scratch, sums);
                    self.multiply_block(&left, block, is_last, &mut output);
                }
            })
        });
    }

    /// Returns a block of the left operand in the form that the kernel reads, and adds to `sums`.
    #[inline(always)]
    fn prepare_left<'s>(
        self,
        simd: impl Simd,
        path: CpuPath,
        rows: Range<usize>,
        depth: Range<usize>,
        scratch: &'s mut [f32],
        sums: &mut [f32],
    ) -> LeftBlock<'s>
    where
        'a: 's,
    {
        let precision = self.matmul.right.layout.precision;
        if !self.matmul.left_is_transposed {
            let block = self.matmul.left.block(rows, depth);
            return LeftBlock::of_rows(simd, path, precision, block, scratch);
        }
        let block = self.matmul.left.block(depth, rows);
        let packed = LeftBlock::of_columns(path, precision, block, scratch);
        if !sums.is_empty() {
            lanes::add_columns(simd, sums, block);
        }
        packed
    }

    /// Adds one block of the depth to `output`. After the last block, it finishes the values.
    #[inline(always)]
    fn multiply_block(self, left: &LeftBlock, block: usize, is_last: bool, output: &mut ViewMut) {
        let layout = self.matmul.right.layout;
        let strip_rows = layout.kernel.strip_rows;
        let strip_count = output.rows().div_ceil(strip_rows);
        for columns in pieces(output.columns(), self.group_width()) {
            let right_columns = self.in_right_operand(columns.clone());
            let right = self.matmul.right.block(block, right_columns.start);
            let start = self.start_of(block, right_columns.clone());

            // Each strip prefetches a share of the next group, so the kernel never waits for
            // memory.
            let next_words = self.words_after(block, columns.end, output.columns());
            let share_length = next_words.len().div_ceil(strip_count).max(1);
            let mut shares = next_words.chunks(share_length);

            for rows in pieces(output.rows(), strip_rows) {
                let prefetch = shares.next().unwrap_or(&[]);
                let strip = output.block(rows.clone(), columns.clone());
                layout
                    .kernel
                    .strip(left.strip(rows.start), right, start, strip, prefetch);
                if is_last {
                    for row in rows {
                        let values = &mut output.row(row)[columns.clone()];
                        self.finish_row(left, row, right_columns.clone(), values);
                    }
                }
            }
        }
    }

    /// Returns the number of columns in a group, which is a whole number of panels.
    #[inline(always)]
    fn group_width(self) -> usize {
        let layout = self.matmul.right.layout;
        let panel = layout.kernel.panel;
        (GROUP_WORDS / layout.block_depth)
            .next_multiple_of(panel)
            .max(panel)
    }

    /// Returns where some of the task's columns lie in the right operand.
    #[inline(always)]
    fn in_right_operand(self, columns: Range<usize>) -> Range<usize> {
        self.first_column + columns.start..self.first_column + columns.end
    }

    /// Returns the right operand's words for the group after the one that ends at the column `end`.
    #[inline(always)]
    fn words_after(self, block: usize, end: usize, task_columns: usize) -> &'a [f32] {
        let (next_block, start) = if end < task_columns {
            (block, end)
        } else {
            (block + 1, 0)
        };
        let columns = start..task_columns.min(start + self.group_width());
        self.matmul
            .right
            .stretch(next_block, self.in_right_operand(columns))
    }

    /// Returns what the kernel adds one block's sums to, for some columns of the right operand.
    #[inline(always)]
    fn start_of(self, block: usize, columns: Range<usize>) -> Start<'a> {
        // Int8 has a single block, and its sums are integers. `dequantise` adds the bias.
        if self.matmul.right.layout.precision == Precision::Int8 {
            return Start::Zero;
        }
        if block > 0 {
            return Start::Output;
        }
        match self.matmul.start {
            Start::Bias(bias) => Start::Bias(&bias[columns]),
            other => other,
        }
    }

    /// Finishes the `values` of one of the task's rows, for some columns of the right operand.
    #[inline(always)]
    fn finish_row(self, left: &LeftBlock, row: usize, columns: Range<usize>, values: &mut [f32]) {
        if self.matmul.right.layout.precision == Precision::Int8 {
            self.dequantise(left.step_and_zero(row), columns.clone(), values);
        }
        match self.matmul.finish {
            Finish::Keep => {}
            Finish::Activate(activation) => activation::apply(activation, values),
            Finish::ThroughActivation { activation, at } => {
                let inputs = &at.row(self.first_row + row)[columns];
                activation::backward(activation, inputs, values);
            }
        }
    }

    /// Turns `values`, which hold the bits of an int8 matmul's integer sums, into f32 results.
    #[inline(always)]
    fn dequantise(self, step_and_zero: [f32; 2], columns: Range<usize>, values: &mut [f32]) {
        let [row_step, zero] = step_and_zero;
        let [steps, byte_sums] = self.matmul.right.steps_and_sums;
        let column_scales = steps[columns.clone()]
            .iter()
            .zip(&byte_sums[columns.clone()]);
        let scaled = |value: f32, column_step: f32, byte_sum: f32| {
            let integer_sum = value.to_bits() as i32 as f32;
            // Each activation was shifted by the zero point, which added it once for each weight.
            (integer_sum - zero * byte_sum) * (row_step * column_step)
        };
        let results = values.iter_mut().zip(column_scales);
        match self.matmul.start {
            Start::Bias(bias) => {
                for ((value, (step, byte_sum)), bias) in results.zip(&bias[columns]) {
                    *value = scaled(*value, *step, *byte_sum) + bias;
                }
            }
            Start::Zero => {
                for (value, (step, byte_sum)) in results {
                    *value = scaled(*value, *step, *byte_sum);
                }
            }
            Start::Output => {
                unreachable!("only forward matmuls use int8, and they never accumulate")
            }
        }
    }
}

//! Whole matrix products: their split among threads, and into blocks that stay in the cache.

use std::ops::Range;

use super::kernel::{Left, STRIP, Start};
use super::memory::with_scratch;
use super::packing::{Operand, fill_panels};
use super::path::vectorised;
use super::simd::Simd;
use super::view::{View, ViewMut, pieces};
use super::{Cpu, Precision, lanes, words};

/// The most rows of a task. Their block of the left operand stays in the second cache beside the right's.
const TASK_ROWS: usize = 192;
/// The words of the right operand that every strip of a task passes over before the next ones are touched.
const BLOCK_WORDS: usize = 1 << 15;
/// The rows of a transposed left operand that are packed side by side: whole strips, and whole cache lines.
const LEFT_PANEL: usize = 48;

/// What happens to each finished value while it is still in the cache.
#[derive(Clone, Copy)]
pub enum Finish<'a> {
    Keep,
    Relu,
    /// Zeroes it where this matrix, which a ReLU made, is zero.
    Gate(View<'a>),
}

/// `output = finish(start + left · right)`
#[derive(Clone, Copy)]
pub struct Matmul<'a> {
    /// `[rows, depth]`, or `[depth, rows]` if `transposed`.
    left: View<'a>,
    transposed: bool,
    right: Operand<'a>,
    /// The column of `right` that the output starts at.
    first_column: usize,
    start: Start<'a>,
    finish: Finish<'a>,
}

impl<'a> Matmul<'a> {
    pub fn new(left: View<'a>, right: Operand<'a>, start: Start<'a>, finish: Finish<'a>) -> Self {
        assert_eq!(left.columns, right.layout.depth);
        Self {
            left,
            transposed: false,
            right,
            first_column: 0,
            start,
            finish,
        }
    }

    /// `output += leftᵀ · right`: the gradient of a weight.
    pub fn transposed(left: View<'a>, right: Operand<'a>) -> Self {
        assert_eq!(left.rows, right.layout.depth);
        Self {
            left,
            transposed: true,
            right,
            first_column: 0,
            start: Start::Output,
            finish: Finish::Keep,
        }
    }

    /// Only the columns from `first_column` on, which starts a panel, as far as the output reaches.
    pub fn starting_at(self, first_column: usize) -> Self {
        assert!(first_column.is_multiple_of(self.right.layout.kernel.panel));
        Self {
            first_column,
            ..self
        }
    }

    pub fn write(self, cpu: &Cpu, output: ViewMut) {
        self.write_with_sums(cpu, output, &mut []);
    }

    /// For a transposed product: also adds the sum of each of `left`'s columns to `sums`, the gradient of a bias.
    pub fn write_with_sums(self, cpu: &Cpu, output: ViewMut, sums: &mut [f32]) {
        assert!(self.first_column + output.columns() <= self.right.layout.columns);
        let (task_rows, task_columns) =
            self.task_shape(cpu.threads.count(), output.rows(), output.columns());
        let (row_tasks, column_tasks) = (
            output.rows().div_ceil(task_rows),
            output.columns().div_ceil(task_columns),
        );
        let by_rows = |part, first, middle| Part::split_rows(part, (middle - first) * task_rows);
        let by_columns =
            |part, first, middle| Part::split_columns(part, (middle - first) * task_columns);
        cpu.threads.divide(
            0..row_tasks,
            Part { output, sums },
            &by_rows,
            &|row_task, part| {
                cpu.threads
                    .divide(0..column_tasks, part, &by_columns, &|column_task, part| {
                        self.task(
                            cpu,
                            row_task * task_rows,
                            self.first_column + column_task * task_columns,
                            part,
                        );
                    });
            },
        );
    }

    /// Halves the longer side until every thread has tasks. Each task reads its rows' and columns' operands once.
    fn task_shape(self, threads: usize, rows: usize, columns: usize) -> (usize, usize) {
        let panel = self.right.layout.kernel.panel;
        let (mut row_tasks, mut column_tasks) = (rows.div_ceil(TASK_ROWS), 1);
        if threads > 1 && row_tasks > threads {
            row_tasks = row_tasks.next_multiple_of(threads);
        }
        while threads > 1
            && (row_tasks * column_tasks < threads || row_tasks * column_tasks == threads + 1)
        {
            match (rows / row_tasks, columns / column_tasks) {
                (rows, columns)
                    if columns >= 2 * panel && (columns > 2 * rows || rows < 4 * STRIP) =>
                {
                    column_tasks *= 2
                }
                (rows, _) if rows >= 4 * STRIP => row_tasks *= 2,
                _ => break,
            }
        }
        (
            rows.div_ceil(row_tasks).next_multiple_of(STRIP),
            columns.div_ceil(column_tasks).next_multiple_of(panel),
        )
    }

    fn task(self, cpu: &Cpu, first_row: usize, first_column: usize, mut part: Part) {
        let layout = self.right.layout;
        let rows = first_row..first_row + part.output.rows();
        with_scratch(
            rows.len().next_multiple_of(LEFT_PANEL) * (layout.block_depth + 2),
            |scratch| {
                vectorised!(cpu.path, |simd| {
                    for (block, depth) in layout.blocks().enumerate() {
                        let last = depth.end == layout.depth;
                        let left = self.prepare_left(simd, rows.clone(), depth, scratch, part.sums);
                        self.multiply_block(
                            &left,
                            block,
                            last,
                            (first_row, first_column),
                            &mut part.output,
                        );
                    }
                })
            },
        );
    }

    /// Turns a block of the left operand into words, unless it can be read as it lies.
    #[inline(always)]
    fn prepare_left<'s>(
        self,
        simd: impl Simd,
        rows: Range<usize>,
        depth: Range<usize>,
        scratch: &'s mut [f32],
        sums: &mut [f32],
    ) -> LeftBlock<'s>
    where
        'a: 's,
    {
        let precision = self.right.layout.precision;
        let words = depth.len().div_ceil(precision.per_word());
        if self.transposed {
            let block = self.left.block(depth, rows);
            fill_panels(precision, block, LEFT_PANEL, LEFT_PANEL * words, scratch);
            if !sums.is_empty() {
                for row in 0..block.rows {
                    lanes::add(sums, block.row(row));
                }
            }
            return LeftBlock::Panels {
                words: scratch,
                panel_words: LEFT_PANEL * words,
            };
        }
        let block = self.left.block(rows, depth);
        if precision == Precision::F32 {
            return LeftBlock::Rows(block);
        }
        // An int8 row is followed by its step and its zero.
        let converted = &mut scratch[..block.rows * (words + 2)];
        for (row, converted) in converted.chunks_mut(words + 2).enumerate() {
            let (converted, scaling) = converted.split_at_mut(words);
            match precision {
                Precision::Int8 => scaling.copy_from_slice(&words::quantise_activations(
                    simd,
                    block.row(row),
                    converted,
                )),
                _ => words::bf16_along(block.row(row), converted),
            }
        }
        LeftBlock::Rows(View::new(converted, words + 2))
    }

    #[inline(always)]
    fn multiply_block(
        self,
        left: &LeftBlock,
        block: usize,
        last: bool,
        corner: (usize, usize),
        output: &mut ViewMut,
    ) {
        let layout = self.right.layout;
        let width = (BLOCK_WORDS / layout.block_depth)
            .next_multiple_of(layout.kernel.panel)
            .max(layout.kernel.panel);
        let (task_columns, strips) = (output.columns(), output.rows().div_ceil(STRIP));
        let absolute = |columns: Range<usize>| {
            corner.1 + columns.start..corner.1 + columns.end.min(task_columns)
        };
        for columns in pieces(task_columns, width) {
            let at = absolute(columns.clone());
            let right = self.right.block(block, at.start);
            let start = match self.start {
                _ if layout.precision == Precision::Int8 => Start::Zero,
                _ if block > 0 => Start::Output,
                Start::Bias(bias) => Start::Bias(&bias[at.clone()]),
                other => other,
            };
            // Each strip fetches its share of the next stretch, so that the kernel never waits for memory.
            let next = match columns.end < task_columns {
                true => self
                    .right
                    .stretch(block, absolute(columns.end..columns.end + width)),
                false => self.right.stretch(block + 1, absolute(0..width)),
            };
            let mut shares = next.chunks(next.len().div_ceil(strips).max(1));
            for rows in pieces(output.rows(), STRIP) {
                let strip = output.block(rows.clone(), columns.clone());
                layout.kernel.strip(
                    left.strip(rows.start),
                    right,
                    start,
                    strip,
                    shares.next().unwrap_or(&[]),
                );
                for row in rows.filter(|_| last) {
                    let values = &mut output.row(row)[columns.clone()];
                    if let (Precision::Int8, LeftBlock::Rows(words)) = (layout.precision, left) {
                        self.dequantise(&words.row(row)[right.depth..], at.clone(), values);
                    }
                    self.finish_row(corner.0 + row, at.clone(), values);
                }
            }
        }
    }

    #[inline(always)]
    fn dequantise(self, scaling: &[f32], columns: Range<usize>, values: &mut [f32]) {
        let (row_step, zero) = (scaling[0], scaling[1]);
        let [steps, sums] = self.right.steps_and_sums;
        for ((value, step), sum) in values
            .iter_mut()
            .zip(&steps[columns.clone()])
            .zip(&sums[columns.clone()])
        {
            *value = (value.to_bits() as i32 as f32 - zero * sum) * (row_step * step);
        }
        match self.start {
            Start::Bias(bias) => lanes::add(values, &bias[columns]),
            Start::Zero => {}
            Start::Output => {
                unreachable!("only forward products use int8, and they never accumulate")
            }
        }
    }

    #[inline(always)]
    fn finish_row(self, row: usize, columns: Range<usize>, values: &mut [f32]) {
        match self.finish {
            Finish::Keep => {}
            // Written so that NaN passes, and reaches the loss.
            Finish::Relu => values
                .iter_mut()
                .for_each(|value| *value = if *value < 0.0 { 0.0 } else { *value }),
            Finish::Gate(activations) => {
                for (value, activation) in values.iter_mut().zip(&activations.row(row)[columns]) {
                    *value = if *activation > 0.0 { *value } else { 0.0 };
                }
            }
        }
    }
}

/// A task's share of the results. Only a task at the left edge has sums.
struct Part<'a> {
    output: ViewMut<'a>,
    sums: &'a mut [f32],
}

impl Part<'_> {
    fn split_rows(self, at: usize) -> (Self, Self) {
        let (outputs, sums) = (
            self.output.split_rows(at),
            self.sums.split_at_mut(at.min(self.sums.len())),
        );
        (
            Self {
                output: outputs.0,
                sums: sums.0,
            },
            Self {
                output: outputs.1,
                sums: sums.1,
            },
        )
    }

    fn split_columns(self, at: usize) -> (Self, Self) {
        let outputs = self.output.split_columns(at);
        (
            Self {
                output: outputs.0,
                sums: self.sums,
            },
            Self {
                output: outputs.1,
                sums: &mut [],
            },
        )
    }
}

enum LeftBlock<'a> {
    Rows(View<'a>),
    Panels {
        words: &'a [f32],
        panel_words: usize,
    },
}

impl LeftBlock<'_> {
    #[inline(always)]
    fn strip(&self, row: usize) -> Left<'_> {
        match *self {
            Self::Rows(view) => Left::rows_of(view).below(row),
            Self::Panels { words, panel_words } => {
                let words = &words[row / LEFT_PANEL * panel_words + row % LEFT_PANEL..];
                Left {
                    words,
                    row_stride: 1,
                    depth_stride: LEFT_PANEL,
                }
            }
        }
    }
}

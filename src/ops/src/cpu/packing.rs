//! Lays a product's right operand out in the order in which the kernel reads it.

use std::ops::Range;

use super::kernel::{Kernel, Right, transpose};
use super::memory::{Buffer, Matrix, with_scratch};
use super::path::vectorised;
use super::view::{View, ViewMut, pieces};
use super::{Cpu, Precision, words};
use crate::ParameterRange;

/// The words of depth that the kernel sums at a time. A strip of the left operand that deep stays in the first cache.
const BLOCK_DEPTH: usize = 256;
/// A matrix this narrow is as good as packed.
const NARROW: usize = 256;

/// `[depth block][panel][depth][column]`
#[derive(Clone, Copy)]
pub struct Layout {
    pub precision: Precision,
    pub kernel: Kernel,
    /// In values, as `block_depth` is not.
    pub depth: usize,
    pub block_depth: usize,
    pub columns: usize,
}

impl Layout {
    fn new(cpu: &Cpu, precision: Precision, depth: usize, columns: usize) -> Self {
        let words = depth.div_ceil(precision.per_word());
        // Integer sums are scaled once, so they take the whole depth in one go.
        let blocks = if precision == Precision::Int8 {
            1
        } else {
            words.div_ceil(BLOCK_DEPTH)
        };
        Self {
            precision,
            kernel: Kernel::new(cpu.path, precision),
            depth,
            block_depth: words.div_ceil(blocks),
            columns,
        }
    }

    /// The values of the depth that each block covers.
    pub fn blocks(self) -> impl Iterator<Item = Range<usize>> {
        pieces(self.depth, self.block_depth * self.precision.per_word())
    }

    fn panel_words(self) -> usize {
        self.block_depth * self.kernel.panel
    }

    fn block_words(self) -> usize {
        self.columns.div_ceil(self.kernel.panel) * self.panel_words()
    }

    fn words(self) -> usize {
        self.blocks().count() * self.block_words()
    }
}

/// A right operand that is ready to be multiplied.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub layout: Layout,
    words: &'a [f32],
    /// Set if the words are a row-major matrix as it lies.
    row_stride: Option<usize>,
    /// For each int8 column, the size of its step and the sum of its bytes.
    pub steps_and_sums: [&'a [f32]; 2],
}

impl<'a> Operand<'a> {
    /// One block of the depth from `column` on, which starts a panel.
    pub fn block(self, block: usize, column: usize) -> Right<'a> {
        let Layout {
            block_depth,
            kernel,
            ..
        } = self.layout;
        let depth = block_depth.min(
            self.layout.depth.div_ceil(self.layout.precision.per_word()) - block * block_depth,
        );
        let (start, depth_stride, panel_stride) = match self.row_stride {
            Some(stride) => (block * block_depth * stride + column, stride, kernel.panel),
            None => (
                block * self.layout.block_words() + column * block_depth,
                kernel.panel,
                self.layout.panel_words(),
            ),
        };
        Right {
            words: &self.words[start..],
            depth,
            depth_stride,
            panel_stride,
        }
    }

    /// The words of some columns of a block, if there is such a block.
    pub fn stretch(self, block: usize, columns: Range<usize>) -> &'a [f32] {
        if block * self.layout.block_depth * self.layout.precision.per_word() >= self.layout.depth {
            return &[];
        }
        let words = self.block(block, columns.start).words;
        &words[..words
            .len()
            .min(self.row_stride.unwrap_or(columns.len()) * self.layout.block_depth)]
    }
}

/// A weight matrix `[outputs, inputs]`, ready for the forward pass.
pub struct PackedWeight {
    slot: ParameterRange,
    layout: Layout,
    words: Buffer,
    steps_and_sums: [Vec<f32>; 2],
}

impl PackedWeight {
    pub(super) fn empty(cpu: &Cpu, slot: ParameterRange) -> Self {
        let (outputs, inputs) = (slot.rows, slot.columns);
        let layout = Layout::new(cpu, cpu.precision, inputs, outputs);
        let scaled = if cpu.precision == Precision::Int8 {
            outputs.next_multiple_of(layout.kernel.panel)
        } else {
            0
        };
        Self {
            slot,
            layout,
            words: Buffer::zeros(layout.words()),
            steps_and_sums: [vec![0.0; scaled], vec![0.0; scaled]],
        }
    }

    pub(super) fn operand(&self) -> Operand<'_> {
        let steps_and_sums = self.steps_and_sums.each_ref().map(Vec::as_slice);
        Operand {
            layout: self.layout,
            words: &self.words,
            row_stride: None,
            steps_and_sums,
        }
    }

    pub(super) fn fill(&mut self, cpu: &Cpu, parameters: &[f32]) {
        let (layout, weight) = (
            self.layout,
            View::new(&parameters[self.slot.range()], self.slot.columns),
        );
        let width = layout.kernel.panel;
        let outputs =
            |panel: usize| weight.rows(panel * width..weight.rows.min((panel + 1) * width));
        if layout.precision == Precision::Int8 {
            let [steps, sums] = self
                .steps_and_sums
                .each_mut()
                .map(|values| ViewMut::new(values, width));
            let panels = [
                ViewMut::new(&mut self.words, layout.panel_words()),
                steps,
                sums,
            ];
            return cpu
                .threads
                .by_rows(panels, 1, |panel, [mut words, mut steps, mut sums]| {
                    convert_and_transpose(
                        cpu,
                        layout,
                        outputs(panel),
                        words.row(0),
                        |output, row, words| {
                            [steps.row(0)[output], sums.row(0)[output]] =
                                vectorised!(cpu.path, |simd| words::quantise_weights(
                                    simd,
                                    row,
                                    layout.kernel.weight_limit,
                                    words
                                ));
                        },
                    );
                });
        }
        let blocks = ViewMut::new(&mut self.words, layout.block_words());
        cpu.threads
            .by_columns(blocks, layout.panel_words(), |first_word, mut blocks| {
                let outputs = outputs(first_word / layout.panel_words());
                for (block, inputs) in layout.blocks().enumerate() {
                    let part = outputs.block(0..outputs.rows, inputs);
                    if layout.precision == Precision::F32 {
                        transpose(
                            cpu.path,
                            part,
                            ViewMut::new(&mut blocks.row(block)[..part.columns * width], width),
                        );
                    } else {
                        convert_and_transpose(
                            cpu,
                            layout,
                            part,
                            blocks.row(block),
                            |_, row, words| {
                                vectorised!(cpu.path, |_| words::bf16_along(row, words));
                            },
                        );
                    }
                }
            });
    }
}

fn convert_and_transpose(
    cpu: &Cpu,
    layout: Layout,
    from: View,
    panel: &mut [f32],
    mut convert: impl FnMut(usize, &[f32], &mut [f32]),
) {
    let depth = from.columns.div_ceil(layout.precision.per_word());
    with_scratch(from.rows * depth, |scratch| {
        scratch
            .chunks_mut(depth)
            .enumerate()
            .for_each(|(row, words)| convert(row, from.row(row), words));
        let panel = ViewMut::new(
            &mut panel[..depth * layout.kernel.panel],
            layout.kernel.panel,
        );
        transpose(cpu.path, View::new(scratch, depth), panel);
    });
}

/// A matrix `[depth, columns]`, ready for a backward product.
pub struct PackedRows<'a> {
    layout: Layout,
    source: View<'a>,
    copy: Option<Matrix>,
}

impl<'a> PackedRows<'a> {
    pub fn new(cpu: &Cpu, source: View<'a>) -> Self {
        let precision = if cpu.precision == Precision::Bf16 {
            Precision::Bf16
        } else {
            Precision::F32
        };
        let layout = Layout::new(cpu, precision, source.rows, source.columns);
        if precision == Precision::F32 && source.stride <= NARROW {
            return Self {
                layout,
                source,
                copy: None,
            };
        }
        let (width, values) = (
            layout.kernel.panel,
            layout.block_depth * precision.per_word(),
        );
        // Panels are at least 8 wide, so no other matrix competes for the pool's buffers of this width.
        let mut copy = cpu.pool.matrix(layout.words() / 2, 2);
        cpu.threads.by_rows(
            [ViewMut::new(copy.values_mut(), layout.block_words())],
            1,
            |block, [words]| {
                let rows = source.rows(block * values..source.rows.min((block + 1) * values));
                let task_columns = NARROW.next_multiple_of(width);
                cpu.threads.by_columns(
                    words,
                    task_columns * layout.block_depth,
                    |first_word, mut words| {
                        let first = first_word / layout.block_depth;
                        let part =
                            rows.block(0..rows.rows, first..rows.columns.min(first + task_columns));
                        vectorised!(cpu.path, |_| fill_panels(
                            precision,
                            part,
                            width,
                            layout.panel_words(),
                            words.row(0)
                        ));
                    },
                );
            },
        );
        Self {
            layout,
            source,
            copy: Some(copy),
        }
    }

    pub fn operand(&self) -> Operand<'_> {
        let (words, row_stride) = match &self.copy {
            Some(copy) => (copy.values(), None),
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

/// Cuts `from`, which is `[depth, columns]`, into panels of `width` columns that start `panel_words` apart.
#[inline(always)]
pub fn fill_panels(
    precision: Precision,
    from: View,
    width: usize,
    panel_words: usize,
    panels: &mut [f32],
) {
    for step in 0..from.rows.div_ceil(precision.per_word()) {
        for (panel, columns) in pieces(from.columns, width).enumerate() {
            let words = &mut panels[panel * panel_words + step * width..][..width];
            words::across(precision, from.block(0..from.rows, columns), step, words);
        }
    }
}

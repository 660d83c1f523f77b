//! Says where each word of a packed operand lies.

use std::ops::Range;

use crate::cpu::kernel::{Kernel, Right};
use crate::cpu::view::pieces;
use crate::cpu::{Cpu, Precision};

/// The most words of depth in a block. A strip of the left operand this deep stays in the L1 cache.
const BLOCK_DEPTH: usize = 256;

/// The shape of a packed operand, whose words are ordered as `[block][panel][depth][column]`.
#[derive(Clone, Copy)]
pub struct Layout {
    pub precision: Precision,
    pub kernel: Kernel,
    /// The whole depth, counted in values.
    pub depth: usize,
    /// The depth of one block, counted in words.
    pub block_depth: usize,
    pub columns: usize,
}

impl Layout {
    /// Lays out `[depth, columns]` values, in blocks of about the same depth.
    pub(super) fn new(cpu: &Cpu, precision: Precision, depth: usize, columns: usize) -> Self {
        let depth_in_words = depth.div_ceil(precision.per_word());
        // Integer sums are scaled only once, so they must cover the whole depth.
        let block_count = if precision == Precision::Int8 {
            1
        } else {
            depth_in_words.div_ceil(BLOCK_DEPTH)
        };
        Self {
            precision,
            kernel: Kernel::new(cpu.path, precision),
            depth,
            block_depth: depth_in_words.div_ceil(block_count),
            columns,
        }
    }

    /// Returns the part of the depth that each block covers, counted in values.
    pub fn blocks(self) -> impl Iterator<Item = Range<usize>> {
        pieces(self.depth, self.block_depth_in_values())
    }

    pub(super) fn block_depth_in_values(self) -> usize {
        self.block_depth * self.precision.per_word()
    }

    /// Returns the size of one panel of one block.
    pub(super) fn panel_words(self) -> usize {
        self.block_depth * self.kernel.panel
    }

    /// Returns the size of one block, whose last panel is padded to the full width.
    pub(super) fn block_words(self) -> usize {
        self.columns.div_ceil(self.kernel.panel) * self.panel_words()
    }

    /// Returns the size of the whole operand.
    pub(super) fn total_words(self) -> usize {
        self.blocks().count() * self.block_words()
    }
}

/// A right operand that is ready to be multiplied.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub layout: Layout,
    pub(super) words: &'a [f32],
    /// If it is set, the words are not packed: they are a row-major matrix with this stride.
    pub(super) row_stride: Option<usize>,
    /// In int8, the size of each column's step, and the sum of each column's bytes.
    pub steps_and_sums: [&'a [f32]; 2],
}

impl<'a> Operand<'a> {
    /// Returns one block, from `column` on. That column must start a panel.
    pub fn block(self, block: usize, column: usize) -> Right<'a> {
        let layout = self.layout;
        let depth_in_words = layout.depth.div_ceil(layout.precision.per_word());
        let first_row = block * layout.block_depth;
        let depth = layout.block_depth.min(depth_in_words - first_row);
        if let Some(row_stride) = self.row_stride {
            return Right {
                words: &self.words[first_row * row_stride + column..],
                depth,
                depth_stride: row_stride,
                panel_stride: layout.kernel.panel,
            };
        }
        let start = block * layout.block_words() + column * layout.block_depth;
        Right {
            words: &self.words[start..],
            depth,
            depth_stride: layout.kernel.panel,
            panel_stride: layout.panel_words(),
        }
    }

    /// Returns the memory that holds some columns of a block, so that it can be prefetched.
    /// After the last block it returns nothing.
    pub fn stretch(self, block: usize, columns: Range<usize>) -> &'a [f32] {
        if block * self.layout.block_depth_in_values() >= self.layout.depth {
            return &[];
        }
        let words = self.block(block, columns.start).words;
        let words_per_row = self.row_stride.unwrap_or(columns.len());
        let length = words_per_row * self.layout.block_depth;
        &words[..length.min(words.len())]
    }
}

//! Whole matmuls, `[rows, depth] · [depth, columns]`.
//!
//! `tasks` cuts the output into a rectangle for each thread. `blocks` computes one rectangle in
//! blocks that stay in the cache, and `left` prepares each block of the left operand for the
//! kernel.

mod blocks;
mod left;
mod tasks;

use super::kernel::Start;
use super::packing::Operand;
use super::view::View;
use crate::Activation;

/// What happens to each finished value while it is still in the cache.
#[derive(Clone, Copy)]
pub enum Finish<'a> {
    Keep,
    Activate(Activation),
    /// Multiplies it by the activation's derivative at the matching value of `at`.
    ThroughActivation {
        activation: Activation,
        /// `[rows, columns]`
        at: View<'a>,
    },
}

/// Describes `output = finish(start + left · right)`, which [`Self::write`] computes.
#[derive(Clone, Copy)]
pub struct Matmul<'a> {
    /// `[rows, depth]`, or `[depth, rows]` if `left_is_transposed`.
    left: View<'a>,
    left_is_transposed: bool,
    /// `[depth, columns]`
    right: Operand<'a>,
    /// The column of `right` that the output starts at.
    first_column: usize,
    start: Start<'a>,
    finish: Finish<'a>,
}

impl<'a> Matmul<'a> {
    /// Describes `finish(start + left · right)`, where `left` is `[rows, depth]`.
    pub fn new(left: View<'a>, right: Operand<'a>, start: Start<'a>, finish: Finish<'a>) -> Self {
        assert_eq!(left.columns, right.layout.depth);
        Self {
            left,
            left_is_transposed: false,
            right,
            first_column: 0,
            start,
            finish,
        }
    }

    /// Describes `output += leftᵀ · right`, a weight's gradient, where `left` is `[depth, rows]`.
    pub fn transposed(left: View<'a>, right: Operand<'a>) -> Self {
        assert_eq!(left.rows, right.layout.depth);
        Self {
            left,
            left_is_transposed: true,
            right,
            first_column: 0,
            start: Start::Output,
            finish: Finish::Keep,
        }
    }

    /// Leaves out the columns before `first_column`, which must be the start of a panel.
    ///
    /// The width of the output decides how many columns are computed.
    pub fn starting_at(self, first_column: usize) -> Self {
        assert!(first_column.is_multiple_of(self.right.layout.kernel.panel));
        Self {
            first_column,
            ..self
        }
    }
}

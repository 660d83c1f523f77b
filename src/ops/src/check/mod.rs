//! Checks a back end's kernels against the portable back end. The same checks serve `pipe doctor`,
//! the first use of a GPU, and the tests.

mod bench;
pub(crate) mod cases;
mod checker;
mod verdict;

use pipe_messages::Result;

use crate::{Backend, Precision};
#[cfg(test)]
pub(crate) use bench::root_mean_square;
pub(crate) use bench::{Bench, Case, Finding, random};
use cases::{
    AdamCase, AttentionCase, EmbedAndNorm, EnsembleCase, LENGTHS, LinearCase, MuonCase, OutputCase,
    RDropCase,
};
use checker::Checker;
pub use verdict::Verdict;

/// How many shapes each kernel is checked on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// One odd shape, and a usual one for each version of a kernel.
    Short,
    /// Every shape that a case lists.
    Full,
}

impl Extent {
    /// The start of a case's list of shapes, as far as this extent checks it.
    fn select<T>(self, shapes: &[T]) -> &[T] {
        match self {
            Extent::Short => &shapes[..2],
            Extent::Full => shapes,
        }
    }
}

/// Returns a verdict for each kernel, in the order in which the kernels ran. The check ends at the
/// first crash, since a GPU cannot be used after one.
pub fn check(backend: &impl Backend, precision: Precision, extent: Extent) -> Result<Vec<Verdict>> {
    let mut checker = Checker::new(backend, precision);

    // Only the forward pass of a linear layer has an int8 kernel.
    let is_int8 = precision == Precision::Int8;
    for &shape in extent.select(&LinearCase::SHAPES) {
        checker.compare(LinearCase {
            shape,
            backward: !is_int8,
        })?;
    }
    if is_int8 {
        return Ok(checker.into_verdicts());
    }

    let (lengths, head_shapes) = match extent {
        Extent::Short => (&LENGTHS[..4], AttentionCase::SHORT_CHECK),
        Extent::Full => (&LENGTHS[..], AttentionCase::HEADS.len()),
    };
    for &heads in &AttentionCase::HEADS[..head_shapes] {
        for causal in [false, true] {
            checker.compare(AttentionCase {
                heads,
                causal,
                lengths,
            })?;
        }
    }
    for &width in extent.select(&EmbedAndNorm::WIDTHS) {
        checker.compare(EmbedAndNorm { width })?;
    }
    for &shape in extent.select(&OutputCase::SHAPES) {
        checker.compare(OutputCase { shape })?;
    }
    for &shape in extent.select(&RDropCase::SHAPES) {
        checker.compare(RDropCase { shape })?;
    }
    for &vocabulary in extent.select(&EnsembleCase::VOCABULARIES) {
        checker.compare(EnsembleCase { vocabulary })?;
    }
    for length in AdamCase::LENGTHS {
        checker.compare(AdamCase { length })?;
    }
    for &shape in extent.select(&MuonCase::SHAPES) {
        checker.compare(MuonCase { shape })?;
    }
    Ok(checker.into_verdicts())
}

//! Ranks a pipeline's variants on the dev set, and narrows them down by successive halving.

mod dev_score;
mod halving;
mod ranking;

pub use dev_score::DevMetric;
pub use halving::{Halving, Round};
pub use ranking::{RankedVariant, Ranking};

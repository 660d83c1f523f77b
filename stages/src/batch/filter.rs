//! Decides which training pairs are dropped once their lengths in subwords are known.

use std::ops::Range;

use pipe_messages::words;

use super::settings::Batch;

/// Why a training pair is dropped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DropReason {
    /// Its tree has a label that the tokenizer lacks.
    UnknownLabel,
    /// A side is longer than `max_length`.
    TooLong,
    /// A side is longer than a whole update.
    OverBudget,
}

impl DropReason {
    /// Returns the reason as the table `dropped` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::UnknownLabel => "unknown_label",
            Self::TooLong => "too_long",
            Self::OverBudget => "over_budget",
        }
    }
}

/// The conditions that a training pair must meet.
pub struct Filter<'a> {
    pub settings: &'a Batch,
    /// The ids of the tokenizer's tree symbols, if the targets are trees.
    pub tree_symbols: Option<Range<u32>>,
}

impl Filter<'_> {
    /// Returns the reason to drop a pair, if any. `length` is that of its longer side, with EOS.
    pub fn drop_reason(&self, length: usize, target: &[u32]) -> Option<DropReason> {
        if let Some(symbols) = &self.tree_symbols
            && !target.iter().all(|id| symbols.contains(id))
        {
            Some(DropReason::UnknownLabel)
        } else if length > self.settings.max_length + 1 {
            Some(DropReason::TooLong)
        } else if length > self.settings.tokens {
            Some(DropReason::OverBudget)
        } else {
            None
        }
    }

    /// Returns the words that end "a side of over …" in messages about dropped pairs.
    pub fn describe_limit(&self) -> String {
        let mut limit = words::count(self.settings.longest_side() - 1, "subword");
        if self.tree_symbols.is_some() {
            limit += ", or a label that the tokenizer lacks";
        }
        limit
    }
}

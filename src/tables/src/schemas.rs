//! Columns are part of the interface: a release may add one, and never removes or retypes one.

use Kind::*;

/// Numbers are signed and 64 bits wide, which every tool reads, and subtracts without surprises.
#[derive(Clone, Copy)]
pub enum Kind {
    Whole,
    Real,
    /// A real number, or null.
    OptionalReal,
    Text,
    /// A list of token ids.
    Ids,
}

pub type Column = (&'static str, Kind);

pub const PAIRS: &[Column] =
    &[("id", Whole), ("set", Text), ("source", Text), ("target", Text), ("file", Text), ("line", Whole)];

pub const DROPPED_PAIRS: &[Column] = &[
    ("id", Whole),
    ("set", Text),
    ("source", Text),
    ("target", Text),
    ("file", Text),
    ("line", Whole),
    ("reason", Text),
];

pub const ENCODED_PAIRS: &[Column] = &[("id", Whole), ("bucket", Whole), ("source_ids", Ids), ("target_ids", Ids)];

pub const DROPPED_IDS: &[Column] = &[("id", Whole), ("reason", Text)];

pub const METRICS: &[Column] = &[
    ("update", Whole),
    ("loss", Real),
    ("nll", Real),
    ("learning_rate", Real),
    ("grad_norm", Real),
    ("dev_perplexity", OptionalReal),
    ("dev_bleu", OptionalReal),
];

pub const TRANSLATIONS: &[Column] =
    &[("id", Whole), ("set", Text), ("source", Text), ("hypothesis", Text), ("reference", Text), ("log_prob", Real)];

/// A column for each metric follows these.
pub const SENTENCE_SCORES: &[Column] = &[("id", Whole), ("set", Text)];

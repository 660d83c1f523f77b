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
    Texts,
    /// A list of token ids.
    Ids,
}

pub type Column = (&'static str, Kind);

pub const PAIRS: &[Column] = &[
    ("id", Whole),
    ("set", Text),
    ("source", Text),
    ("target", Text),
    ("file", Text),
    ("line", Whole),
];

/// Follows `PAIRS` in a corpus of trees.
pub const TREE: Column = ("tree", Text);

/// Ends `PAIRS` and `ENCODED_PAIRS` if some set has a weight.
pub const WEIGHT: Column = ("weight", Real);

/// Ends `PAIRS` and `TRANSLATIONS` if some row has several references.
pub const MORE_REFERENCES: Column = ("more_references", Texts);

/// `columns`, and `last` if it is `wanted`.
pub fn with(columns: &[Column], last: Column, wanted: bool) -> Vec<Column> {
    columns
        .iter()
        .copied()
        .chain(wanted.then_some(last))
        .collect()
}

pub const DROPPED_PAIRS: &[Column] = &[
    ("id", Whole),
    ("set", Text),
    ("source", Text),
    ("target", Text),
    ("file", Text),
    ("line", Whole),
    ("reason", Text),
];

pub const ENCODED_PAIRS: &[Column] = &[
    ("id", Whole),
    ("bucket", Whole),
    ("source_ids", Ids),
    ("target_ids", Ids),
];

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

pub const TRANSLATIONS: &[Column] = &[
    ("id", Whole),
    ("set", Text),
    ("source", Text),
    ("hypothesis", Text),
    ("reference", Text),
    ("log_prob", Real),
];

pub const N_BEST: &[Column] = &[
    ("id", Whole),
    ("rank", Whole),
    ("hypothesis", Text),
    ("log_prob", Real),
];

pub const ATTENTION: &[Column] = &[
    ("id", Whole),
    ("kind", Text),
    ("layer", Whole),
    ("head", Whole),
    ("query", Whole),
    ("key", Whole),
    ("query_token", Text),
    ("key_token", Text),
    ("weight", Real),
];

/// A column for each metric follows these.
pub const SENTENCE_SCORES: &[Column] = &[("id", Whole), ("set", Text)];

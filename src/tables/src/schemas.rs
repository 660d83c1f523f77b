//! The columns of each table.
//!
//! They are part of the program's interface: a release may add a column, but never removes one or
//! changes its type.

use Kind::{Ids, OptionalReal, Real, Text, Texts, Whole};

/// The type of a column.
#[derive(Clone, Copy)]
pub enum Kind {
    /// An integer. It is signed and 64 bits wide, which every tool can read and subtract.
    Whole,
    /// A 64-bit float.
    Real,
    /// A 64-bit float, or null.
    OptionalReal,
    /// A string.
    Text,
    /// A list of strings.
    Texts,
    /// A list of token ids.
    Ids,
}

/// The name and the type of a column.
pub type Column = (&'static str, Kind);

/// The sentence pairs that `corpus` keeps.
pub const PAIRS: &[Column] = &[
    ("id", Whole),
    ("set", Text),
    ("source", Text),
    ("target", Text),
    ("file", Text),
    ("line", Whole),
];

/// The gold tree, which follows [`PAIRS`] in a corpus of trees.
pub const TREE: Column = ("tree", Text);

/// The weight of the row's set, which ends [`PAIRS`] and [`ENCODED_PAIRS`] if some set has one.
pub const WEIGHT: Column = ("weight", Real);

/// The further references, which end [`PAIRS`] and [`TRANSLATIONS`] if some row has any.
pub const MORE_REFERENCES: Column = ("more_references", Texts);

/// Returns `columns`, followed by `last` if that is `wanted`.
pub fn with(columns: &[Column], last: Column, wanted: bool) -> Vec<Column> {
    let mut all = columns.to_vec();
    if wanted {
        all.push(last);
    }
    all
}

/// What `rescore` adds to [`PAIRS`].
pub const PAIR_SCORES: &[Column] = &[("log_prob", Real), ("score", Real)];

/// The rows that `corpus` drops.
pub const DROPPED_PAIRS: &[Column] = &[
    ("id", Whole),
    ("set", Text),
    ("source", Text),
    ("target", Text),
    ("file", Text),
    ("line", Whole),
    ("reason", Text),
];

/// The pairs that `batch` has turned into token ids.
pub const ENCODED_PAIRS: &[Column] = &[
    ("id", Whole),
    ("bucket", Whole),
    ("source_ids", Ids),
    ("target_ids", Ids),
];

/// The rows that `batch` drops.
pub const DROPPED_IDS: &[Column] = &[("id", Whole), ("reason", Text)];

/// The history of `train`, with a row for each update.
pub const METRICS: &[Column] = &[
    ("update", Whole),
    ("loss", Real),
    ("nll", Real),
    ("learning_rate", Real),
    ("grad_norm", Real),
    ("dev_perplexity", OptionalReal),
    ("dev_bleu", OptionalReal),
];

/// The translations that `shortlist` lists, with each source token's likeliest first.
pub const SHORTLIST: &[Column] = &[
    ("source_id", Whole),
    ("target_id", Whole),
    ("source_token", Text),
    ("target_token", Text),
    ("probability", Real),
];

/// The best hypothesis of `decode` for each source.
pub const TRANSLATIONS: &[Column] = &[
    ("id", Whole),
    ("set", Text),
    ("source", Text),
    ("hypothesis", Text),
    ("reference", Text),
    ("log_prob", Real),
];

/// The n-best lists of `decode`.
pub const N_BEST: &[Column] = &[
    ("id", Whole),
    ("rank", Whole),
    ("hypothesis", Text),
    ("log_prob", Real),
];

/// The weights of `attention`, with a row for each head, query and key.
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

/// The first columns of `score`'s table of sentences. A column for each metric follows them.
pub const SENTENCE_SCORES: &[Column] = &[("id", Whole), ("set", Text)];

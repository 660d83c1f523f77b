//! The kinds of output. An input can only be connected to an output of its own kind.

use pipe_contract::Output;
use pipe_text::Subwords;

/// Any one file.
pub const FILE: &str = "file";
/// A table of sentence pairs as text, such as `corpus` writes.
pub const PAIRS: &str = "table of pairs";
/// A `tokenizer.json`.
pub const TOKENIZER: &str = "tokenizer";
/// One of the files of a `batch` step.
pub const BATCHES: &str = "batches";
/// A model folder, with weights, a config and a tokenizer.
pub const MODEL: &str = "model";
/// A folder with one model folder for each checkpoint, named by its update.
pub const CHECKPOINTS: &str = "checkpoints";
/// A `shortlist.json`.
pub const SHORTLIST: &str = "shortlist";
/// The table of a `decode` step.
pub const TRANSLATIONS: &str = "translations";

/// Returns the output `tokenizer` of a step whose folder has a `tokenizer.json`.
pub fn tokenizer_output() -> Output {
    Output::new("tokenizer", TOKENIZER, Subwords::FILE)
}

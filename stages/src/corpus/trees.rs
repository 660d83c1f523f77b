//! Turns a treebank's record into a pair: the source is its words, and the target is its tree as a
//! sequence of symbols.

use pipe_formats::{Fault, Row};
use pipe_messages::{Error, Result};
use pipe_text::Tree;
use pipe_text::grammar::Split;

/// Parses the bracketed tree in `row.target`. A broken tree gives a training row a fault, and is an
/// error in a dev or test set.
pub fn parse(mut row: Row, split: Split) -> Result<Row> {
    if row.fault.is_some() {
        return Ok(row);
    }
    match Tree::parse(&row.target).and_then(|tree| tree.cleaned()) {
        Some(tree) => {
            row.source = tree.sentence();
            row.tree = Some(tree.to_string());
            row.target = tree.linearised();
        }
        None if split == Split::Train => row.fault = Some(Fault::Malformed),
        None => {
            let problem = format!("{}:{}: this is no tree with words", row.file, row.line);
            return Err(Error::usage(problem).remedy(
                "balance its brackets and write each word as (TAG word): \
                 dev and test rows are never dropped",
            ));
        }
    }
    Ok(row)
}

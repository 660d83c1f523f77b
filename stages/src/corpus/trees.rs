//! Makes a treebank's record a pair: its words, and its tree as a sequence.

use pipe_formats::{Fault, Row};
use pipe_messages::{Error, Result};
use pipe_text::Tree;
use pipe_text::grammar::Split;

pub fn parse(row: Row, split: Split) -> Result<Row> {
    if row.fault.is_some() {
        return Ok(row);
    }
    let Some(tree) = Tree::parse(&row.target).and_then(|tree| tree.cleaned()) else {
        if split == Split::Train {
            return Ok(Row {
                fault: Some(Fault::Malformed),
                ..row
            });
        }
        return Err(Error::usage(format!("{}:{}: this is no tree with words", row.file, row.line))
            .remedy("balance its brackets and write each word as (TAG word): dev and test rows are never dropped"));
    };
    let (source, target, tree) = (tree.sentence(), tree.linearised(), Some(tree.to_string()));
    Ok(Row {
        source,
        target,
        tree,
        ..row
    })
}

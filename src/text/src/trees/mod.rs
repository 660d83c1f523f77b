//! Penn-style trees, and their form as a sequence (Vinyals et al. 2015): `(S (NP XX )NP (VP XX )VP
//! XX )S`.

mod symbols;
mod tree;

pub use symbols::{Symbol, TreeSymbols};
pub(crate) use tree::{ANY_TAG, Item, TOP, TRACE, category};
pub use tree::{Tree, treebank_words};

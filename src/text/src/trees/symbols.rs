//! Maps the symbols of trees to a parser's ids. After the control tokens come `XX`, and then `(A`,
//! `)A`, `(B`, `)B` and so on.

use std::collections::BTreeSet;
use std::ops::Range;

use super::tree::{ANY_TAG, Item, TOP, Tree};

/// The id of `XX`, which follows PAD, BOS and EOS.
const WORD_ID: u32 = 3;

/// What a token of a linearised tree stands for. A bracket holds the index of its label.
#[derive(Clone, Copy, PartialEq)]
pub enum Symbol {
    Word,
    Open(u32),
    Close(u32),
}

/// The labels of a parser's brackets, in the order of their ids.
pub struct TreeSymbols {
    labels: Vec<String>,
}

impl TreeSymbols {
    /// Gives the labels their ids in alphabetical order.
    pub fn new(labels: BTreeSet<String>) -> Self {
        Self {
            labels: labels.into_iter().collect(),
        }
    }

    /// Returns the labels in a linearised tree.
    pub fn labels_in(sequence: &str) -> impl Iterator<Item = &str> {
        sequence
            .split(' ')
            .filter_map(|symbol| symbol.strip_prefix('('))
    }

    /// Reads the symbols from a vocabulary. Returns `None` if it is not a parser's.
    pub(crate) fn find(token_of: impl Fn(u32) -> Option<String>) -> Option<Self> {
        if token_of(WORD_ID)? != format!(" {ANY_TAG}") {
            return None;
        }
        let label_at = |open_id: u32| {
            let label = token_of(open_id)?.strip_prefix(" (")?.to_owned();
            let is_closed = token_of(open_id + 1)? == format!(" ){label}");
            is_closed.then_some(label)
        };
        let open_ids = (WORD_ID + 1..).step_by(2);
        let labels: Vec<_> = open_ids.map_while(label_at).collect();
        (!labels.is_empty()).then_some(Self { labels })
    }

    /// Returns the text of every symbol, in the order of their ids.
    pub fn spellings(&self) -> Vec<String> {
        let mut spellings = vec![ANY_TAG.to_owned()];
        for label in &self.labels {
            spellings.push(format!("({label}"));
            spellings.push(format!("){label}"));
        }
        spellings
    }

    /// Returns the ids of all symbols.
    pub fn ids(&self) -> Range<u32> {
        let bracket_count = 2 * self.labels.len() as u32;
        WORD_ID..WORD_ID + 1 + bracket_count
    }

    /// Returns what an id stands for, or `None` if it is no symbol of a tree.
    pub fn symbol(&self, id: u32) -> Option<Symbol> {
        if !self.ids().contains(&id) {
            return None;
        }
        if id == WORD_ID {
            return Some(Symbol::Word);
        }
        let bracket = id - WORD_ID - 1;
        let label = bracket / 2;
        if bracket.is_multiple_of(2) {
            Some(Symbol::Open(label))
        } else {
            Some(Symbol::Close(label))
        }
    }

    /// Puts the `words` into a well-formed sequence. Those that it has no `XX` for hang from the
    /// root.
    pub fn tree<'a>(&'a self, ids: &[u32], words: &'a [String]) -> Tree<'a> {
        let mut words = words.iter().map(|text| Item::Word { tag: ANY_TAG, text });
        let mut items = Vec::new();
        for id in ids {
            match self.symbol(*id) {
                Some(Symbol::Word) => items.extend(words.next()),
                Some(Symbol::Open(label)) => items.push(Item::Open(&self.labels[label as usize])),
                Some(Symbol::Close(label)) => items.push(Item::Close(&self.labels[label as usize])),
                None => {}
            }
        }
        if items.is_empty() {
            items.extend([Item::Open(TOP), Item::Close(TOP)]);
        }
        let root_end = items.pop();
        items.extend(words);
        items.extend(root_end);
        Tree { items }
    }
}

//! Where a parser's vocabulary keeps the symbols of trees: after the control tokens `XX`, then `(A`, `)A`, `(B`, `)B`…

use std::collections::BTreeSet;

use super::{ANY_TAG, Item, TOP, Tree};

const FIRST: u32 = 3;

/// A bracket holds its label's number.
#[derive(Clone, Copy, PartialEq)]
pub enum Symbol {
    Word,
    Open(u32),
    Close(u32),
}

pub struct TreeSymbols {
    labels: Vec<String>,
}

impl TreeSymbols {
    pub fn new(labels: BTreeSet<String>) -> Self {
        Self {
            labels: labels.into_iter().collect(),
        }
    }

    /// The labels in a linearised tree.
    pub fn labels_in(sequence: &str) -> impl Iterator<Item = &str> {
        sequence
            .split(' ')
            .filter_map(|symbol| symbol.strip_prefix('('))
    }

    /// None for a vocabulary that is not a parser's.
    pub(crate) fn find(token: impl Fn(u32) -> Option<String>) -> Option<Self> {
        let label = |id: u32| {
            let label = token(id)?.strip_prefix(" (")?.to_owned();
            (token(id + 1)? == format!(" ){label}")).then_some(label)
        };
        let labels: Vec<_> = (FIRST + 1..).step_by(2).map_while(label).collect();
        (token(FIRST)? == format!(" {ANY_TAG}") && !labels.is_empty()).then_some(Self { labels })
    }

    /// In the order of their ids.
    pub fn spellings(&self) -> Vec<String> {
        let brackets = self
            .labels
            .iter()
            .flat_map(|label| [format!("({label}"), format!("){label}")]);
        [ANY_TAG.to_owned()].into_iter().chain(brackets).collect()
    }

    pub fn ids(&self) -> std::ops::Range<u32> {
        FIRST..FIRST + 1 + 2 * self.labels.len() as u32
    }

    pub fn symbol(&self, id: u32) -> Option<Symbol> {
        self.ids().contains(&id).then(|| match id - FIRST {
            0 => Symbol::Word,
            place if place % 2 == 1 => Symbol::Open(place / 2),
            place => Symbol::Close(place / 2 - 1),
        })
    }

    /// Puts the `words` into a well-formed sequence. Those that it has no place for hang from the root.
    pub fn tree<'a>(&'a self, ids: &[u32], words: &'a [String]) -> Tree<'a> {
        let mut words = words.iter().map(|text| Item::Word { tag: ANY_TAG, text });
        let item = |id: &u32| match self.symbol(*id)? {
            Symbol::Word => words.next(),
            Symbol::Open(label) => Some(Item::Open(&self.labels[label as usize])),
            Symbol::Close(label) => Some(Item::Close(&self.labels[label as usize])),
        };
        let mut items: Vec<_> = ids.iter().filter_map(item).collect();
        if items.is_empty() {
            items.extend([Item::Open(TOP), Item::Close(TOP)]);
        }
        let root_end = items.pop();
        Tree(items.into_iter().chain(words).chain(root_end).collect())
    }
}

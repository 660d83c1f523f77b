//! Constrains a parser's search to well-formed trees.
//!
//! A symbol is allowed only if a tree over all the sentence's words can still be finished within
//! the length limit.

use std::iter::repeat;

use pipe_messages::Result;
use pipe_ops::Candidate;
use pipe_text::{Symbol, TreeSymbols};

use crate::search::{Extension, NextTokens};

/// Returns the length of the flattest tree: one pair of brackets, the words, and EOS.
pub fn shortest_tree(words: usize) -> usize {
    words + 3
}

/// Sits between a model and the beam search, and hides the tokens that would break the tree.
pub struct WellFormed<'a, Model> {
    model: Model,
    symbols: &'a TreeSymbols,
    /// The empty tree of each sentence.
    empty_trees: Vec<PartialTree>,
    /// The tree of each hypothesis of the previous step.
    trees: Vec<PartialTree>,
}

impl<'a, Model> WellFormed<'a, Model> {
    /// Wraps `model`. Each sentence must have at least one word, and a maximum length of at least
    /// its [`shortest_tree`].
    pub fn new(
        model: Model,
        symbols: &'a TreeSymbols,
        word_counts: &[usize],
        max_lengths: &[usize],
    ) -> Self {
        let empty_trees = word_counts
            .iter()
            .zip(max_lengths)
            .map(|(&words, &max_length)| PartialTree::empty(words, max_length))
            .collect();
        Self {
            model,
            symbols,
            empty_trees,
            trees: Vec::new(),
        }
    }

    fn tree_of(&self, extension: &Extension) -> PartialTree {
        match (extension.parent, self.symbols.symbol(extension.token)) {
            (Some(parent), Some(symbol)) => {
                let mut tree = self.trees[parent].clone();
                tree.push(symbol);
                tree
            }
            _ => self.empty_trees[extension.sentence].clone(),
        }
    }

    fn allows(&self, tree: &PartialTree, token: u32) -> bool {
        let symbol = self.symbols.symbol(token);
        symbol.is_some_and(|symbol| tree.allows(symbol))
    }
}

impl<Model: NextTokens> NextTokens for WellFormed<'_, Model> {
    fn step(&mut self, extensions: &[Extension], others: usize) -> Result<Vec<Candidate>> {
        self.trees = extensions
            .iter()
            .map(|extension| self.tree_of(extension))
            .collect();
        // The best allowed symbol may rank anywhere, so the model is asked for all of them.
        let symbol_count = self.symbols.ids().len();
        let candidates = self.model.step(extensions, symbol_count)?;

        let mut kept = Vec::new();
        for (row, tree) in candidates.chunks(1 + symbol_count).zip(&self.trees) {
            let eos = row[0];
            let impossible = Candidate {
                log_prob: f32::NEG_INFINITY,
                ..eos
            };
            kept.push(if tree.is_complete() { eos } else { impossible });
            let allowed = row[1..]
                .iter()
                .copied()
                .filter(|candidate| self.allows(tree, candidate.token));
            kept.extend(allowed.chain(repeat(impossible)).take(others));
        }
        Ok(kept)
    }
}

/// What the symbols of a hypothesis so far imply for the next one.
#[derive(Clone)]
struct PartialTree {
    /// The labels of the brackets that are still open, outermost first.
    open_labels: Vec<u32>,
    words_left: usize,
    /// How many more pairs of brackets the length limit has room for.
    spare_brackets: usize,
    last_symbol: Option<Symbol>,
}

impl PartialTree {
    fn empty(words: usize, max_length: usize) -> Self {
        Self {
            open_labels: Vec::new(),
            words_left: words,
            // Each word takes a token, and so does EOS.
            spare_brackets: (max_length - words - 1) / 2,
            last_symbol: None,
        }
    }

    fn allows(&self, symbol: Symbol) -> bool {
        match symbol {
            Symbol::Word => self.words_left > 0 && !self.open_labels.is_empty(),
            Symbol::Open(_) => self.words_left > 0 && self.spare_brackets > 0,
            Symbol::Close(label) => {
                let is_innermost = self.open_labels.last() == Some(&label);
                let would_be_empty = matches!(self.last_symbol, Some(Symbol::Open(_)));
                let closes_root_early = self.open_labels.len() <= 1 && self.words_left > 0;
                is_innermost && !would_be_empty && !closes_root_early
            }
        }
    }

    fn push(&mut self, symbol: Symbol) {
        match symbol {
            Symbol::Word => self.words_left -= 1,
            Symbol::Open(label) => {
                self.open_labels.push(label);
                self.spare_brackets -= 1;
            }
            Symbol::Close(_) => {
                self.open_labels.pop();
            }
        }
        self.last_symbol = Some(symbol);
    }

    fn is_complete(&self) -> bool {
        self.words_left == 0 && self.open_labels.is_empty()
    }
}

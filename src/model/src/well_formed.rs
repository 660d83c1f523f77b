//! Lets a search take only the symbols after which a tree over the sentence's words can still be finished in time.

use pipe_messages::Result;
use pipe_ops::Candidate;
use pipe_text::{Symbol, TreeSymbols};

use crate::search::{Extension, NextTokens};

pub struct WellFormed<'a, Model> {
    model: Model,
    symbols: &'a TreeSymbols,
    /// For each sentence.
    starts: Vec<Prefix>,
    /// For each hypothesis of the last step.
    prefixes: Vec<Prefix>,
}

#[derive(Clone)]
struct Prefix {
    open: Vec<u32>,
    words_left: usize,
    /// Brackets that the length limit still has room for.
    spare_brackets: usize,
    last: Option<Symbol>,
}

impl Prefix {
    fn allows(&self, symbol: Symbol) -> bool {
        match symbol {
            Symbol::Word => self.words_left > 0 && !self.open.is_empty(),
            Symbol::Open(_) => self.words_left > 0 && self.spare_brackets > 0,
            Symbol::Close(label) => {
                let is_empty = matches!(self.last, Some(Symbol::Open(_)));
                self.open.last() == Some(&label)
                    && !is_empty
                    && (self.open.len() > 1 || self.words_left == 0)
            }
        }
    }

    fn then(mut self, symbol: Symbol) -> Self {
        match symbol {
            Symbol::Word => self.words_left -= 1,
            Symbol::Open(label) => {
                self.open.push(label);
                self.spare_brackets -= 1;
            }
            Symbol::Close(_) => drop(self.open.pop()),
        }
        Self {
            last: Some(symbol),
            ..self
        }
    }

    fn is_whole(&self) -> bool {
        self.words_left == 0 && self.open.is_empty()
    }
}

/// The length of the flattest tree, with EOS.
pub fn shortest_tree(words: usize) -> usize {
    words + 3
}

impl<'a, Model> WellFormed<'a, Model> {
    /// Each sentence has at least one word, and a `longest` of at least its [`shortest_tree`].
    pub fn new(model: Model, symbols: &'a TreeSymbols, words: &[usize], longest: &[usize]) -> Self {
        let start = |(&words_left, longest)| Prefix {
            open: Vec::new(),
            words_left,
            spare_brackets: (longest - words_left - 1) / 2,
            last: None,
        };
        Self {
            model,
            symbols,
            starts: words.iter().zip(longest).map(start).collect(),
            prefixes: Vec::new(),
        }
    }
}

impl<Model: NextTokens> NextTokens for WellFormed<'_, Model> {
    fn step(&mut self, extensions: &[Extension], others: usize) -> Result<Vec<Candidate>> {
        let grow = |extension: &Extension| match extension
            .parent
            .zip(self.symbols.symbol(extension.token))
        {
            Some((parent, symbol)) => self.prefixes[parent].clone().then(symbol),
            None => self.starts[extension.sentence].clone(),
        };
        self.prefixes = extensions.iter().map(grow).collect();
        let (offered, mut kept) = (self.symbols.ids().len(), Vec::new());
        for (row, prefix) in self
            .model
            .step(extensions, offered)?
            .chunks(1 + offered)
            .zip(&self.prefixes)
        {
            let barred = Candidate {
                log_prob: f32::NEG_INFINITY,
                ..row[0]
            };
            let is_allowed = |next: &Candidate| {
                self.symbols
                    .symbol(next.token)
                    .is_some_and(|next| prefix.allows(next))
            };
            kept.push(if prefix.is_whole() { row[0] } else { barred });
            kept.extend(
                row[1..]
                    .iter()
                    .copied()
                    .filter(is_allowed)
                    .chain(std::iter::repeat(barred))
                    .take(others),
            );
        }
        Ok(kept)
    }
}

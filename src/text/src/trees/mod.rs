//! Penn-style trees, and their form as a sequence (Vinyals et al. 2015): `(S (NP XX )NP (VP XX )VP XX )S`.

mod symbols;

use std::fmt::{self, Display};

pub use symbols::{Symbol, TreeSymbols};

/// The tag of every word in a sequence.
pub const ANY_TAG: &str = "XX";
pub(crate) const TRACE: &str = "-NONE-";
/// The label of the bracket around a whole tree, which treebanks leave out or call ROOT.
pub(crate) const TOP: &str = "TOP";

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Item<'a> {
    Open(&'a str),
    Word { tag: &'a str, text: &'a str },
    Close(&'a str),
}

/// Flat and balanced, so that no depth overflows the stack.
#[derive(PartialEq, Debug)]
pub struct Tree<'a>(pub(crate) Vec<Item<'a>>);

/// Without function tags and indices: `NP-SBJ=2` is `NP`.
pub(crate) fn category(label: &str) -> &str {
    label
        .match_indices(['-', '='])
        .find(|(place, _)| *place > 0)
        .map_or(label, |(place, _)| &label[..place])
}

/// A sentence's words as a treebank spells them.
pub fn treebank_words(sentence: &str) -> Vec<String> {
    sentence
        .split_ascii_whitespace()
        .map(|word| word.replace('(', "-LRB-").replace(')', "-RRB-"))
        .collect()
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text
        .split_ascii_whitespace()
        .flat_map(|run| run.split_inclusive(['(', ')']));
    let apart =
        pieces.map(|piece| piece.split_at(piece.len() - usize::from(piece.ends_with(['(', ')']))));
    apart
        .flat_map(<[_; 2]>::from)
        .filter(|token| !token.is_empty())
}

impl<'a> Tree<'a> {
    /// Any number of roots, as EVALB reads a line. None if it is no tree.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (mut tokens, mut items, mut open) = (tokens(text).peekable(), Vec::new(), Vec::new());
        let is_name = |token: &&str| !["(", ")"].contains(token);
        while let Some(token) = tokens.next() {
            items.push(match token {
                "(" => match (
                    tokens.next_if(is_name).unwrap_or(TOP),
                    tokens.next_if(is_name),
                ) {
                    (tag, Some(text)) => {
                        tokens.next_if_eq(&")").map(|_| Item::Word { tag, text })?
                    }
                    (label, None) => Item::Open(open.push_mut(label)),
                },
                ")" => Item::Close(open.pop()?),
                _ => return None,
            });
        }
        open.is_empty().then_some(Self(items))
    }

    /// Without traces, function tags and the outer bracket, unless that is needed for one root. None if it has no word,
    /// or a label that a tokenizer would split.
    pub fn cleaned(&self) -> Option<Self> {
        let mut items = Vec::new();
        for item in &self.0 {
            match *item {
                Item::Word { tag: TRACE, .. } => {}
                Item::Open(label) if label.contains('<') => return None,
                Item::Open(label) => items.push(Item::Open(category(label))),
                Item::Close(_) if matches!(items.last(), Some(Item::Open(_))) => drop(items.pop()),
                Item::Close(label) => items.push(Item::Close(category(label))),
                word => items.push(word),
            }
        }
        let mut inner = &items[..];
        while let [Item::Open(TOP | "ROOT"), within @ .., _] = inner
            && has_one_root(inner)
        {
            inner = within;
        }
        (!inner.is_empty()).then(|| match has_one_root(inner) {
            true => Self(inner.to_vec()),
            false => Self([&[Item::Open(TOP)], inner, &[Item::Close(TOP)]].concat()),
        })
    }

    pub fn sentence(&self) -> String {
        self.words()
            .map(|(_, text)| text)
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn linearised(&self) -> String {
        let symbol = |item: &Item| match item {
            Item::Open(label) => format!("({label}"),
            Item::Word { .. } => ANY_TAG.to_owned(),
            Item::Close(label) => format!("){label}"),
        };
        self.0.iter().map(symbol).collect::<Vec<_>>().join(" ")
    }

    /// Each with its tag before it.
    pub(crate) fn words(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(|item| {
            if let Item::Word { tag, text } = *item {
                Some((tag, text))
            } else {
                None
            }
        })
    }
}

fn has_one_root(items: &[Item]) -> bool {
    let mut depth = 0;
    let ends_a_root = |item: &Item| {
        depth +=
            i64::from(matches!(item, Item::Open(_))) - i64::from(matches!(item, Item::Close(_)));
        depth == 0
    };
    items.len() > 1 && items.iter().position(ends_a_root) == Some(items.len() - 1)
}

/// On one line, under TOP.
impl Display for Tree<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_top = self.0.first() == Some(&Item::Open(TOP));
        write!(formatter, "({TOP}")?;
        for item in if has_top {
            &self.0[1..self.0.len() - 1]
        } else {
            &self.0
        } {
            match item {
                Item::Open(label) => write!(formatter, " ({label}")?,
                Item::Word { tag, text } => write!(formatter, " ({tag} {text})")?,
                Item::Close(_) => formatter.write_str(")")?,
            }
        }
        formatter.write_str(")")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clean(text: &str) -> Option<[String; 3]> {
        Tree::parse(text)?
            .cleaned()
            .map(|tree| [tree.sentence(), tree.linearised(), tree.to_string()])
    }

    #[test]
    fn traces_function_tags_and_the_outer_bracket_go() {
        let inner =
            "(S(NP-SBJ=2 (PRP It))\n\t(VP (VBD ran) (S (NP-1 (-NONE- *T*-1)))) (-LRB- -LRB-))";
        let tree = "(TOP (S (NP (PRP It)) (VP (VBD ran)) (-LRB- -LRB-)))";
        for text in [
            inner,
            &format!("( {inner} )"),
            &format!("(ROOT {inner})"),
            tree,
        ] {
            assert_eq!(
                clean(text).unwrap(),
                ["It ran -LRB-", "(S (NP XX )NP (VP XX )VP XX )S", tree]
            );
        }
    }

    #[test]
    fn a_forest_or_a_bare_word_gets_one_root() {
        assert_eq!(
            clean("( (A (X a)) (A (X b)) )").unwrap()[1],
            "(TOP (A XX )A (A XX )A )TOP"
        );
        assert_eq!(
            clean("(TOP (X a)) (TOP (X b))").unwrap()[1],
            "(TOP (TOP XX )TOP (TOP XX )TOP )TOP"
        );
        assert_eq!(
            clean("((X ü))").unwrap()[1..],
            ["(TOP XX )TOP", "(TOP (X ü))"]
        );
    }

    #[test]
    fn what_is_no_tree_is_refused_and_depth_is_no_limit() {
        for text in [
            "",
            "(())",
            "(S (X a)",
            "(X a))",
            "(X a b)",
            "a (X b)",
            "(S (X a) b)",
            "( (-NONE- *))",
            "(<s> (X a))",
        ] {
            assert_eq!(clean(text), None, "{text}");
        }
        assert_eq!(
            clean(&format!(
                "{}(X a){}",
                "(A ".repeat(100_000),
                ")".repeat(100_000)
            ))
            .unwrap()[0],
            "a"
        );
    }
}

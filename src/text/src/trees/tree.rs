//! Parses, cleans and writes one tree.

use std::fmt::{self, Display};

/// The tag of every word in a sequence.
pub(crate) const ANY_TAG: &str = "XX";
/// The tag of a trace, which is an empty element that stands for no word of the sentence.
pub(crate) const TRACE: &str = "-NONE-";
/// The label of the bracket around a whole tree, which treebanks leave out or call ROOT.
pub(crate) const TOP: &str = "TOP";

/// A bracket with its label, or a word with its part-of-speech tag.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Item<'a> {
    Open(&'a str),
    Word { tag: &'a str, text: &'a str },
    Close(&'a str),
}

/// A tree as a flat list with balanced brackets, so that no depth overflows the stack.
#[derive(PartialEq, Debug)]
pub struct Tree<'a> {
    pub(crate) items: Vec<Item<'a>>,
}

/// Returns a label without its function tags and indices: `NP-SBJ=2` is `NP`.
pub(crate) fn category(label: &str) -> &str {
    // A hyphen at the start belongs to the label, as in `-NONE-`.
    let mut separators = label.match_indices(['-', '=']);
    match separators.find(|(index, _)| *index > 0) {
        Some((end, _)) => &label[..end],
        None => label,
    }
}

/// Returns a sentence's words as a treebank spells them.
pub fn treebank_words(sentence: &str) -> Vec<String> {
    sentence
        .split_ascii_whitespace()
        .map(|word| word.replace('(', "-LRB-").replace(')', "-RRB-"))
        .collect()
}

/// Splits a tree's text into brackets and names.
fn tokens(text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    for chunk in text.split_ascii_whitespace() {
        let mut start = 0;
        for (index, bracket) in chunk.match_indices(['(', ')']) {
            tokens.push(&chunk[start..index]);
            tokens.push(bracket);
            start = index + 1;
        }
        tokens.push(&chunk[start..]);
    }
    tokens.retain(|token| !token.is_empty());
    tokens
}

impl<'a> Tree<'a> {
    /// Reads a line with any number of roots, as EVALB does. Returns `None` if it is no tree.
    pub fn parse(text: &'a str) -> Option<Self> {
        let is_name = |token: &&str| !["(", ")"].contains(token);
        let mut tokens = tokens(text).into_iter().peekable();
        let mut items = Vec::new();
        let mut open_labels = Vec::new();
        while let Some(token) = tokens.next() {
            if token == ")" {
                items.push(Item::Close(open_labels.pop()?));
                continue;
            }
            if token != "(" {
                return None;
            }
            let label = tokens.next_if(is_name).unwrap_or(TOP);
            if let Some(text) = tokens.next_if(is_name) {
                tokens.next_if_eq(&")")?;
                items.push(Item::Word { tag: label, text });
            } else {
                open_labels.push(label);
                items.push(Item::Open(label));
            }
        }
        open_labels.is_empty().then_some(Self { items })
    }

    /// Returns the tree without traces and function tags, and with exactly one root.
    ///
    /// Returns `None` if it has no word, or has a label that a tokenizer would split.
    pub fn cleaned(&self) -> Option<Self> {
        let items = self.without_annotations()?;
        let mut inner = &items[..];
        for _ in 0..brackets_around_all(&items) {
            let [Item::Open(TOP | "ROOT"), children @ .., _] = inner else {
                break;
            };
            inner = children;
        }
        if inner.is_empty() {
            return None;
        }
        let items = if brackets_around_all(inner) > 0 {
            inner.to_vec()
        } else {
            [&[Item::Open(TOP)], inner, &[Item::Close(TOP)]].concat()
        };
        Some(Self { items })
    }

    /// Drops function tags, traces, and the constituents that held nothing but traces.
    fn without_annotations(&self) -> Option<Vec<Item<'a>>> {
        let mut items = Vec::new();
        for item in &self.items {
            match *item {
                Item::Word { tag: TRACE, .. } => {}
                Item::Word { .. } => items.push(*item),
                Item::Open(label) if label.contains('<') => return None,
                Item::Open(label) => items.push(Item::Open(category(label))),
                Item::Close(_) if matches!(items.last(), Some(Item::Open(_))) => {
                    items.pop();
                }
                Item::Close(label) => items.push(Item::Close(category(label))),
            }
        }
        Some(items)
    }

    /// Returns the words, with a space between each two.
    pub fn sentence(&self) -> String {
        let words: Vec<_> = self.tagged_words().map(|(_, text)| text).collect();
        words.join(" ")
    }

    /// Returns the sequence that a parser learns to write.
    pub fn linearised(&self) -> String {
        let symbol = |item: &Item| match item {
            Item::Open(label) => format!("({label}"),
            Item::Word { .. } => ANY_TAG.to_owned(),
            Item::Close(label) => format!("){label}"),
        };
        let symbols: Vec<_> = self.items.iter().map(symbol).collect();
        symbols.join(" ")
    }

    /// Returns each word's tag and text.
    pub(crate) fn tagged_words(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.items.iter().filter_map(|item| match *item {
            Item::Word { tag, text } => Some((tag, text)),
            _ => None,
        })
    }
}

/// Returns how many brackets enclose every word, where each bracket holds at least one.
fn brackets_around_all(items: &[Item]) -> usize {
    let is_word = |item: &Item| matches!(item, Item::Word { .. });
    let first_word = items.iter().position(is_word).unwrap_or(0);
    let last_word = items.iter().rposition(is_word).unwrap_or(0);
    // Only opening brackets come before the first word.
    let mut depth = first_word;
    let mut least_depth = depth;
    for item in &items[first_word..last_word] {
        match item {
            Item::Open(_) => depth += 1,
            Item::Close(_) => depth -= 1,
            Item::Word { .. } => {}
        }
        least_depth = least_depth.min(depth);
    }
    least_depth
}

/// Writes the tree on one line, under TOP.
impl Display for Tree<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let below_top = match &self.items[..] {
            [Item::Open(TOP), children @ .., _] => children,
            all => all,
        };
        write!(formatter, "({TOP}")?;
        for item in below_top {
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

    /// Returns the cleaned tree's sentence, sequence and text.
    fn clean(text: &str) -> Option<[String; 3]> {
        let tree = Tree::parse(text)?.cleaned()?;
        Some([tree.sentence(), tree.linearised(), tree.to_string()])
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
        let deep = format!("{}(X a){}", "(A ".repeat(100_000), ")".repeat(100_000));
        assert_eq!(clean(&deep).unwrap()[0], "a");
    }
}

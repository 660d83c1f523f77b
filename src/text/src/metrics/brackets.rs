//! Labelled precision and recall of constituents, by the rules of Sekine and Collins's EVALB.

use std::collections::{BTreeSet, HashMap};

use pipe_hash::Digest;
use pipe_messages::{Error, Result};

use super::Counts;
use crate::trees::{ANY_TAG, Item, TOP, TRACE, Tree, category};

/// What an EVALB parameter file says of the scores.
#[derive(Clone, PartialEq)]
pub struct Evalb {
    labelled: bool,
    /// A word with such a tag goes, and of a constituent with such a label only the bracket.
    deleted: BTreeSet<String>,
    equal_labels: BTreeSet<[String; 2]>,
    equal_words: BTreeSet<[String; 2]>,
}

/// `COLLINS.prm`
impl Default for Evalb {
    fn default() -> Self {
        Self {
            labelled: true,
            deleted: [TOP, TRACE, ",", ":", "``", "''", "."]
                .map(str::to_owned)
                .into(),
            equal_labels: [ordered("ADVP", "PRT")].into(),
            equal_words: BTreeSet::new(),
        }
    }
}

fn ordered(one: &str, other: &str) -> [String; 2] {
    [one.min(other), one.max(other)].map(str::to_owned)
}

fn are_equal(pairs: &BTreeSet<[String; 2]>, one: &str, other: &str) -> bool {
    one == other || pairs.contains(&ordered(one, other))
}

/// A tree after the deletions.
struct Scored<'a> {
    words: Vec<&'a str>,
    /// Each with its first word, and the one after its last.
    brackets: Vec<([usize; 2], &'a str)>,
}

impl Evalb {
    pub fn parse(lines: &[String], file: &str) -> Result<Self> {
        let (deleted, equal_labels, equal_words) = Default::default();
        let mut own = Self {
            labelled: true,
            deleted,
            equal_labels,
            equal_words,
        };
        for (number, line) in (1..)
            .zip(lines)
            .filter(|(_, line)| !line.trim_start().starts_with('#'))
        {
            match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
                []
                | [
                    "DEBUG" | "MAX_ERROR" | "CUTOFF_LEN" | "DELETE_LABEL_FOR_LENGTH",
                    _,
                ] => {}
                ["LABELED", flag @ ("0" | "1")] => own.labelled = flag == "1",
                ["DELETE_LABEL", label] => drop(own.deleted.insert(label.to_owned())),
                ["EQ_LABEL", one, other] => drop(own.equal_labels.insert(ordered(one, other))),
                ["EQ_WORD", one, other] => drop(own.equal_words.insert(ordered(one, other))),
                _ => {
                    return Err(Error::usage(format!(
                        "{file}:{number}: this is no EVALB parameter that pipe knows"
                    ))
                    .remedy("write LABELED 0 or 1, DELETE_LABEL A, EQ_LABEL A B or EQ_WORD a b"));
                }
            }
        }
        match lines.iter().all(|line| line.trim().is_empty()) {
            true => Err(Error::usage(format!("{file} is empty"))
                .remedy("leave out --evalb-params for Collins's")),
            false => Ok(own),
        }
    }

    pub(super) fn signature(&self) -> String {
        let rules = serde_json::json!([
            self.labelled,
            self.deleted,
            self.equal_labels,
            self.equal_words
        ]);
        let name = if *self == Self::default() {
            "collins".into()
        } else {
            Digest::of(rules.to_string()).short()
        };
        format!("evalb|params:{name}")
    }

    /// The matching, gold and found brackets, and 1. All are 0 for what EVALB skips or calls an error.
    pub(super) fn counts(&self, hypothesis: &str, references: &[String]) -> Result<Counts> {
        let [reference] = references else {
            return Err(Error::usage("`brackets` takes one reference"));
        };
        let gold = Tree::parse(reference).ok_or_else(|| {
            let start: String = reference.chars().take(60).collect();
            Error::usage(format!("the reference {start:?} is no tree"))
                .remedy("`brackets` scores Penn-style trees")
        })?;
        let mut counts = Counts::default();
        let Some(found) = Tree::parse(hypothesis).map(|found| with_gold_tags(found, &gold)) else {
            return Ok(counts);
        };
        let (gold, found) = (self.scored(&gold), self.scored(&found));
        let is_same_word = |(one, other): (&&str, &&str)| are_equal(&self.equal_words, one, other);
        let is_same_length = gold.words.len() == found.words.len() && !found.words.is_empty();
        if is_same_length && gold.words.iter().zip(&found.words).all(is_same_word) {
            let values = [
                self.matches(&gold, &found),
                gold.brackets.len(),
                found.brackets.len(),
                1,
            ];
            counts[..4].copy_from_slice(&values.map(|count| count as i64));
        }
        Ok(counts)
    }

    fn scored<'a>(&self, tree: &Tree<'a>) -> Scored<'a> {
        let (mut words, mut brackets, mut starts) = (Vec::new(), Vec::new(), Vec::new());
        for item in &tree.0 {
            match *item {
                Item::Open(_) => starts.push(words.len()),
                Item::Word { tag, text } => {
                    words.extend((!self.deleted.contains(tag)).then_some(text))
                }
                Item::Close(label) => {
                    let (span, label) = (
                        [starts.pop().unwrap_or_default(), words.len()],
                        category(label),
                    );
                    let is_deleted = self
                        .deleted
                        .iter()
                        .any(|deleted| are_equal(&self.equal_labels, deleted, label));
                    brackets.extend((span[0] < span[1] && !is_deleted).then_some((span, label)));
                }
            }
        }
        Scored { words, brackets }
    }

    fn matches(&self, gold: &Scored, found: &Scored) -> usize {
        let mut unmatched = HashMap::<_, Vec<&str>>::new();
        found
            .brackets
            .iter()
            .for_each(|(span, label)| unmatched.entry(span).or_default().push(label));
        let mut take = |span, wanted: &str| {
            let labels = unmatched.get_mut(span)?;
            let fits =
                |label: &&str| !self.labelled || are_equal(&self.equal_labels, label, wanted);
            Some(labels.swap_remove(labels.iter().position(fits)?))
        };
        gold.brackets
            .iter()
            .filter_map(|(span, label)| take(span, label))
            .count()
    }
}

/// Punctuation is deleted by its tag, which a parser that writes only `XX` does not give.
fn with_gold_tags<'a>(mut found: Tree<'a>, gold: &Tree<'a>) -> Tree<'a> {
    if found.words().all(|(tag, _)| tag == ANY_TAG) {
        let mut tags = gold.words().map(|(tag, _)| tag).filter(|tag| *tag != TRACE);
        for item in &mut found.0 {
            if let Item::Word { tag, .. } = item {
                *tag = tags.next().unwrap_or(ANY_TAG);
            }
        }
    }
    found
}

/// F1, recall and precision.
pub(super) fn scores(&[matching, gold, found, ..]: &Counts) -> [f64; 3] {
    [
        (2 * matching, gold + found),
        (matching, gold),
        (matching, found),
    ]
    .map(|(part, whole)| 100.0 * part as f64 / whole.max(1) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn collins_rules_hold() {
        let gold = [
            "( (S (NP-SBJ (-NONE- *)) (VP (VB go) (PRT (RP on)) (NP (NP (NN it)))) (. .)) )"
                .to_owned(),
        ];
        for (found, expected) in [
            (
                "(TOP (S (VP (XX go) (ADVP (XX on)) (NP (NP (XX it))) (XX .))))",
                [5, 5, 5, 1],
            ),
            (
                "(S (VP (VB go) (PP (RP on)) (NP (NN it))) (X (. .)))",
                [3, 5, 4, 1],
            ),
            ("(S (S (XX go) (XX on) (XX it) (XX .)))", [1, 5, 2, 1]),
            ("(S (VB go) (RP on) (NN it) (NN .))", [0; 4]),
            ("(S (XX go) (XX off) (XX it) (XX .))", [0; 4]),
            ("(S (XX go)", [0; 4]),
            ("", [0; 4]),
        ] {
            assert_eq!(
                Evalb::default().counts(found, &gold).unwrap()[..4],
                expected,
                "{found}"
            );
        }
    }

    #[test]
    fn a_parameter_file_replaces_them() {
        let parse = |text: &str| {
            Evalb::parse(
                &text.lines().map(str::to_owned).collect::<Vec<_>>(),
                "x.prm",
            )
        };
        let unlabelled = parse("## note\n\nLABELED 0\nDEBUG 1\nEQ_WORD b a").unwrap();
        assert_eq!(
            unlabelled
                .counts("(TOP (B (X b)))", &["(A (X a))".to_owned()])
                .unwrap()[..4],
            [1, 1, 2, 1]
        );
        assert_ne!(unlabelled.signature(), Evalb::default().signature());
        assert!(parse("\n").is_err());
        assert!(
            parse("LABELED 1\nEQ_LABEL A")
                .err()
                .unwrap()
                .message
                .starts_with("x.prm:2: ")
        );
    }
}

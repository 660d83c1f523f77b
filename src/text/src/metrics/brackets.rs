//! Counts the matching constituents of two trees, by the rules of Sekine and Collins's EVALB.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use pipe_hash::Digest;
use pipe_messages::{Error, Result};

use super::counts::Counts;
use crate::trees::{ANY_TAG, Item, TOP, TRACE, Tree, category};

/// The rules in an EVALB parameter file.
#[derive(Clone, PartialEq)]
pub struct Evalb {
    /// Whether two brackets must have the same label to match.
    labelled: bool,
    /// A word with such a tag is ignored. Of a constituent with such a label, only the bracket is.
    deleted: BTreeSet<String>,
    equal_labels: BTreeSet<[String; 2]>,
    equal_words: BTreeSet<[String; 2]>,
}

/// The default rules are those of EVALB's `COLLINS.prm`.
impl Default for Evalb {
    fn default() -> Self {
        let deleted = [TOP, TRACE, ",", ":", "``", "''", "."];
        Self {
            labelled: true,
            deleted: deleted.map(str::to_owned).into(),
            equal_labels: [sorted_pair("ADVP", "PRT")].into(),
            equal_words: BTreeSet::new(),
        }
    }
}

/// The brackets of one or more sentences. All are 0 for a sentence that EVALB skips or calls an
/// error.
#[derive(Default)]
pub(super) struct BracketCounts {
    matching: i64,
    gold: i64,
    predicted: i64,
    /// How many sentences were scored.
    pub sentences: i64,
}

impl BracketCounts {
    pub fn f1(&self) -> f64 {
        percent(2 * self.matching, self.gold + self.predicted)
    }

    pub fn recall(&self) -> f64 {
        percent(self.matching, self.gold)
    }

    pub fn precision(&self) -> f64 {
        percent(self.matching, self.predicted)
    }
}

fn percent(part: i64, whole: i64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

impl From<&Counts> for BracketCounts {
    fn from(counts: &Counts) -> Self {
        let [matching, gold, predicted, sentences, ..] = *counts;
        Self {
            matching,
            gold,
            predicted,
            sentences,
        }
    }
}

impl From<BracketCounts> for Counts {
    fn from(brackets: BracketCounts) -> Self {
        let values = [
            brackets.matching,
            brackets.gold,
            brackets.predicted,
            brackets.sentences,
        ];
        let mut counts = Self::default();
        counts[..values.len()].copy_from_slice(&values);
        counts
    }
}

fn sorted_pair(one: &str, other: &str) -> [String; 2] {
    [one.min(other), one.max(other)].map(str::to_owned)
}

fn are_equal(equal_pairs: &BTreeSet<[String; 2]>, one: &str, other: &str) -> bool {
    one == other || equal_pairs.contains(&sorted_pair(one, other))
}

/// What is left of a tree after the deletions.
struct Constituents<'a> {
    words: Vec<&'a str>,
    brackets: Vec<Bracket<'a>>,
}

struct Bracket<'a> {
    /// The indices of its words.
    span: Range<usize>,
    label: &'a str,
}

impl Evalb {
    /// Reads the lines of a parameter file. `file` names it in errors.
    pub fn parse(lines: &[String], file: &str) -> Result<Self> {
        if lines.iter().all(|line| line.trim().is_empty()) {
            return Err(Error::usage(format!("{file} is empty"))
                .remedy("leave out --evalb-params for Collins's"));
        }
        let mut rules = Self {
            labelled: true,
            deleted: BTreeSet::new(),
            equal_labels: BTreeSet::new(),
            equal_words: BTreeSet::new(),
        };
        for (number, line) in (1..).zip(lines) {
            if line.trim_start().starts_with('#') {
                continue;
            }
            let fields: Vec<_> = line.split_ascii_whitespace().collect();
            match fields[..] {
                [] => {}
                // These change EVALB's printout, but not the scores of all sentences.
                ["DEBUG" | "MAX_ERROR", _] | ["CUTOFF_LEN" | "DELETE_LABEL_FOR_LENGTH", _] => {}
                ["LABELED", flag @ ("0" | "1")] => rules.labelled = flag == "1",
                ["DELETE_LABEL", label] => {
                    rules.deleted.insert(label.to_owned());
                }
                ["EQ_LABEL", one, other] => {
                    rules.equal_labels.insert(sorted_pair(one, other));
                }
                ["EQ_WORD", one, other] => {
                    rules.equal_words.insert(sorted_pair(one, other));
                }
                _ => {
                    let message =
                        format!("{file}:{number}: this is no EVALB parameter that pipe knows");
                    let remedy =
                        "write LABELED 0 or 1, DELETE_LABEL A, EQ_LABEL A B or EQ_WORD a b";
                    return Err(Error::usage(message).remedy(remedy));
                }
            }
        }
        Ok(rules)
    }

    pub(super) fn signature(&self) -> String {
        if *self == Self::default() {
            return "evalb|params:collins".to_owned();
        }
        let rules = serde_json::json!([
            self.labelled,
            self.deleted,
            self.equal_labels,
            self.equal_words
        ]);
        format!("evalb|params:{}", Digest::of(rules.to_string()).short())
    }

    /// Counts the brackets of one sentence.
    pub(super) fn counts(&self, hypothesis: &str, references: &[String]) -> Result<BracketCounts> {
        let [reference] = references else {
            return Err(Error::usage("`brackets` takes one reference"));
        };
        let Some(gold) = Tree::parse(reference) else {
            let start: String = reference.chars().take(60).collect();
            return Err(Error::usage(format!("the reference {start:?} is no tree"))
                .remedy("`brackets` scores Penn-style trees"));
        };
        let Some(mut predicted) = Tree::parse(hypothesis) else {
            return Ok(BracketCounts::default());
        };
        borrow_gold_tags(&mut predicted, &gold);
        let gold = self.constituents(&gold);
        let predicted = self.constituents(&predicted);
        if predicted.words.is_empty() || !self.are_same_words(&gold.words, &predicted.words) {
            return Ok(BracketCounts::default());
        }
        Ok(BracketCounts {
            matching: self.count_matches(&gold.brackets, &predicted.brackets),
            gold: gold.brackets.len() as i64,
            predicted: predicted.brackets.len() as i64,
            sentences: 1,
        })
    }

    fn are_same_words(&self, gold: &[&str], predicted: &[&str]) -> bool {
        let mut pairs = gold.iter().zip(predicted);
        gold.len() == predicted.len()
            && pairs.all(|(one, other)| are_equal(&self.equal_words, one, other))
    }

    fn constituents<'a>(&self, tree: &Tree<'a>) -> Constituents<'a> {
        let mut words = Vec::new();
        let mut brackets = Vec::new();
        let mut open_starts = Vec::new();
        for item in &tree.items {
            match *item {
                Item::Open(_) => open_starts.push(words.len()),
                Item::Word { tag, .. } if self.deleted.contains(tag) => {}
                Item::Word { text, .. } => words.push(text),
                Item::Close(label) => {
                    let span = open_starts.pop().unwrap_or_default()..words.len();
                    let label = category(label);
                    if !span.is_empty() && !self.is_deleted_label(label) {
                        brackets.push(Bracket { span, label });
                    }
                }
            }
        }
        Constituents { words, brackets }
    }

    fn is_deleted_label(&self, label: &str) -> bool {
        self.deleted
            .iter()
            .any(|deleted| are_equal(&self.equal_labels, deleted, label))
    }

    /// Pairs gold brackets with predicted ones, each of which may be used once.
    fn count_matches(&self, gold: &[Bracket], predicted: &[Bracket]) -> i64 {
        let mut unmatched = HashMap::<(&Range<usize>, &str), usize>::new();
        for bracket in predicted {
            let label = self.compared_label(bracket);
            *unmatched.entry((&bracket.span, label)).or_default() += 1;
        }
        let mut matches = 0;
        for bracket in gold {
            for label in self.labels_equal_to(self.compared_label(bracket)) {
                if let Some(count @ 1..) = unmatched.get_mut(&(&bracket.span, label)) {
                    *count -= 1;
                    matches += 1;
                    break;
                }
            }
        }
        matches
    }

    fn compared_label<'a>(&self, bracket: &Bracket<'a>) -> &'a str {
        if self.labelled { bracket.label } else { "" }
    }

    /// Returns a label, and then those that the rules make equal to it.
    fn labels_equal_to<'a>(&'a self, label: &'a str) -> Vec<&'a str> {
        let mut labels = vec![label];
        for [one, other] in &self.equal_labels {
            if one == label {
                labels.push(other);
            } else if other == label {
                labels.push(one);
            }
        }
        labels
    }
}

/// Gives the gold tags to a tree that has only `XX`, since punctuation is deleted by its tag.
fn borrow_gold_tags<'a>(predicted: &mut Tree<'a>, gold: &Tree<'a>) {
    if predicted.tagged_words().any(|(tag, _)| tag != ANY_TAG) {
        return;
    }
    let mut gold_tags = gold
        .tagged_words()
        .map(|(tag, _)| tag)
        .filter(|tag| *tag != TRACE);
    for item in &mut predicted.items {
        if let Item::Word { tag, .. } = item {
            *tag = gold_tags.next().unwrap_or(ANY_TAG);
        }
    }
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
            let counts = Counts::from(Evalb::default().counts(found, &gold).unwrap());
            assert_eq!(counts[..4], expected, "{found}");
        }
    }

    fn parse(text: &str) -> Result<Evalb> {
        let lines: Vec<_> = text.lines().map(str::to_owned).collect();
        Evalb::parse(&lines, "x.prm")
    }

    #[test]
    fn a_parameter_file_replaces_them() {
        let unlabelled = parse("## note\n\nLABELED 0\nDEBUG 1\nEQ_WORD b a").unwrap();
        let gold = ["(A (X a))".to_owned()];
        let counts = Counts::from(unlabelled.counts("(TOP (B (X b)))", &gold).unwrap());
        assert_eq!(counts[..4], [1, 1, 2, 1]);
        assert_ne!(unlabelled.signature(), Evalb::default().signature());
        assert!(parse("\n").is_err());
        let error = parse("LABELED 1\nEQ_LABEL A").err().unwrap();
        assert!(error.message.starts_with("x.prm:2: "));
    }
}

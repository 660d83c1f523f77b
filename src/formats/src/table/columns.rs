//! Finds the two sides among a table's column names.

use std::sync::Arc;

use pipe_messages::{Error, Result, words};

use super::Record;
use crate::language;
use crate::row::on_one_line;
use crate::{Column, Fault, Language, Request, Row};

const SOURCE_WORDS: &[&str] = &["source", "src", "input", "original"];
const TARGET_WORDS: &[&str] = &[
    "target",
    "tgt",
    "trg",
    "translation",
    "translated",
    "output",
];
const REFERENCE_WORDS: &[&str] = &["reference", "references", "ref", "refs"];
const TEXT_WORDS: &[&str] = &["text", "sentence", "segment", "string", "content"];
const LANGUAGE_WORDS: &[&str] = &["lang", "language", "locale"];

pub type HoldText<'a> = &'a dyn Fn(usize) -> bool;

pub struct Columns {
    pub source: usize,
    /// The target, then further references.
    pub targets: Vec<usize>,
    labels: Labels,
}

/// The columns that give each row's languages, in a table that mixes several pairs.
#[derive(Default)]
struct Labels {
    sides: [Option<usize>; 2],
    pair: Option<usize>,
}

impl Columns {
    pub fn at(source: usize, targets: Vec<usize>) -> Self {
        Self {
            source,
            targets,
            labels: Labels::default(),
        }
    }

    /// None if these names are no header. A nested field is named `outer.inner`.
    ///
    /// Where several names fit, those columns win that `hold_text`.
    pub fn find(
        names: &[&str],
        hold_text: HoldText,
        file: &str,
        request: &Request,
    ) -> Result<Option<Self>> {
        let [sources, targets] = [0, 1].map(|side| by_language(names, side, hold_text, request));
        let labels = if sources.is_empty() && targets.is_empty() {
            Labels::find(names)
        } else {
            Labels::default()
        };
        if let Some(wanted) = &request.hints.columns {
            let found: Option<Vec<_>> = wanted
                .iter()
                .map(|column| position(names, column))
                .collect();
            return Ok(found.map(|found| Self {
                source: found[0],
                targets: found[1..].to_vec(),
                labels,
            }));
        }
        let by_role = |role| {
            (0..names.len()).filter(move |column| has_role(names[*column], role, TEXT_WORDS))
        };
        let or_else = |found: Vec<usize>, others: Vec<usize>| {
            if found.is_empty() {
                best(others, hold_text)
            } else {
                found
            }
        };
        let only_text = |column: &usize| {
            TEXT_WORDS.contains(&inner(names[*column]).trim().to_lowercase().as_str())
        };
        let sources = or_else(
            sources,
            by_role(SOURCE_WORDS)
                .chain((0..names.len()).filter(only_text))
                .collect(),
        );
        let (targets, references) = (
            or_else(targets, by_role(TARGET_WORDS).collect()),
            by_role(REFERENCE_WORDS).collect::<Vec<_>>(),
        );
        let pairs = sources
            .iter()
            .flat_map(|source| targets.iter().map(move |target| [*source, *target]));
        let twins: Vec<_> = pairs
            .filter(|[source, target]| are_twins(names[*source], names[*target]))
            .collect();
        let ambiguous = |side: usize, one: usize, other: usize| {
            let (one, other, language) = (names[one], names[other], &request.languages[side]);
            Err(Error::usage(format!(
                "{file} has two columns for {language}: `{one}` and `{other}`"
            ))
            .remedy("set `columns` to the source's and the target's names or numbers"))
        };
        let (source, targets) = match (&sources[..], &targets[..], &twins[..]) {
            ([], ..) => return Ok(None),
            (_, [], _) if references.is_empty() => return Ok(None),
            ([source], [], _) => (*source, references),
            ([source], [target], _) | (.., [[source, target]]) => (*source, vec![*target]),
            ([one, other, ..], ..) => return ambiguous(0, *one, *other),
            (_, [one, other, ..], _) => return ambiguous(1, *one, *other),
        };
        Ok(Some(Self {
            source,
            targets,
            labels,
        }))
    }

    /// For formats whose columns always have names.
    pub fn require(
        names: &[&str],
        hold_text: HoldText,
        file: &str,
        request: &Request,
    ) -> Result<Self> {
        Self::find(names, hold_text, file, request)?
            .ok_or_else(|| Self::missing(names, file, request))
    }

    pub fn sides(&self) -> [usize; 2] {
        [self.source, self.targets[0]]
    }

    pub fn missing(names: &[&str], file: &str, request: &Request) -> Error {
        let shown: Vec<String> = names
            .iter()
            .take(24)
            .map(|name| name.chars().take(40).collect())
            .collect();
        let absent = request
            .hints
            .columns
            .iter()
            .flatten()
            .find(|column| position(names, column).is_none());
        match absent {
            Some(Column::Name(name)) => Error::usage(format!("{file} has no column `{name}`"))
                .remedy(words::suggest(name, shown)),
            Some(Column::Number(number)) => Error::usage(format!("{file} has no column {number}"))
                .remedy("`columns` count from 1"),
            None => {
                let languages = request.both_languages();
                Error::usage(format!("{file} has no columns for {languages} among `{}`", shown.join("`, `")))
                    .remedy("check the languages, or set `columns` to the source's and the target's names or numbers")
            }
        }
    }

    /// Every column that [`Self::row`] looks at.
    pub fn used(&self) -> impl Iterator<Item = usize> {
        let labels = self
            .labels
            .sides
            .into_iter()
            .chain([self.labels.pair])
            .flatten();
        [self.source]
            .into_iter()
            .chain(self.targets.clone())
            .chain(labels)
    }

    pub fn are_filled(&self, record: &Record) -> bool {
        self.sides()
            .iter()
            .all(|column| !record.cell(*column).trim().is_empty())
    }

    pub fn row(&self, record: Record, file: &Arc<str>, request: &Request) -> Row {
        let text = |column: &usize| record.cells.get(*column)?.clone().map(on_one_line);
        let further = self.targets[1..]
            .iter()
            .filter_map(text)
            .filter(|reference| !reference.trim().is_empty());
        let (source, target) = (text(&self.source), text(&self.targets[0]));
        let row = match Language::are_reversed(request.languages, self.labels.of(&record)) {
            Some(true) => Row::new(file, record.line, target, source),
            Some(false) => Row::new(file, record.line, source, target.into_iter().chain(further)),
            None => Row::new(file, record.line, source, target).with(Some(Fault::OtherLanguage)),
        };
        row.with(record.fault)
    }
}

impl Labels {
    fn find(names: &[&str]) -> Self {
        let side = |role| {
            names
                .iter()
                .position(|name| has_role(name, role, LANGUAGE_WORDS) && !has_role(name, role, &[]))
        };
        let is_pair = |name: &&str| {
            let letters: String = language::words(name).collect();
            ["lp", "langpair", "languagepair"].contains(&letters.to_lowercase().as_str())
        };
        Self {
            sides: [side(SOURCE_WORDS), side(TARGET_WORDS)],
            pair: names.iter().position(is_pair),
        }
    }

    fn of<'a>(&self, record: &'a Record) -> [Option<&'a str>; 2] {
        let label = |column: Option<usize>| {
            column
                .map(|column| record.cell(column))
                .filter(|label| !label.is_empty())
        };
        let pair = label(self.pair)
            .and_then(|pair| pair.split_once('-'))
            .unzip();
        [
            label(self.sides[0]).or(pair.0),
            label(self.sides[1]).or(pair.1),
        ]
    }
}

fn inner(name: &str) -> &str {
    name.rsplit_once('.')
        .filter(|(outer, _)| !outer.contains(' '))
        .map_or(name, |(_, inner)| inner)
}

fn position(names: &[&str], column: &Column) -> Option<usize> {
    match column {
        Column::Number(number) => (*number <= names.len()).then(|| number - 1),
        Column::Name(wanted) => {
            let is_like = |name: &str| name.trim().to_lowercase() == wanted.to_lowercase();
            let exact = names.iter().position(|name| name == wanted);
            exact.or_else(|| {
                names
                    .iter()
                    .position(|name| is_like(name) || is_like(inner(name)))
            })
        }
    }
}

/// The columns that name a side's language most plainly.
fn by_language(names: &[&str], side: usize, hold_text: HoldText, request: &Request) -> Vec<usize> {
    let likeness = |column: &usize| {
        Language::side_of(request.languages, inner(names[*column]))
            .filter(|found| found.0 == side)
            .map(|found| found.1)
    };
    let found = best(
        (0..names.len())
            .filter(|column| likeness(column).is_some())
            .collect(),
        hold_text,
    );
    let plainest = found.iter().map(likeness).max();
    found
        .into_iter()
        .filter(|column| Some(likeness(column)) == plainest)
        .collect()
}

fn best(mut columns: Vec<usize>, hold_text: HoldText) -> Vec<usize> {
    if columns.len() > 1 && columns.iter().any(|column| hold_text(*column)) {
        columns.retain(|column| hold_text(*column));
    }
    columns
}

/// `src_text` and `tgt_text`
fn are_twins(source: &str, target: &str) -> bool {
    let (source, target) = (source.to_lowercase(), target.to_lowercase());
    let roles = [
        ("source", "target"),
        ("src", "tgt"),
        ("src", "trg"),
        ("input", "output"),
    ];
    roles
        .iter()
        .any(|(one, other)| source.contains(one) && source.replace(one, other) == target)
}

/// Whether a name could head a column of any corpus: `sentence2`, `Target text`.
pub fn is_generic(name: &str) -> bool {
    [SOURCE_WORDS, TARGET_WORDS, REFERENCE_WORDS, TEXT_WORDS]
        .iter()
        .any(|role| has_role(name, role, TEXT_WORDS))
}

/// `Source text`, `ref_2`, `references.1`
fn has_role(name: &str, role: &[&str], beside: &[&str]) -> bool {
    let name = name.to_lowercase();
    let own = if inner(&name).parse::<usize>().is_ok() {
        &name
    } else {
        inner(&name)
    };
    let words = || {
        language::words(own).map(|word| word.trim_end_matches(|mark: char| mark.is_ascii_digit()))
    };
    let joined = |word: &str| {
        role.iter().any(|role| {
            word.strip_prefix(role)
                .is_some_and(|rest| beside.contains(&rest))
        })
    };
    let is_role = |word: &str| role.contains(&word) || joined(word);
    words().any(is_role)
        && words().all(|word| is_role(word) || beside.contains(&word) || word.len() <= 1)
}

//! Finds the two sides among a table's column names, and makes rows of its records.

use std::sync::Arc;

use pipe_messages::{Error, Result, words};

use super::column_names::{self, REFERENCE, SOURCE, TARGET, names_text_of, position};
use super::labels::LabelColumns;
use super::record::Record;
use crate::hints::Column;
use crate::language::{Language, Likeness};
use crate::request::Request;
use crate::row::{Fault, Row, on_one_line};
use crate::side::{Direction, Side};

/// Returns whether the column with an index holds sentences.
pub type HoldsText<'a> = &'a dyn Fn(usize) -> bool;

/// The indices of the columns that rows are made of.
pub struct Columns {
    pub source: usize,
    /// The target comes first, and then any further references.
    pub targets: Vec<usize>,
    labels: LabelColumns,
}

impl Columns {
    /// Takes the first of `indices` as the source, and the others as the target and references.
    pub fn at(indices: &[usize]) -> Self {
        Self {
            source: indices[0],
            targets: indices[1..].to_vec(),
            labels: LabelColumns::default(),
        }
    }

    /// Finds the sides by the setting `columns`, by language or by role. It returns `None` if
    /// `names` lack a side, and an error if they are ambiguous.
    ///
    /// A nested field is named `outer.inner`. Where several names fit, a column with text wins.
    pub fn find(
        names: &[&str],
        holds_text: HoldsText,
        file: &str,
        request: &Request,
    ) -> Result<Option<Self>> {
        let search = Search {
            names,
            holds_text,
            file,
            request,
        };
        let sources = search.by_language(Side::Source);
        let targets = search.by_language(Side::Target);
        let names_a_language = !sources.is_empty() || !targets.is_empty();

        let indices = match &request.hints.columns {
            Some(wanted) => wanted
                .iter()
                .map(|column| position(names, column))
                .collect(),
            None => search.choose(sources, targets)?,
        };
        let Some(indices) = indices else {
            return Ok(None);
        };
        let mut columns = Self::at(&indices);
        // A file without a name is only being probed.
        if request.hints.columns.is_none() && !file.is_empty() {
            let labels = columns
                .sides()
                .map(|column| column_names::innermost(names[column]));
            request.warn_of_scripts(labels, file);
        }
        if !names_a_language {
            columns.labels = LabelColumns::find(names);
        }
        Ok(Some(columns))
    }

    /// Is [`Self::find`] for formats whose columns always have names, so that none is an error.
    pub fn require(
        names: &[&str],
        holds_text: HoldsText,
        file: &str,
        request: &Request,
    ) -> Result<Self> {
        Self::find(names, holds_text, file, request)?
            .ok_or_else(|| missing_columns(names, file, request))
    }

    /// Returns the source's and the target's column.
    pub fn sides(&self) -> [usize; 2] {
        [self.source, self.targets[0]]
    }

    /// Returns every column that [`Self::row`] looks at.
    pub fn used(&self) -> Vec<usize> {
        let mut used = vec![self.source];
        used.extend(&self.targets);
        used.extend(self.labels.indices());
        used
    }

    pub fn has_both_sides(&self, record: &Record) -> bool {
        self.sides().iter().all(|column| record.is_filled(*column))
    }

    /// Makes a row of a record, in the requested direction.
    pub fn row(&self, record: Record, file: &Arc<str>, request: &Request) -> Row {
        let text = |column: usize| record.cells.get(column)?.clone().map(on_one_line);
        let source = text(self.source);
        let target = text(self.targets[0]);
        let more_references = self.targets[1..]
            .iter()
            .filter_map(|column| text(*column))
            .filter(|reference| !reference.trim().is_empty());

        let line = record.line;
        let labels = self.labels.languages_of(&record);
        let row = match Language::direction(request.languages, labels) {
            Direction::Forward => Row::new(
                file,
                line,
                source,
                target.into_iter().chain(more_references),
            ),
            Direction::Reversed => Row::new(file, line, target, source),
            Direction::Unrelated => {
                Row::new(file, line, source, target).with_fault(Some(Fault::OtherLanguage))
            }
        };
        row.with_fault(record.fault)
    }
}

/// Returns the error for a table whose column `names` lack a side, or a column that the user gave.
pub fn missing_columns(names: &[&str], file: &str, request: &Request) -> Error {
    // The "names" may be a row of long sentences, so they are cut short.
    let shorten = |name: &&str| name.chars().take(40).collect();
    let shown: Vec<String> = names.iter().take(24).map(shorten).collect();
    let mut wanted = request.hints.columns.iter().flatten();
    match wanted.find(|column| position(names, column).is_none()) {
        Some(Column::Name(name)) => Error::usage(format!("{file} has no column `{name}`"))
            .remedy(words::suggest(name, shown)),
        Some(Column::Number(number)) => {
            Error::usage(format!("{file} has no column {number}")).remedy("`columns` count from 1")
        }
        None => {
            let languages = request.both_languages();
            let shown = shown.join("`, `");
            let problem = format!("{file} has no columns for {languages} among `{shown}`");
            Error::usage(problem).remedy(
                "check the languages, or set `columns` to the source's and the target's names or \
                 numbers",
            )
        }
    }
}

/// A search for the sides among one list of column names.
struct Search<'a> {
    names: &'a [&'a str],
    holds_text: HoldsText<'a>,
    file: &'a str,
    request: &'a Request<'a>,
}

impl Search<'_> {
    /// Returns the columns that name a side's language most plainly.
    fn by_language(&self, side: Side) -> Vec<usize> {
        let likeness = |name: &str| {
            let name = column_names::innermost(name);
            let (named_side, likeness) = Language::side_of(self.request.languages, name)?;
            (named_side == side).then_some(likeness)
        };
        let mut columns = self.prefer_text(self.matching(|name| likeness(name).is_some()));
        let likeness_of = |column: &usize| likeness(self.names[*column]);
        // A column `No` that holds no text numbers the rows, and is not Norwegian.
        columns.retain(|column| {
            likeness_of(column) != Some(Likeness::Related) || (self.holds_text)(*column)
        });
        let plainest = columns.iter().map(likeness_of).max().flatten();
        columns.retain(|column| likeness_of(column) == plainest);
        columns
    }

    /// Returns the source's column followed by the target's or the references'.
    ///
    /// `sources` and `targets` were found by language. A side that was not is looked for by role.
    fn choose(
        &self,
        mut sources: Vec<usize>,
        mut targets: Vec<usize>,
    ) -> Result<Option<Vec<usize>>> {
        if sources.is_empty() {
            let mut by_role = self.matching(|name| names_text_of(name, SOURCE));
            by_role.extend(self.matching(column_names::is_plain_text));
            sources = self.prefer_text(by_role);
        }
        if targets.is_empty() {
            targets = self.prefer_text(self.matching(|name| names_text_of(name, TARGET)));
        }
        let references = self.matching(|name| names_text_of(name, REFERENCE));

        if sources.is_empty() || (targets.is_empty() && references.is_empty()) {
            return Ok(None);
        }
        if sources.len() == 1 && targets.len() <= 1 {
            let translations = if targets.is_empty() {
                references
            } else {
                targets
            };
            return Ok(Some([sources, translations].concat()));
        }
        if let [pair] = self.counterparts(&sources, &targets)[..] {
            return Ok(Some(pair.to_vec()));
        }
        if sources.len() > 1 {
            Err(self.ambiguous(Side::Source, &sources))
        } else {
            Err(self.ambiguous(Side::Target, &targets))
        }
    }

    fn matching(&self, fits: impl Fn(&str) -> bool) -> Vec<usize> {
        let columns = 0..self.names.len();
        columns.filter(|column| fits(self.names[*column])).collect()
    }

    /// Of several columns, keeps those that hold text, if there are any.
    fn prefer_text(&self, mut columns: Vec<usize>) -> Vec<usize> {
        let holds_text = |column: &usize| (self.holds_text)(*column);
        if columns.len() > 1 && columns.iter().any(holds_text) {
            columns.retain(holds_text);
        }
        columns
    }

    /// Returns each source and target whose names differ only in their role.
    fn counterparts(&self, sources: &[usize], targets: &[usize]) -> Vec<[usize; 2]> {
        let mut pairs = Vec::new();
        for &source in sources {
            for &target in targets {
                if column_names::are_counterparts(self.names[source], self.names[target]) {
                    pairs.push([source, target]);
                }
            }
        }
        pairs
    }

    fn ambiguous(&self, side: Side, columns: &[usize]) -> Error {
        let file = self.file;
        let language = &self.request.languages[side.index()];
        let one = self.names[columns[0]];
        let other = self.names[columns[1]];
        let problem = format!("{file} has two columns for {language}: `{one}` and `{other}`");
        Error::usage(problem)
            .remedy("set `columns` to the source's and the target's names or numbers")
    }
}

//! What every reader produces.

use std::sync::Arc;

use pipe_messages::Result;

/// One record of a file: a sentence pair, and where it stands.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub source: String,
    pub target: String,
    /// The reference translations other than `target`.
    pub more_references: Vec<String>,
    /// The gold tree that `target` linearises. The caller sets it when it parses a treebank's row.
    pub tree: Option<String>,
    /// The file's name. If each side has a file of its own, this is the source's.
    pub file: Arc<str>,
    /// The line where the record starts, from 1. In a spreadsheet or Parquet file, it is the row.
    pub line: u64,
    /// Why the record is no usable pair, if it is not.
    pub fault: Option<Fault>,
}

/// Why a record is no usable pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It has bytes that cannot be decoded.
    InvalidUtf8,
    /// It has surplus cells, is not JSON, or has an unknown XML entity.
    Malformed,
    /// It lacks the source or the target.
    MissingSide,
    /// It is marked as a pair of other languages.
    OtherLanguage,
    /// It is marked `translate="no"`.
    NotToTranslate,
    /// Its translation is marked as new or initial.
    Draft,
    /// It repeats a table's header, or stands above it.
    Header,
}

impl Fault {
    /// Returns the fault's name in the `reason` column of the table of dropped rows.
    pub fn name(self) -> &'static str {
        match self {
            Self::InvalidUtf8 => "invalid_utf8",
            Self::Malformed => "malformed",
            Self::MissingSide => "missing_side",
            Self::OtherLanguage => "other_language",
            Self::NotToTranslate => "not_to_translate",
            Self::Draft => "draft",
            Self::Header => "header",
        }
    }
}

/// The callback that a reader gives each row to. An error from it stops the reader.
pub type OnRow<'a> = &'a mut dyn FnMut(Row) -> Result<()>;

impl Row {
    /// Makes a row whose target is the first of `targets`; the others are further references.
    ///
    /// Without a source or a target, the row has the fault [`Fault::MissingSide`].
    pub fn new(
        file: &Arc<str>,
        line: u64,
        source: Option<String>,
        targets: impl IntoIterator<Item = String>,
    ) -> Self {
        let mut targets = targets.into_iter();
        let target = targets.next();
        let lacks_a_side = source.is_none() || target.is_none();
        Self {
            source: source.unwrap_or_default(),
            target: target.unwrap_or_default(),
            more_references: targets.collect(),
            tree: None,
            file: Arc::clone(file),
            line,
            fault: lacks_a_side.then_some(Fault::MissingSide),
        }
    }

    /// Replaces the row's fault with `fault`, if that is set.
    pub(crate) fn with_fault(mut self, fault: Option<Fault>) -> Self {
        self.fault = fault.or(self.fault);
        self
    }
}

/// Replaces each line break in a sentence, and the indentation around it, with a space.
pub fn on_one_line(text: String) -> String {
    if !text.contains('\n') {
        return text;
    }
    let lines: Vec<&str> = text
        .split('\n')
        .map(str::trim_ascii)
        .filter(|line| !line.is_empty())
        .collect();
    lines.join(" ")
}

use std::sync::Arc;

use pipe_messages::Result;

/// One record of a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub source: String,
    pub target: String,
    pub more_references: Vec<String>,
    /// Once a treebank's record is parsed: the gold tree, of which `target` is the sequence.
    pub tree: Option<String>,
    /// Of two files, the source's.
    pub file: Arc<str>,
    /// Where the record starts, from 1. In a spreadsheet or Parquet file, its row.
    pub line: u64,
    pub fault: Option<Fault>,
}

/// Why a record is no usable pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    InvalidUtf8,
    Malformed,
    MissingSide,
    OtherLanguage,
    NotToTranslate,
    Header,
}

impl Fault {
    /// As in the `reason` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::InvalidUtf8 => "invalid_utf8",
            Self::Malformed => "malformed",
            Self::MissingSide => "missing_side",
            Self::OtherLanguage => "other_language",
            Self::NotToTranslate => "not_to_translate",
            Self::Header => "header",
        }
    }
}

pub type Take<'a> = &'a mut dyn FnMut(Row) -> Result<()>;

impl Row {
    /// The first of the `targets` is the main one.
    pub fn new(
        file: &Arc<str>,
        line: u64,
        source: Option<String>,
        targets: impl IntoIterator<Item = String>,
    ) -> Self {
        let mut targets = targets.into_iter();
        let target = targets.next();
        Self {
            fault: (source.is_none() || target.is_none()).then_some(Fault::MissingSide),
            source: source.unwrap_or_default(),
            target: target.unwrap_or_default(),
            more_references: targets.collect(),
            tree: None,
            file: Arc::clone(file),
            line,
        }
    }

    /// A given fault explains more than a missing side does.
    pub(crate) fn with(self, fault: Option<Fault>) -> Self {
        Self {
            fault: fault.or(self.fault),
            ..self
        }
    }
}

/// A sentence is one line: each line break, with the indentation around it, becomes a space.
pub fn on_one_line(text: String) -> String {
    if !text.contains('\n') {
        return text;
    }
    text.split('\n')
        .map(str::trim_ascii)
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

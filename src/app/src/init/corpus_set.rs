//! Reads one set of a corpus, and counts what is in it.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::atomic::Ordering;

use pipe_formats::{Part, Request, Row};
use pipe_messages::{Error, Result, words};

/// This much text is enough to tell its language by.
const SAMPLE_BYTES: usize = 4000;

/// Files that become one set of the `corpus` step. It is displayed as `a.en and a.de (text): 48
/// pairs, 2 empty`.
#[derive(Default)]
pub struct CorpusSet {
    /// Its files, folders or patterns, as the user wrote them.
    pub files: Vec<String>,
    /// The files and the format of its first part, and how many more parts it has.
    pub description: String,
    /// How many usable pairs it has.
    pub pairs: u64,
    /// The size of those pairs, on both sides together.
    pub bytes: u64,
    /// How many records are not usable pairs, by the reason.
    pub unusable: BTreeMap<&'static str, u64>,
    /// Its first usable pair.
    pub first_pair: Option<SentencePair>,
    /// The beginning of the source's text, and that of the target's.
    pub(super) samples: [String; 2],
}

/// A sentence and its translation.
pub struct SentencePair {
    pub source: String,
    pub target: String,
}

impl CorpusSet {
    /// Reads `parts`, of which there is at least one. It fails if they have no usable pair.
    pub(super) fn read(files: Vec<String>, parts: &[Part], request: &Request) -> Result<Self> {
        let description = match parts.len() {
            1 => parts[0].to_string(),
            count => format!("{} and {} more", parts[0], count - 1),
        };
        let mut set = Self {
            files,
            description,
            ..Self::default()
        };
        for part in parts {
            part.read(request, &mut |row| {
                if request.stop.load(Ordering::Relaxed) {
                    return Err(Error::interrupted("interrupted"));
                }
                set.add(row);
                Ok(())
            })?;
        }
        if set.pairs == 0 {
            return Err(Error::usage(&set).remedy("check the files and the languages"));
        }
        Ok(set)
    }

    fn add(&mut self, row: Row) {
        if let Some(reason) = why_unusable(&row) {
            *self.unusable.entry(reason).or_default() += 1;
            return;
        }
        self.pairs += 1;
        self.bytes += (row.source.len() + row.target.len()) as u64;
        extend_sample(&mut self.samples[0], &row.source);
        extend_sample(&mut self.samples[1], &row.target);
        self.first_pair.get_or_insert(SentencePair {
            source: row.source,
            target: row.target,
        });
    }
}

impl Display for CorpusSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = words::count(self.pairs, "pair");
        write!(formatter, "{}: {pairs}", self.description)?;
        for (reason, count) in &self.unusable {
            write!(formatter, ", {} {reason}", words::number(count))?;
        }
        Ok(())
    }
}

fn why_unusable(row: &Row) -> Option<&'static str> {
    if let Some(fault) = row.fault {
        return Some(fault.name());
    }
    let is_empty = row.source.trim().is_empty() || row.target.trim().is_empty();
    is_empty.then_some("empty")
}

fn extend_sample(sample: &mut String, sentence: &str) {
    if sample.len() < SAMPLE_BYTES {
        sample.extend(sentence.chars().take(SAMPLE_BYTES));
        sample.push(' ');
    }
}

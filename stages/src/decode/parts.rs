//! Saves and reloads the translations of a range of rows.
//!
//! Each part is an entry of the saved state that is named `START-END`, after its rows.

use std::fs;
use std::path::Path;

use pipe_contract::SavedState;
use pipe_hash::keyed;
use pipe_messages::{Error, OnPath, Result};
use serde::{Deserialize, Serialize};

const FILE: &str = "part.json";

/// One translation of a sentence.
pub struct Candidate {
    pub text: String,
    pub log_prob: f64,
}

/// What the search found for one sentence.
pub struct Decoded {
    pub best: Candidate,
    /// The rest of the n-best list, best first.
    pub runners_up: Vec<Candidate>,
    pub reached_length_cap: bool,
}

/// How `part.json` stores a [`Decoded`]: as `[text, log_prob, [[text, log_prob], …], cut]`.
#[derive(Serialize, Deserialize)]
struct Stored(
    String,
    f64,
    #[serde(default)] Vec<(String, f64)>,
    #[serde(default)] bool,
);

impl From<&Decoded> for Stored {
    fn from(decoded: &Decoded) -> Self {
        let best = &decoded.best;
        let runners_up = decoded
            .runners_up
            .iter()
            .map(|candidate| (candidate.text.clone(), candidate.log_prob));
        Self(
            best.text.clone(),
            best.log_prob,
            runners_up.collect(),
            decoded.reached_length_cap,
        )
    }
}

impl From<Stored> for Decoded {
    fn from(Stored(text, log_prob, runners_up, reached_length_cap): Stored) -> Self {
        let runners_up = runners_up
            .into_iter()
            .map(|(text, log_prob)| Candidate { text, log_prob });
        Self {
            best: Candidate { text, log_prob },
            runners_up: runners_up.collect(),
            reached_length_cap,
        }
    }
}

/// Saves the translations of the rows from `start` on as one part.
pub fn save(saved_state: &dyn SavedState, start: usize, part: &[Decoded]) -> Result<()> {
    let stored: Vec<Stored> = part.iter().map(Stored::from).collect();
    let draft = saved_state.draft()?;
    fs::write(draft.join(FILE), keyed(&stored).to_string()).writing(&draft)?;
    let end = start + part.len();
    saved_state.publish(&draft, &format!("{start}-{end}"))
}

/// Returns the longest part among the entries `names` that begins at row `start`, or `None` if
/// there is none or it is damaged.
pub fn load(
    saved_state: &dyn SavedState,
    names: &[String],
    start: usize,
) -> Result<Option<Vec<Decoded>>> {
    let Some(entry) = longest_from(names, start) else {
        return Ok(None);
    };
    match saved_state.open(entry.name)? {
        Some(folder) => Ok(Some(read(&folder)?)),
        None => Ok(None),
    }
}

/// Returns how many rows at the start of the table have their translations saved.
pub fn saved_rows(saved_state: &dyn SavedState) -> Result<usize> {
    let names = saved_state.names()?;
    let mut rows = 0;
    while let Some(entry) = longest_from(&names, rows)
        && saved_state.peek(entry.name).is_some()
    {
        rows = entry.end;
    }
    Ok(rows)
}

fn read(folder: &Path) -> Result<Vec<Decoded>> {
    let path = folder.join(FILE);
    let bytes = fs::read(&path).reading(&path)?;
    let stored: Vec<Stored> = serde_json::from_slice(&bytes).map_err(Error::failure)?;
    Ok(stored.into_iter().map(Decoded::from).collect())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry<'a> {
    /// The row after the part's last.
    end: usize,
    name: &'a str,
}

/// Finds the entry that reaches furthest from row `start`. There can be several, since runs may
/// differ in `save_every`.
fn longest_from(names: &[String], start: usize) -> Option<Entry<'_>> {
    let prefix = format!("{start}-");
    let entries = names.iter().filter_map(|name| {
        let end = name.strip_prefix(&prefix)?.parse().ok()?;
        Some(Entry { end, name })
    });
    entries.max()
}

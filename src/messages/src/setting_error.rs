//! Mistakes in a step's settings, worded for the person who wrote the pipeline file.

use std::fmt::Display;

use crate::words::suggest;

/// A mistake in one setting. The runner adds the step, the file and the line.
#[derive(Debug)]
pub struct SettingError {
    /// The setting's path below its step, such as `["model", "heads"]`.
    pub path: Vec<String>,
    /// What is wrong with the setting.
    pub problem: String,
    /// What the user can do about it.
    pub remedy: Option<String>,
}

impl SettingError {
    /// The problem of a setting that its stage does not have.
    pub const UNKNOWN: &str = "unknown setting";

    /// Returns an error for the setting at a path such as `model.heads`.
    pub fn new(dotted_path: &str, problem: impl Display) -> Self {
        Self {
            path: dotted_path.split('.').map(str::to_owned).collect(),
            problem: problem.to_string(),
            remedy: None,
        }
    }

    /// Sets what the user can do about the mistake.
    pub fn remedy(self, remedy: impl Display) -> Self {
        Self {
            remedy: Some(remedy.to_string()),
            ..self
        }
    }

    /// Fails with `problem` for the setting at `dotted_path`, unless the condition `holds`.
    pub fn unless(holds: bool, dotted_path: &str, problem: impl Display) -> Result<(), Self> {
        if holds {
            Ok(())
        } else {
            Err(Self::new(dotted_path, problem))
        }
    }

    /// Rewords serde's message, which speaks of fields, variants and Rust's types.
    pub fn from_serde(error: &serde_path_to_error::Error<serde_json::Error>) -> Self {
        let message = error.inner().to_string();
        let path = error.path().to_string();
        // serde quotes names in backticks: first the one at fault, then those that it expected.
        let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        match quoted.as_slice() {
            [wrong, known @ ..] if message.starts_with("unknown field") => {
                Self::new(&path, Self::UNKNOWN).remedy(suggest(wrong, known))
            }
            [wrong, known @ ..] if message.starts_with("unknown variant") => {
                Self::new(&path, format!("unknown value `{wrong}`")).remedy(suggest(wrong, known))
            }
            [name] if message.starts_with("missing field") => {
                Self::new(&path, format!("`{name}` is missing"))
            }
            _ => Self::new(&path, reword_mismatch(&message).unwrap_or(message)),
        }
    }
}

/// Rewords a message of the form `invalid type: FOUND, expected TYPE`.
fn reword_mismatch(message: &str) -> Option<String> {
    let (_, mismatch) = message.strip_prefix("invalid ")?.split_once(": ")?;
    let (found, expected) = mismatch
        .rsplit_once(", expected ")
        .unwrap_or((mismatch, "another kind of value"));
    Some(format!(
        "expected {}, found {}",
        plain_type(expected),
        plain_type(found)
    ))
}

/// Returns the words that a TOML user knows for one of serde's descriptions of a type.
fn plain_type(description: &str) -> &str {
    match description {
        "usize" | "u32" | "u64" => "a whole number that is not negative",
        "f32" | "f64" => "a number",
        "a sequence" | "sequence" => "a list",
        "a map" | "map" => "a table",
        "string or map" => "a string",
        _ if description.starts_with("struct ") => "a table",
        _ => description,
    }
}

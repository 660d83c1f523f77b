use std::fmt::Display;

use crate::words::suggest;

/// A mistake in one setting. The runner adds the step, the file and the line.
#[derive(Debug)]
pub struct SettingError {
    /// The setting's place below its step, such as `["model", "heads"]`.
    pub path: Vec<String>,
    pub problem: String,
    pub remedy: Option<String>,
}

impl SettingError {
    pub fn new(dotted_path: &str, problem: impl Display) -> Self {
        Self {
            path: dotted_path.split('.').map(str::to_owned).collect(),
            problem: problem.to_string(),
            remedy: None,
        }
    }

    pub fn remedy(self, remedy: impl Display) -> Self {
        Self {
            remedy: Some(remedy.to_string()),
            ..self
        }
    }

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
        let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        let path = error.path().to_string();
        let at = |problem: &str| Self::new(&path, problem);
        match quoted.as_slice() {
            [wrong, known @ ..] if message.starts_with("unknown field") => {
                at("unknown setting").remedy(suggest(wrong, known))
            }
            [wrong, known @ ..] if message.starts_with("unknown variant") => {
                at(&format!("unknown value `{wrong}`")).remedy(suggest(wrong, known))
            }
            [name] if message.starts_with("missing field") => at(&format!("`{name}` is missing")),
            _ => match message
                .strip_prefix("invalid ")
                .and_then(|rest| rest.split_once(": "))
            {
                Some((_, rest)) => {
                    let (found, expected) = rest
                        .rsplit_once(", expected ")
                        .unwrap_or((rest, "another kind of value"));
                    at(&format!(
                        "expected {}, found {}",
                        plain_type(expected),
                        plain_type(found)
                    ))
                }
                None => at(&message),
            },
        }
    }
}

fn plain_type(rust: &str) -> &str {
    match rust {
        "usize" | "u32" | "u64" => "a whole number that is not negative",
        "f32" | "f64" => "a number",
        "a sequence" | "sequence" => "a list",
        "a map" | "map" => "a table",
        "string or map" => "a string",
        _ if rust.starts_with("struct ") => "a table",
        _ => rust,
    }
}

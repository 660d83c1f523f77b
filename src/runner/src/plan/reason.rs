//! Explains why a step has to run, by comparing it with its last run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use pipe_messages::words;
use pipe_store::Damage;
use serde_json::Value;

/// One reason why a step runs, or may have to. It displays as a phrase for the user.
#[derive(Clone)]
pub enum Reason {
    /// No run of this pipeline has finished the step.
    NeverRun,
    /// The user asked for it with `--force`.
    Forced,
    /// A setting differs from the step's last run.
    Setting {
        /// The setting's dotted path below the step.
        name: String,
        /// Its earlier value, as it is shown.
        from: String,
        /// Its present value, as it is shown.
        to: String,
    },
    /// The input or local file of this name differs from the step's last run.
    Input(String),
    /// The step runs another stage than before, or a corrected version of the same one.
    Stage,
    /// A file of its cached output is missing or has changed.
    Damaged(Damage),
    /// `gc` removed its output, or it was left on a remote. It is needed again.
    Collected,
    /// It reads the step of this name, which has no result yet.
    Waits(String),
    /// Tells what the step can take from its saved state, in the stage's own words.
    Saved(String),
}

impl Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phrase = match self {
            Self::NeverRun => "not run yet".to_owned(),
            Self::Forced => "forced".to_owned(),
            Self::Setting { name, from, to } => format!("{name} {from} -> {to}"),
            Self::Input(name) => format!("input {name} changed"),
            Self::Stage => "the stage changed".to_owned(),
            Self::Damaged(damage) => damage.to_string(),
            Self::Collected => {
                "gc removed its output or it was left on a remote, and it is needed again"
                    .to_owned()
            }
            Self::Waits(step) => format!("waits for {step}"),
            Self::Saved(phrase) => phrase.clone(),
        };
        formatter.write_str(&words::printable(&phrase))
    }
}

impl Reason {
    /// Returns the differences between the documents of two keys.
    pub(super) fn between(before: &Value, after: &Value) -> Vec<Self> {
        if before["stage"] != after["stage"] || before["version"] != after["version"] {
            return vec![Self::Stage];
        }
        let mut reasons = Self::between_settings(&before["settings"], &after["settings"]);
        let has_other_settings = !reasons.is_empty();
        for change in changes(&before["inputs"], &after["inputs"]) {
            // An input usually comes or goes because a setting changed, which says it better.
            // Otherwise a file was added to a folder of data, or removed from it.
            let came_or_went = change.before.is_none() || change.after.is_none();
            if !(came_or_went && has_other_settings) {
                reasons.push(Self::Input(change.path));
            }
        }
        reasons
    }

    /// Returns the differences between two tables of settings.
    pub(super) fn between_settings(before: &Value, after: &Value) -> Vec<Self> {
        let mut reasons = Vec::new();
        for change in changes(before, after) {
            reasons.push(Self::Setting {
                name: change.path,
                from: show(change.before),
                to: show(change.after),
            });
        }
        reasons
    }
}

fn show(value: Option<&Value>) -> String {
    match value {
        None => "unset".to_owned(),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    }
}

/// A value that differs between two tables. It is unset on a side that lacks it.
struct Change<'a> {
    path: String,
    before: Option<&'a Value>,
    after: Option<&'a Value>,
}

/// Returns the values that differ between two nested tables, sorted by their dotted paths.
fn changes<'a>(before: &'a Value, after: &'a Value) -> Vec<Change<'a>> {
    let before = flatten("", before);
    let after = flatten("", after);
    let paths: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let mut changes = Vec::new();
    for path in paths {
        let change = Change {
            path: path.clone(),
            before: before.get(path).copied(),
            after: after.get(path).copied(),
        };
        if change.before != change.after {
            changes.push(change);
        }
    }
    changes
}

/// Returns everything at or below `path` that is not itself a table, by its dotted path.
fn flatten<'a>(path: &str, value: &'a Value) -> BTreeMap<String, &'a Value> {
    let Value::Object(table) = value else {
        return BTreeMap::from([(path.trim_start_matches('.').to_owned(), value)]);
    };
    let mut leaves = BTreeMap::new();
    for (name, value) in table {
        leaves.extend(flatten(&format!("{path}.{name}"), value));
    }
    leaves
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn explain(before: Value, after: Value) -> Vec<String> {
        let reasons = Reason::between(&before, &after);
        reasons.iter().map(Reason::to_string).collect()
    }

    #[test]
    fn a_setting_explains_an_input_that_it_adds() {
        let before = json!({"settings": {"model": {"heads": 2}}, "inputs": {"text": "a"}});
        let after = json!({
            "settings": {"model": {"heads": 4}, "init": "base"},
            "inputs": {"text": "b", "model": "c"},
        });
        assert_eq!(
            explain(before, after),
            [
                "init unset -> base",
                "model.heads 2 -> 4",
                "input text changed"
            ]
        );
    }

    #[test]
    fn a_new_file_in_a_folder_is_a_reason_of_its_own() {
        let before = json!({"inputs": {}});
        let after = json!({"inputs": {"files: data/new.en": "a"}});
        assert_eq!(explain(before, after), ["input files: data/new.en changed"]);
    }

    #[test]
    fn a_new_version_of_the_stage_hides_every_other_difference() {
        let before = json!({"version": 1, "settings": {"beam": 1}});
        let after = json!({"version": 2, "settings": {"beam": 4}});
        assert_eq!(explain(before, after), ["the stage changed"]);
    }
}

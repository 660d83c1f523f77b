use std::collections::BTreeMap;
use std::fmt::{self, Display};

use pipe_messages::words;
use pipe_store::Damage;
use serde_json::Value;

/// Why a step runs, or may.
#[derive(Clone)]
pub enum Reason {
    NeverRun,
    Forced,
    Setting {
        name: String,
        from: String,
        to: String,
    },
    Input(String),
    /// The stage was corrected, or is another one.
    Stage,
    Damaged(Damage),
    Collected,
    Waits(String),
    /// What can be taken from saved work.
    Saved(String),
}

impl Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&words::printable(&match self {
            Self::NeverRun => "not run yet".to_owned(),
            Self::Forced => "forced".to_owned(),
            Self::Setting { name, from, to } => format!("{name} {from} -> {to}"),
            Self::Input(name) => format!("input {name} changed"),
            Self::Stage => "the stage changed".to_owned(),
            Self::Damaged(damage) => damage.to_string(),
            Self::Collected => "gc removed its output, which is needed again".to_owned(),
            Self::Waits(step) => format!("waits for {step}"),
            Self::Saved(what) => what.clone(),
        }))
    }
}

impl Reason {
    /// The differences between two key documents.
    pub(crate) fn between(before: &Value, after: &Value) -> Vec<Self> {
        if ["stage", "version"]
            .iter()
            .any(|field| before[field] != after[field])
        {
            return vec![Self::Stage];
        }
        let settings = Self::between_settings(&before["settings"], &after["settings"]);
        let mut inputs = changes(&before["inputs"], &after["inputs"]);
        // An input that comes or goes follows from a setting, which says it better, or else from a folder's content.
        inputs.retain(|_, sides| settings.is_empty() || sides.iter().all(Option::is_some));
        settings
            .into_iter()
            .chain(inputs.into_keys().map(Self::Input))
            .collect()
    }

    pub(crate) fn between_settings(before: &Value, after: &Value) -> Vec<Self> {
        let shown = |value: Option<&Value>| match value {
            None => "unset".to_owned(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        };
        let reason = |(name, [from, to]): (String, [Option<&Value>; 2])| Self::Setting {
            name,
            from: shown(from),
            to: shown(to),
        };
        changes(before, after).into_iter().map(reason).collect()
    }
}

/// The leaves that differ, by dotted path.
fn changes<'a>(before: &'a Value, after: &'a Value) -> BTreeMap<String, [Option<&'a Value>; 2]> {
    let mut leaves = BTreeMap::<String, [Option<&Value>; 2]>::new();
    let mut open = vec![(String::new(), 0, before), (String::new(), 1, after)];
    while let Some((path, side, value)) = open.pop() {
        match value {
            Value::Object(table) => open.extend(
                table
                    .iter()
                    .map(|(name, value)| (format!("{path}.{name}"), side, value)),
            ),
            leaf => {
                leaves
                    .entry(path.trim_start_matches('.').to_owned())
                    .or_default()[side] = Some(leaf)
            }
        }
    }
    leaves.retain(|_, [before, after]| before != after);
    leaves
}

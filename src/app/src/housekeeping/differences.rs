//! Finds the settings in which two runs differ, whether a flag, a variant or an edit changed them.

use std::collections::BTreeMap;

use pipe_store::Run;
use serde_json::Value;

use crate::compare::insert_leaves;

/// How a run differs from another.
#[derive(Default)]
pub struct Differences {
    /// The run's own value of each setting that differs, by its dotted path. It is null if the run
    /// leaves the setting unset.
    pub settings: BTreeMap<String, Value>,
    /// Whether the two read files with other contents, although their settings are the same.
    pub has_other_files: bool,
}

/// Compares the settings of `run`, as they were written, with those of `baseline`.
pub fn differences(baseline: &Run, run: &Run) -> Differences {
    let before = written_settings(baseline);
    let after = written_settings(run);
    let mut settings = BTreeMap::new();
    for path in before.keys().chain(after.keys()) {
        if before.get(path) != after.get(path) {
            settings.insert(path.clone(), after.get(path).cloned().unwrap_or_default());
        }
    }
    let have_equal_tables = baseline.definition["tables"] == run.definition["tables"];
    Differences {
        has_other_files: have_equal_tables && baseline.id != run.id,
        settings,
    }
}

/// Leaves out the table `[pipeline]`, which changes no result.
fn written_settings(run: &Run) -> BTreeMap<String, Value> {
    let mut settings = BTreeMap::new();
    let tables = run.definition["tables"].as_object().into_iter().flatten();
    for (step, table) in tables.filter(|(name, _)| *name != "pipeline") {
        insert_leaves(&mut settings, step, table.clone());
    }
    settings
}

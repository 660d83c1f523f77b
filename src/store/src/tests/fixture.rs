//! A temporary store, and ways to fill and damage it.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pipe_contract::{Outcome, SavedState};
use pipe_hash::Digest;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::store::Area;
use crate::{IfRecorded, Lease, Record, Run, RunStatus, StepTrace, Store, disk};

/// The name of the only file in each output and each entry of saved state.
pub const FILE: &str = "data.txt";

/// Opens a store that does not exist yet. It lasts as long as the returned folder.
pub fn temporary_store() -> (TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("store")).unwrap();
    (folder, store)
}

fn document(step: &str) -> Value {
    json!({"stage": step})
}

/// Returns the keys of a made-up step, which follow from its name.
pub fn trace(step: &str) -> StepTrace {
    StepTrace {
        key: Digest::of_document(&document(step)),
        saved_state: Digest::of(step),
    }
}

/// Publishes a step's result. It is a model if the step's name starts with `train`.
pub fn publish(lease: &Lease, step: &str, contents: &str) -> Record {
    publish_with(lease, step, contents, IfRecorded::Keep)
}

/// Works like [`publish`], with a choice of what becomes of an earlier record.
pub fn publish_with(lease: &Lease, step: &str, contents: &str, if_recorded: IfRecorded) -> Record {
    let draft = lease.draft().unwrap();
    fs::write(draft.join(FILE), contents).unwrap();
    publish_draft(lease, step, &draft, if_recorded)
}

/// Publishes a draft that the caller has filled.
pub fn publish_draft(lease: &Lease, step: &str, draft: &Path, if_recorded: IfRecorded) -> Record {
    let describe = |output, files| Record {
        document: document(step),
        step: step.to_owned(),
        output,
        files,
        saved_state: trace(step).saved_state,
        is_model: step.starts_with("train"),
        outcome: Outcome::new("made"),
        seconds: 1.0,
    };
    lease.publish(draft, if_recorded, describe).unwrap()
}

/// Publishes an entry of saved state.
pub fn save_entry(saved_state: &dyn SavedState, name: &str, contents: &str) {
    let draft = saved_state.draft().unwrap();
    fs::write(draft.join(FILE), contents).unwrap();
    saved_state.publish(&draft, name).unwrap();
}

/// Returns a finished run that made these records.
pub fn run_of(id: &str, records: &[&Record]) -> Run {
    let mut steps = BTreeMap::new();
    let mut outputs = BTreeMap::new();
    for record in records {
        steps.insert(record.step.clone(), trace(&record.step));
        outputs.insert(record.step.clone(), record.output);
    }
    Run {
        id: id.to_owned(),
        pipeline: "tiny".to_owned(),
        overrides: Vec::new(),
        variant: None,
        seed: None,
        smoke: false,
        started: 0.0,
        status: RunStatus::Done,
        steps,
        outputs,
        attempts: BTreeMap::new(),
        scores: BTreeMap::new(),
        definition: Value::Null,
    }
}

/// Returns the path of the file in a record's output.
pub fn output_file(store: &Store, record: &Record) -> PathBuf {
    store.object_path(record.output).join(FILE)
}

/// Returns the paths in one of the store's folders.
pub fn list(store: &Store, area: Area) -> Vec<PathBuf> {
    disk::list(&store.area(area)).unwrap()
}

/// Returns a file's text.
pub fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

/// Changes a read-only file in place, as a failing disk would.
pub fn overwrite(path: &Path, contents: &str) {
    fs::set_permissions(path, Permissions::from_mode(0o644)).unwrap();
    fs::write(path, contents).unwrap();
}

//! Checking the whole store.

use std::collections::BTreeSet;
use std::fs;

use pipe_contract::SavedState;
use pipe_messages::Silent;

use super::fixture::{
    FILE, list, output_file, overwrite, publish, run_of, save_entry, temporary_store, trace,
};
use crate::store::Area;

#[test]
fn each_output_is_checked_once_and_a_collected_one_not_at_all() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    publish(&lease, "one", "same");
    publish(&lease, "other", "same");
    publish(&lease, "unused", "garbage");
    let awaited = BTreeSet::from([trace("one").key]);
    store.collect(&BTreeSet::new(), &awaited).unwrap();

    let verification = lease.verify().unwrap();
    assert_eq!(verification.outputs, 1);
    assert_eq!(verification.bytes, 4);
    assert!(verification.damage.is_empty());
}

#[test]
fn damaged_outputs_and_saved_state_are_named_by_step_and_set_aside() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let output = output_file(&store, &publish(&lease, "bpe", "merges"));
    overwrite(&output, "MERGES");
    let saved_state = lease.saved_state(trace("train").saved_state, "train", true, &Silent);
    save_entry(&saved_state, "good", "weights");
    save_entry(&saved_state, "bad", "weights");
    let saved = saved_state.peek("bad").unwrap().join(FILE);
    overwrite(&saved, "WEIGHTS");

    let verification = lease.verify().unwrap();
    let found: Vec<_> = verification
        .damage
        .iter()
        .map(|(step, damage)| (step.as_deref(), &damage.path))
        .collect();
    assert_eq!(found, [(Some("bpe"), &output), (Some("train"), &saved)]);
    assert!(!output.exists());
    assert_eq!(saved_state.names().unwrap(), ["good"]);
}

#[test]
fn unreadable_records_and_runs_are_set_aside() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let record = publish(&lease, "bpe", "merges");
    lease.save_run(&run_of("a", &[&record])).unwrap();
    for area in [Area::Records, Area::Runs] {
        fs::write(&list(&store, area)[0], "{}").unwrap();
    }
    assert_eq!(lease.verify().unwrap().damage.len(), 2);
    assert_eq!(list(&store, Area::Aside).len(), 2);
    assert!(lease.verify().unwrap().damage.is_empty());
}

//! What garbage collection keeps and removes.

use std::collections::BTreeSet;
use std::fs;

use pipe_contract::SavedState;
use pipe_hash::Digest;
use pipe_messages::Silent;

use super::fixture::{
    list, output_file, publish, publish_draft, run_of, save_entry, temporary_store, trace,
};
use crate::store::Area;
use crate::{Garbage, IfRecorded, Latest, Lease, Pin, Presence, Record};

const NO_KEYS: &BTreeSet<Digest> = &BTreeSet::new();

/// Returns the steps of some garbage, sorted.
fn steps(garbage: &[Garbage]) -> Vec<&str> {
    let mut steps: Vec<_> = garbage.iter().map(|item| item.step.as_str()).collect();
    steps.sort();
    steps
}

fn pin(lease: &Lease, record: &Record) {
    let pin = Pin {
        name: "paper".to_owned(),
        run: run_of("a", &[record]),
    };
    lease.pin(&pin).unwrap();
}

/// Makes `step` the only one that a pipeline's latest run has attempted.
fn attempt(lease: &Lease, step: &str) {
    let mut latest = Latest::default();
    latest.attempted.insert(step.to_owned(), trace(step));
    lease.save_latest("tiny", &latest).unwrap();
}

#[test]
fn every_kind_of_root_keeps_its_output() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    for step in ["awaited", "latest", "live", "unused"] {
        publish(&lease, step, step);
    }
    pin(&lease, &publish(&lease, "pinned", "pinned"));
    attempt(&lease, "latest");
    lease.protect([trace("live").key]).unwrap();
    let awaited = BTreeSet::from([trace("awaited").key]);

    let sweep = store.collect(NO_KEYS, &awaited).unwrap();
    assert_eq!(steps(&sweep.kept), ["awaited", "latest", "live", "pinned"]);
    assert_eq!(steps(&sweep.removed), ["unused"]);
    assert!(sweep.kept.iter().all(|item| item.path.exists()));
}

#[test]
fn a_collected_output_keeps_its_record_and_can_be_published_again() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let record = publish(&lease, "bpe", "merges");
    let survey = store.survey(NO_KEYS, NO_KEYS).unwrap();
    assert_eq!(survey.removed[0].bytes, 6);
    assert!(matches!(store.presence(&record), Presence::Whole));

    store.collect(NO_KEYS, NO_KEYS).unwrap();
    assert!(matches!(store.presence(&record), Presence::Collected));
    assert!(store.record(record.key()).unwrap().is_some());

    publish(&lease, "bpe", "merges");
    assert!(matches!(store.presence(&record), Presence::Whole));
    assert!(!store.collected_marker(record.output).exists());
}

#[test]
fn a_model_and_its_saved_state_go_only_when_it_is_named() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let model = publish(&lease, "train", "weights");
    let saved_state = lease.saved_state(model.saved_state, "train", true, &Silent);
    save_entry(&saved_state, "final", "moments");

    let sweep = store.collect(NO_KEYS, NO_KEYS).unwrap();
    assert!(sweep.removed.is_empty());
    assert_eq!(sweep.unused_models, [(model.key(), "train".to_owned())]);
    assert_eq!(
        store.model_keys().unwrap(),
        [model.key(), model.saved_state]
    );

    let named = BTreeSet::from([model.key()]);
    store.collect(&named, NO_KEYS).unwrap();
    assert!(matches!(store.presence(&model), Presence::Collected));
    assert!(saved_state.names().unwrap().is_empty());
}

#[test]
fn a_model_that_is_pinned_or_in_use_cannot_be_removed() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let model = publish(&lease, "train", "weights");
    let named = BTreeSet::from([model.key()]);
    let refusal = || store.collect(&named, NO_KEYS).err().unwrap().message;

    pin(&lease, &model);
    assert!(refusal().starts_with("the pin `paper` keeps the model"));
    lease.unpin("paper").unwrap();
    lease.protect([model.key()]).unwrap();
    assert!(refusal().starts_with("a running pipe uses the model"));
    assert!(matches!(store.presence(&model), Presence::Whole));
}

#[test]
fn a_damaged_pin_stops_the_collection() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let record = publish(&lease, "bpe", "merges");
    pin(&lease, &record);
    fs::write(&list(&store, Area::Pins)[0], "{}").unwrap();
    assert!(store.collect(NO_KEYS, NO_KEYS).is_err());
    assert!(matches!(store.presence(&record), Presence::Whole));
}

#[test]
fn saved_state_stays_if_it_is_a_training_or_would_be_resumed() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    for step in ["abandoned", "interrupted", "train"] {
        let is_model = step == "train";
        let saved_state = lease.saved_state(trace(step).saved_state, step, is_model, &Silent);
        save_entry(&saved_state, "part", step);
    }
    attempt(&lease, "interrupted");

    let sweep = store.collect(NO_KEYS, NO_KEYS).unwrap();
    assert_eq!(steps(&sweep.kept), ["interrupted", "train"]);
    assert_eq!(steps(&sweep.removed), ["abandoned"]);
    let unfinished = (trace("train").saved_state, "train, unfinished".to_owned());
    assert_eq!(sweep.unused_models, [unfinished]);
}

#[test]
fn an_entry_that_shares_its_files_with_an_output_stays_as_long_as_that() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let saved_state = lease.saved_state(trace("download").saved_state, "download", false, &Silent);
    save_entry(&saved_state, "file", "corpus");
    let linked = saved_state.open("file").unwrap().unwrap();
    let record = publish_draft(&lease, "download", &linked, IfRecorded::Keep);

    let awaited = BTreeSet::from([record.key()]);
    let sweep = store.collect(NO_KEYS, &awaited).unwrap();
    assert!(sweep.removed.is_empty());

    let sweep = store.collect(NO_KEYS, NO_KEYS).unwrap();
    assert_eq!(steps(&sweep.removed), ["download", "download"]);
    assert!(saved_state.names().unwrap().is_empty());
}

#[test]
fn what_was_set_aside_is_removed() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let model = publish(&lease, "train", "weights");
    lease.set_aside(&output_file(&store, &model)).unwrap();
    let sweep = store.collect(NO_KEYS, NO_KEYS).unwrap();
    assert_eq!(steps(&sweep.removed), ["(set aside)"]);
    assert!(list(&store, Area::Aside).is_empty());
}

//! Saving work, resuming it, and forced runs.

use std::fs;
use std::sync::Mutex;

use pipe_contract::SavedState;
use pipe_messages::{Progress, Silent};

use super::fixture::{FILE, list, overwrite, read, save_entry, temporary_store, trace};
use crate::store::Area;

#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl Progress for Warnings {
    fn begin(&self, _done: u64, _total: Option<u64>, _unit: &str) {}
    fn advance(&self, _done: u64, _detail: &str) {}
    fn note(&self, _message: &str) {}
    fn warn(&self, message: &str) {
        self.0.lock().unwrap().push(message.to_owned());
    }
}

#[test]
fn an_entry_outlives_its_lease_and_opens_as_a_copy() {
    let (_folder, store) = temporary_store();
    let key = trace("train").saved_state;
    let first_lease = store.lease().unwrap();
    let saved_state = first_lease.saved_state(key, "train", true, &Silent);
    save_entry(&saved_state, "state-2", "later");
    save_entry(&saved_state, "state-1", "earlier");
    drop(first_lease);

    let lease = store.lease().unwrap();
    let saved_state = lease.saved_state(key, "train", true, &Silent);
    assert_eq!(saved_state.names().unwrap(), ["state-1", "state-2"]);
    let copy = saved_state.open("state-2").unwrap().unwrap();
    assert_eq!(read(copy.join(FILE)), "later");
    fs::remove_dir_all(copy).unwrap();
    assert!(saved_state.peek("state-2").is_some());

    saved_state.remove("state-1").unwrap();
    assert_eq!(saved_state.names().unwrap(), ["state-2"]);
    lease.clear_saved_state(key).unwrap();
    assert!(list(&store, Area::SavedStates).is_empty());
}

#[test]
fn the_first_writer_of_an_entry_wins_unless_it_is_damaged() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let saved_state = lease.saved_state(trace("train").saved_state, "train", true, &Silent);
    save_entry(&saved_state, "state", "first");
    save_entry(&saved_state, "state", "second");
    let file = saved_state.peek("state").unwrap().join(FILE);
    assert_eq!(read(&file), "first");

    overwrite(&file, "FIRST");
    save_entry(&saved_state, "state", "third");
    assert_eq!(read(&file), "third");
}

#[test]
fn a_damaged_entry_is_reported_and_set_aside_and_a_missing_one_is_not() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let warnings = Warnings::default();
    let saved_state = lease.saved_state(trace("train").saved_state, "train", true, &warnings);
    save_entry(&saved_state, "state", "weights");
    overwrite(&saved_state.peek("state").unwrap().join(FILE), "WEIGHTS");

    assert!(saved_state.open("absent").unwrap().is_none());
    assert!(saved_state.open("state").unwrap().is_none());
    assert!(saved_state.names().unwrap().is_empty());
    assert_eq!(list(&store, Area::Aside).len(), 1);
    let warnings = warnings.0.lock().unwrap();
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].contains("data.txt is damaged"));
}

#[test]
fn without_a_lease_saved_state_can_only_be_read() {
    let (_folder, store) = temporary_store();
    let key = trace("train").saved_state;
    let lease = store.lease().unwrap();
    let writable = lease.saved_state(key, "train", true, &Silent);
    save_entry(&writable, "state", "weights");

    let read_only = store.saved_state(key);
    assert!(read_only.draft().is_err());
    assert!(read_only.open("state").is_err());
    assert!(read_only.remove("state").is_err());
    assert!(read_only.peek("state").is_some());
}

#[test]
fn a_forced_run_starts_from_nothing_but_resumes_its_own_work() {
    let (_folder, store) = temporary_store();
    let trace = trace("train");
    let lease = store.lease().unwrap();
    let saved_state = lease.saved_state(trace.saved_state, "train", true, &Silent);
    let begin = || lease.begin_forced(trace.key, trace.saved_state).unwrap();
    save_entry(&saved_state, "old", "weights");

    begin();
    assert!(store.is_being_forced(trace.key));
    assert!(saved_state.names().unwrap().is_empty());

    save_entry(&saved_state, "new", "weights");
    begin();
    assert_eq!(saved_state.names().unwrap(), ["new"]);

    lease.end_forced(trace.key).unwrap();
    assert!(!store.is_being_forced(trace.key));
    begin();
    assert!(saved_state.names().unwrap().is_empty());
}

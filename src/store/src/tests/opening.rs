//! Opening and creating a store.

use std::fs;

use super::fixture::{temporary_store, trace};
use crate::Store;

#[test]
fn a_missing_store_reads_as_empty_until_a_lease_creates_it() {
    let (_folder, store) = temporary_store();
    assert!(store.record(trace("bpe").key).unwrap().is_none());
    assert!(store.runs().unwrap().is_empty());
    assert!(!store.root().exists());

    store.lease().unwrap();
    assert!(store.exists());
    assert!(Store::open(store.root()).is_ok());
}

#[test]
fn a_folder_with_someone_elses_files_is_refused() {
    let (_folder, store) = temporary_store();
    fs::create_dir_all(store.root().join("tmp")).unwrap();
    let error = Store::open(store.root()).err().unwrap();
    assert!(error.message.contains("not a store: it has `tmp`"));
}

#[test]
fn a_newer_or_damaged_marker_is_refused() {
    let (_folder, store) = temporary_store();
    store.create().unwrap();
    for (marker, expected) in [
        (r#"{"format_version": 2}"#, "has format version 2"),
        (r#"{"format_version": 0}"#, "is damaged"),
        ("{", "is damaged"),
    ] {
        fs::write(store.root().join("store.json"), marker).unwrap();
        let error = Store::open(store.root()).err().unwrap();
        assert!(error.message.contains(expected), "{error}");
    }
}

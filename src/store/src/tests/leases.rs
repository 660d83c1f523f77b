//! Leases and locks.

use std::collections::BTreeSet;
use std::fs;

use pipe_hash::Digest;

use super::fixture::{list, temporary_store};
use crate::store::Area;
use crate::{Attempt, process};

#[test]
fn a_lease_takes_its_drafts_and_its_protection_with_it() {
    let (_folder, store) = temporary_store();
    let key = Digest::of("key");
    let lease = store.lease().unwrap();
    let draft = lease.draft().unwrap();
    lease.protect([key, key]).unwrap();

    // Another lease comes and goes, and leaves the live one alone.
    drop(store.lease().unwrap());
    assert!(draft.exists());
    assert_eq!(store.in_use().unwrap(), BTreeSet::from([key]));

    drop(lease);
    assert!(store.in_use().unwrap().is_empty());
    assert!(list(&store, Area::Temporary).is_empty());
}

#[test]
fn the_lease_of_a_dead_process_protects_nothing_and_is_cleared() {
    let (_folder, store) = temporary_store();
    store.create().unwrap();
    // No system hands out a process id this high.
    let on_this_host = format!("{}-0-{}", i32::MAX, process::host());
    for name in [on_this_host.as_str(), "1-0-another-host"] {
        let folder = store.area(Area::Temporary).join(name);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("uses"), format!("{}\n", Digest::of("key"))).unwrap();
    }
    assert!(store.in_use().unwrap().is_empty());

    drop(store.lease().unwrap());
    assert!(list(&store, Area::Temporary).is_empty());
}

#[test]
fn a_lease_that_another_host_is_just_making_is_left_alone() {
    let (_folder, store) = temporary_store();
    store.create().unwrap();
    let folder = store.area(Area::Temporary).join("1-0-another-host");
    fs::create_dir_all(&folder).unwrap();
    drop(store.lease().unwrap());
    assert!(folder.exists());
}

#[test]
fn a_held_lock_names_its_holder_until_it_is_dropped() {
    let (_folder, store) = temporary_store();
    let first = store.lease().unwrap();
    let second = store.lease().unwrap();
    let work = Digest::of("work");
    let lock = first.try_lock(work, "train of tiny").unwrap();
    assert!(matches!(lock, Attempt::Taken(_)));

    let Attempt::Held(holder) = second.try_lock(work, "").unwrap() else {
        panic!("the lock was taken twice");
    };
    assert!(holder.starts_with(&format!("process {} ", std::process::id())));
    assert!(holder.ends_with("(train of tiny)"));
    let other_work = second.try_lock(Digest::of("other work"), "").unwrap();
    assert!(matches!(other_work, Attempt::Taken(_)));

    drop(lock);
    let retry = second.try_lock(work, "").unwrap();
    assert!(matches!(retry, Attempt::Taken(_)));
}

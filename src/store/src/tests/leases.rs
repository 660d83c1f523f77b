//! Leases and locks.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, SystemTime};

use pipe_hash::Digest;

use super::fixture::{list, temporary_store};
use crate::liveness::{HEARTBEAT, Heartbeat, Liveness, USES};
use crate::store::Area;
use crate::{Attempt, Store, process};

/// Makes a lease that protects the run `run`, and whose last heartbeat was `silence` ago.
fn unlocked_lease(store: &Store, name: &str, silence: Duration) -> PathBuf {
    let folder = store.area(Area::Temporary).join(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(USES), format!("{}\n", Digest::of("run"))).unwrap();
    let heartbeat = File::create(folder.join(HEARTBEAT)).unwrap();
    heartbeat.set_modified(SystemTime::now() - silence).unwrap();
    folder
}

#[test]
fn another_hosts_lease_stays_long_after_its_run_has_stopped_counting_as_running() {
    for (silence, is_running) in [(Duration::ZERO, true), (Duration::from_hours(1), false)] {
        let (_folder, store) = temporary_store();
        store.create().unwrap();
        let folder = unlocked_lease(&store, "1-0-another-host", silence);
        drop(store.lease().unwrap());
        assert!(folder.exists());
        assert_eq!(store.in_use().unwrap(), BTreeSet::from([Digest::of("run")]));
        assert_eq!(store.is_running("run").unwrap(), is_running);
    }
}

#[test]
fn a_heartbeat_keeps_renewing_its_lease() {
    let (_folder, store) = temporary_store();
    let name = "1-0-another-host";
    let folder = unlocked_lease(&store, name, Duration::ZERO);
    let _heartbeat = Heartbeat::with_interval(&folder, Duration::from_millis(5)).unwrap();
    unlocked_lease(&store, name, Duration::from_hours(25));
    let is_renewed = |_| {
        thread::sleep(Duration::from_millis(5));
        Liveness::of(&folder) == Liveness::Alive
    };
    assert!((0..10_000).any(is_renewed));
}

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
    unlocked_lease(&store, &on_this_host, Duration::ZERO);
    unlocked_lease(&store, "1-0-another-host", Duration::from_hours(25));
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

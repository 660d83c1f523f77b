//! Runs, latest states, pins and the files of cluster jobs.

use pipe_hash::Digest;

use super::fixture::{list, read, run_of, temporary_store, trace};
use crate::store::Area;
use crate::{Latest, Pin, RunStatus};

#[test]
fn runs_are_listed_oldest_first_and_each_id_once() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    for (id, started) in [("a", 1.0), ("b", 3.0), ("c", 2.0), ("a", 4.0)] {
        let mut run = run_of(id, &[]);
        run.started = started;
        lease.save_run(&run).unwrap();
    }
    let runs = store.runs().unwrap();
    let ids: Vec<_> = runs.iter().map(|run| run.id.as_str()).collect();
    assert_eq!(ids, ["c", "b", "a"]);
    assert_eq!(store.run("b").unwrap().unwrap().started, 3.0);
    assert!(store.run("d").unwrap().is_none());
}

#[test]
fn a_status_is_stored_as_the_word_that_users_see() {
    for (status, word) in [
        (RunStatus::Submitted, "submitted"),
        (RunStatus::Running, "running"),
        (RunStatus::Killed, "killed"),
        (RunStatus::Interrupted, "interrupted"),
        (RunStatus::Cancelled, "cancelled"),
        (RunStatus::Failed, "failed"),
        (RunStatus::Partial, "partial"),
        (RunStatus::Done, "done"),
    ] {
        assert_eq!(serde_json::to_value(status).unwrap(), word);
        assert_eq!(status.to_string(), word);
    }
}

#[test]
fn a_run_is_running_while_the_lease_that_saved_it_lives() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    lease.save_run(&run_of("a", &[])).unwrap();
    assert!(store.is_running("a").unwrap());
    assert!(!store.is_running("b").unwrap());
    drop(lease);
    assert!(!store.is_running("a").unwrap());
}

#[test]
fn each_pipeline_has_its_own_latest_state() {
    let (_folder, store) = temporary_store();
    let mut latest = Latest::default();
    latest.attempted.insert("bpe".to_owned(), trace("bpe"));
    store.lease().unwrap().save_latest("one", &latest).unwrap();
    assert!(store.latest("one").unwrap() == latest);
    assert!(store.latest("other").unwrap() == Latest::default());
}

#[test]
fn a_pins_name_is_never_used_as_a_path() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let name = "../paper/final";
    let pin = Pin {
        name: name.to_owned(),
        run: run_of("a", &[]),
    };
    lease.pin(&pin).unwrap();
    assert_eq!(list(&store, Area::Pins).len(), 1);
    assert_eq!(store.pin(name).unwrap().unwrap().run.id, "a");

    lease.unpin(name).unwrap();
    assert!(store.pins().unwrap().is_empty());
}

#[test]
fn clearing_a_job_keeps_only_the_last_jobs_files() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let job = Digest::of("job");
    for attempt in 1..=3 {
        lease.clear_job(job).unwrap();
        assert_eq!(store.job_file::<u32>(job, "spec").unwrap(), None);
        lease.save_job_file(job, "spec", &attempt).unwrap();
    }
    assert_eq!(store.job_file(job, "spec").unwrap(), Some(3));
    let previous = store.job_folder(job).join("previous");
    assert_eq!(read(previous.join("spec")), "2");
    assert!(!previous.join("previous").exists());
}

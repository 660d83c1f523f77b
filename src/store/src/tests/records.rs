//! Publishing a result, finding it again, and noticing damage.

use std::fs;

use pipe_hash::Digest;
use serde_json::json;

use super::fixture::{
    FILE, list, output_file, overwrite, publish, publish_draft, publish_with, read, run_of,
    temporary_store, trace,
};
use crate::store::Area;
use crate::{Check, IfRecorded, Manifest, Presence};

#[test]
fn a_published_result_is_found_by_its_key_and_is_read_only() {
    let (_folder, store) = temporary_store();
    let published = publish(&store.lease().unwrap(), "bpe", "merges");

    let found = store.record(trace("bpe").key).unwrap().unwrap();
    assert_eq!(found.output, published.output);
    assert_eq!(found.files.names().collect::<Vec<_>>(), [FILE]);
    assert_eq!(found.files.bytes(), 6);
    assert!(matches!(store.presence(&found), Presence::Whole));

    let file = output_file(&store, &found);
    assert_eq!(read(&file), "merges");
    assert!(fs::metadata(&file).unwrap().permissions().readonly());
    assert!(store.record(trace("batch").key).unwrap().is_none());
}

#[test]
fn equal_outputs_of_two_keys_are_stored_once() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    publish(&lease, "one", "same");
    publish(&lease, "other", "same");
    assert_eq!(list(&store, Area::Records).len(), 2);
    assert_eq!(list(&store, Area::Objects).len(), 1);
}

#[test]
fn the_first_writer_of_a_key_wins_while_its_output_is_whole() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let first = publish(&lease, "train", "first");
    assert_eq!(publish(&lease, "train", "second").output, first.output);

    fs::remove_file(output_file(&store, &first)).unwrap();
    publish(&lease, "train", "third");
    let current = store.record(first.key()).unwrap().unwrap();
    assert_eq!(read(output_file(&store, &current)), "third");
}

#[test]
fn an_earlier_run_still_finds_a_result_that_was_replaced() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let first = publish(&lease, "train", "first");
    let run = run_of("earlier", &[&first]);
    publish_with(&lease, "train", "second", IfRecorded::Replace);

    let current = store.record(first.key()).unwrap().unwrap();
    assert_eq!(read(output_file(&store, &current)), "second");
    let replaced = store.result(&run, "train").unwrap().unwrap();
    assert_eq!(read(output_file(&store, &replaced)), "first");
    assert!(store.result(&run, "decode").unwrap().is_none());
}

#[test]
fn presence_names_a_file_that_is_cut_short_or_missing() {
    let (_folder, store) = temporary_store();
    let record = publish(&store.lease().unwrap(), "bpe", "merges");
    let problem = || match store.presence(&record) {
        Presence::Damaged(damage) => damage.to_string(),
        _ => panic!("the damage went unnoticed"),
    };

    overwrite(&output_file(&store, &record), "mer");
    assert!(problem().ends_with("data.txt is damaged: its size has changed"));
    fs::remove_dir_all(store.object_path(record.output)).unwrap();
    assert!(problem().ends_with("data.txt is missing"));
}

#[test]
fn damage_of_the_same_size_shows_only_in_the_contents_and_publishing_mends_it() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let record = publish(&lease, "bpe", "merges");
    let folder = store.object_path(record.output);
    overwrite(&folder.join(FILE), "MERGES");
    assert_eq!(record.files.find_damage(&folder, Check::Sizes).count(), 0);
    assert_eq!(
        record.files.find_damage(&folder, Check::Contents).count(),
        1
    );

    publish(&lease, "bpe", "merges");
    assert_eq!(read(folder.join(FILE)), "merges");
    assert_eq!(list(&store, Area::Aside).len(), 1);
}

#[test]
fn a_record_that_does_not_match_its_digests_counts_as_missing() {
    let (_folder, store) = temporary_store();
    let record = publish(&store.lease().unwrap(), "bpe", "merges");
    let path = store.json_path(Area::Records, record.key());
    let original = read(&path);
    for (from, to) in [
        (r#""stage": "bpe""#, r#""stage": "batch""#),
        (r#""size": 6"#, r#""size": 7"#),
        ("{", ""),
    ] {
        assert!(original.contains(from));
        fs::write(&path, original.replace(from, to)).unwrap();
        assert!(store.record(record.key()).unwrap().is_none(), "{from}");
    }
}

#[test]
fn the_digest_of_a_part_depends_on_its_contents_and_not_on_its_path() {
    let (_folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let draft = lease.draft().unwrap();
    for (folder, weights) in [("best", "1"), ("last", "1"), ("lastly", "2")] {
        fs::create_dir(draft.join(folder)).unwrap();
        fs::write(draft.join(folder).join("weights"), weights).unwrap();
        fs::write(draft.join(folder).join("config"), "{}").unwrap();
    }
    let files = publish_draft(&lease, "train", &draft, IfRecorded::Keep).files;

    assert_eq!(files.digest_at("best"), files.digest_at("last"));
    assert_ne!(files.digest_at("last"), files.digest_at("lastly"));
    assert_eq!(files.digest_at("best/weights"), Digest::of("1"));
    assert_eq!(files.part("last", &[]).names().count(), 2);
    let config = files.part("last", &["config"]);
    assert_eq!(config.names().collect::<Vec<_>>(), ["last/config"]);
}

#[test]
fn a_manifest_cannot_name_a_file_outside_its_folder() {
    let parses = |name: &str| {
        let manifest = json!({name: {"size": 0, "sha256": Digest::of("")}});
        serde_json::from_value::<Manifest>(manifest).is_ok()
    };
    assert!(parses("best/weights"));
    assert!(!parses("../weights"));
    assert!(!parses("/weights"));
}

#[test]
fn a_users_file_is_known_by_its_contents() {
    let (folder, store) = temporary_store();
    let lease = store.lease().unwrap();
    let path = folder.path().join("train.en");
    fs::write(&path, "one").unwrap();
    let file = store.user_file(&path, Some(&lease)).unwrap();
    assert_eq!(file.digest, Digest::of("one"));

    fs::write(&path, "one").unwrap();
    assert!(file.is_unchanged(&path).unwrap());
    fs::write(&path, "two").unwrap();
    assert!(!file.is_unchanged(&path).unwrap());
    let changed = store.user_file(&path, Some(&lease)).unwrap();
    assert_eq!(changed.digest, Digest::of("two"));
}

//! Transfers that are killed, and remotes whose contents are damaged or made to mislead.

use std::fs;
use std::path::{Path, PathBuf};

use pipe_hash::Digest;
use serde_json::{Value, json};

use super::{LARGE, copy};
use crate::harness::{Answer, Live, NONE, Project, contents, flip_a_bit, list};

const PART_BYTES: u64 = 8 << 20;

/// Returns the path of one part of a stored file in the remote `shared`.
fn part_of(project: &Project, file: &Path, number: u64) -> PathBuf {
    let digest = Digest::of_file(file).unwrap();
    project.path(&format!("shared/files/{digest}/{number}"))
}

/// Runs and pushes [`LARGE`], and returns its file.
fn push_large_file(project: &Project) -> PathBuf {
    project.write("large.toml", LARGE);
    let report = project.pipe("run large.toml --json").ok().report();
    project.pipe("push large.toml shared").ok();
    report.folder("large").join("numbers.txt")
}

#[test]
fn a_killed_download_publishes_nothing_and_resumes_within_a_file() {
    let project = Project::empty();
    let file = push_large_file(&project);
    // Opening a named pipe blocks, as a stalled server would.
    let part = part_of(&project, &file, 8);
    fs::rename(&part, project.path("part")).unwrap();
    Answer::of(project.program("mkfifo").arg(&part)).ok();
    let live = Live::start(project.command("pull shared --store second"));
    let size = |path: &PathBuf| fs::metadata(path).map_or(0, |metadata| metadata.len());
    let received = || {
        list(&project.path("second/incoming"))
            .iter()
            .map(size)
            .sum::<u64>()
    };
    live.wait_until(|| received() == 8 * PART_BYTES);
    live.kill();
    for area in ["objects", "records", "runs"] {
        assert_eq!(list(&project.path("second").join(area)).len(), 0, "{area}");
    }

    fs::rename(project.path("part"), &part).unwrap();
    let pulled = copy(&project, "pull shared --store second");
    assert_eq!(pulled["bytes"], size(&file) - 8 * PART_BYTES);
    assert_eq!(
        contents(&project.path("second/objects")),
        contents(&project.path("artifacts/objects"))
    );
}

#[test]
fn a_push_that_broke_off_shows_no_result_and_resumes_within_a_file() {
    let project = Project::empty();
    let file = push_large_file(&project);
    let part = part_of(&project, &file, 8);
    for written_later in ["records", "runs"] {
        fs::remove_dir_all(project.path("shared").join(written_later)).unwrap();
    }
    // A folder in a part's place makes its upload fail.
    fs::remove_file(&part).unwrap();
    fs::create_dir_all(part.join("in-the-way")).unwrap();
    project
        .pipe("push large.toml shared")
        .exits(1, &["remote shared"]);
    project
        .pipe("pull shared --store second")
        .exits(2, &["has no runs"]);
    assert!(!project.path("shared/records").exists());

    fs::remove_dir_all(&part).unwrap();
    assert_eq!(
        copy(&project, "push large.toml shared")["bytes"],
        PART_BYTES
    );
    project.pipe("pull shared --store second").ok();
}

#[test]
fn a_flipped_bit_in_any_file_of_the_remote_lets_nothing_wrong_into_a_store() {
    let project = Project::new();
    let settings = "train.updates=5 average.last=1";
    let first = project.run(settings);
    let push = "push tiny.toml shared --set train.updates=5 --set average.last=1";
    project.pipe(push).ok();
    let own_outputs = contents(&project.path("artifacts/objects"));
    let shared = project.path("shared");

    for (index, file) in contents(&shared).keys().enumerate() {
        flip_a_bit(&shared.join(file));
        project.pipe(&format!("pull shared --store pulled-{index}"));
        flip_a_bit(&shared.join(file));
        let store = project.path(&format!("pulled-{index}"));
        for (path, digest) in contents(&store.join("objects")) {
            assert_eq!(own_outputs.get(&path), Some(&digest), "{file:?}");
        }
        if store.exists() {
            project.pipe(&format!("verify --store pulled-{index}")).ok();
        }
    }

    flip_a_bit(&part_of(
        &project,
        &first.folder("decode").join("translations.parquet"),
        0,
    ));
    let pull = project.pipe("pull shared --store second");
    pull.exits(1, &["translations.parquet is damaged", "push --force"]);
    let rebuilt = project.run(&format!("{settings} --store third --remote shared"));
    assert_eq!(rebuilt.ran(), ["decode"]);
    assert!(rebuilt.stderr.contains("is damaged"));
    project.pipe(&format!("{push} --force")).ok();
    project.pipe("pull shared --store second").ok();
}

#[test]
fn a_damaged_file_is_never_pushed_and_a_remote_mends_it() {
    let (project, first) = Project::trained();
    project.pipe("push tiny.toml shared").ok();
    flip_a_bit(&first.folder("decode").join("translations.parquet"));
    project
        .pipe("push tiny.toml other")
        .exits(2, &["translations.parquet", "pipe verify"]);
    project.pipe("verify").exits(1, &[]);
    assert_eq!(project.run("--remote shared").ran(), NONE);
    project.pipe("verify").ok();
}

/// Changes a remote's document, and gives it the checksum of its new contents.
fn forge(path: &Path, change: impl FnOnce(&mut Value)) {
    let document: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let mut contents = document["contents"].clone();
    change(&mut contents);
    let forged = json!({"checksum": Digest::of_document(&contents), "contents": contents});
    fs::write(path, forged.to_string()).unwrap();
}

#[test]
fn no_name_on_a_remote_writes_outside_the_store() {
    let (project, _) = Project::trained();
    project.pipe("push tiny.toml shared").ok();
    let saved = list(&list(&project.path("shared/saved"))[0]).remove(0);
    let honest = fs::read(&saved).unwrap();
    let outside = project.path("deep/outside");
    let absolute = outside.to_str().unwrap();

    for name in ["../../../outside", "../../../../outside", absolute, "", "."] {
        let as_entry = |listed: &mut Value| {
            let entries = listed["entries"].as_object_mut().unwrap();
            let files = entries.values().next().unwrap().clone();
            entries.insert(name.to_owned(), files);
        };
        let as_file = |listed: &mut Value| {
            let entries = listed["entries"].as_object_mut().unwrap();
            let files = entries.values_mut().next().unwrap();
            files[name] = files["config.json"].clone();
        };
        for change in [&as_entry as &dyn Fn(&mut Value), &as_file] {
            forge(&saved, change);
            forge(&list(&project.path("shared/runs"))[0], |run| {
                run["run"]["id"] = json!(name)
            });
            project.pipe("pull shared --store deep/store");
            assert_eq!(
                list(&project.path("deep")),
                [project.path("deep/store")],
                "{name}"
            );
            project.pipe("verify --store deep/store").ok();
            fs::remove_dir_all(project.path("deep")).unwrap();
            fs::write(&saved, &honest).unwrap();
        }
    }
}

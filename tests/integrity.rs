//! The store destroys only what it knows to be dead or damaged, and checks what leaves it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;

use crate::harness::{Answer, NONE, Project, column, damage, flip_a_bit, list};

/// Makes a file unreadable even to root, by replacing it with a link to itself.
fn make_unreadable(path: &Path) {
    fs::remove_file(path).unwrap();
    symlink(path, path).unwrap();
}

#[test]
fn an_unreadable_file_is_not_taken_for_a_damaged_one() {
    let (project, report) = Project::trained();
    let weights = report.folder("average").join("model.safetensors");
    let snapshot = &project.saved_entries("final-")[0];
    make_unreadable(&weights);
    make_unreadable(&snapshot.join("manifest.json"));

    let answer = project.pipe("verify --json");
    let findings = answer.exits(1, &["cannot read 2 files"]).json();
    assert_eq!(findings["damage"], json!([]));
    assert_eq!(findings["unreadable"][0]["step"], "average");
    project
        .try_run("")
        .exits(1, &["cannot read", "nothing was moved"]);
    project.pipe("gc").ok();

    assert!(weights.is_symlink() && snapshot.exists());
    assert!(list(&project.path("artifacts/aside")).is_empty());
}

#[test]
fn gc_keeps_the_results_of_older_runs_and_names_the_runs_that_lose_something() {
    let (project, first) = Project::trained();
    let id = first.json["id"].as_str().unwrap();
    project.run("batch.tokens=300");

    let planned = project.pipe("gc --dry-run --json").ok().json();
    let affected = planned["runs"].as_array().unwrap();
    assert_eq!(column(affected, "id"), [id]);
    assert_eq!(affected[0]["steps"], json!(["batch"]));
    assert!(project.pipe("gc --dry-run").ok().stdout.contains(id));

    project.pipe("gc").ok();
    assert!(!first.folder("batch").exists());
    assert!(first.folder("score").join("scores.json").exists());
    project.pipe(&format!("compare {id} tiny.toml")).ok();
}

#[test]
fn damaged_weights_and_tables_do_not_leave_the_store() {
    let (project, report) = Project::trained();
    let refusal = ["is damaged", "pipe verify"];
    flip_a_bit(&report.folder("average").join("model.safetensors"));
    project.pipe("export tiny.toml out").exits(2, &refusal);
    assert!(!project.path("out").exists());
    project.pipe("report tiny.toml").exits(2, &refusal);

    flip_a_bit(&report.folder("decode").join("translations.parquet"));
    project.pipe("compare tiny.toml").exits(2, &refusal);
}

#[test]
fn a_changed_record_is_found_and_its_output_outlives_gc() {
    let (project, report) = Project::trained();
    let key = report.step("average")["key"].as_str().unwrap();
    let record = project.path(&format!("artifacts/records/{key}.json"));
    damage(&record, |bytes| {
        let text = String::from_utf8(bytes.clone()).unwrap();
        *bytes = text.replace("2 checkpoints", "9 checkpoints").into_bytes();
    });

    let answer = project.pipe("verify").exits(1, &["1 damaged"]);
    assert!(answer.stdout.contains(key), "{answer:?}");
    project.pipe("gc").ok();
    assert!(report.folder("average").exists());
    assert_eq!(project.run("").ran(), ["average"]);
}

#[test]
fn a_changed_score_is_found_wherever_it_is_kept() {
    let (project, report) = Project::trained();
    let replace = |path: &Path, from: &str, to: &str| {
        let text = fs::read_to_string(path).unwrap();
        fs::write(path, text.replace(from, to)).unwrap();
    };
    let run = &list(&project.path("artifacts/runs"))[0];
    replace(run, r#""bleu": "#, r#""bleu": 9"#);
    project.pipe("verify").exits(1, &["1 damaged"]);

    let key = report.step("score")["key"].as_str().unwrap();
    let record = project.path(&format!("artifacts/records/{key}.json"));
    replace(&record, "checksum", "checksul");
    project.pipe("verify").exits(1, &["1 damaged"]);
}

#[test]
fn a_store_that_cannot_be_written_serves_a_cached_run() {
    let (project, first) = Project::trained();
    // Permissions would not stop root, but a file in place of the leases' folder stops everyone.
    fs::remove_dir(project.path("artifacts/tmp")).unwrap();
    project.write("artifacts/tmp", "");

    let again = project.run("");
    assert_eq!(again.ran(), NONE);
    assert_eq!(again.json["id"], first.json["id"]);
    again.assert_same_as(&first);
    project.pipe("verify").ok();
    project
        .try_run("decode.beam=1")
        .exits(2, &["artifacts/tmp"]);
}

#[test]
fn a_page_that_cannot_be_written_whole_leaves_the_earlier_one() {
    let (project, _) = Project::trained();
    project.pipe("report tiny.toml --output page.html").ok();
    let page = project.read("page.html");

    // With SIGXFSZ ignored, a write past the limit fails as it does on a full disk.
    let script = r#"trap '' XFSZ; ulimit -f 8; exec "$0" report tiny.toml --output page.html"#;
    let mut shell = project.program("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_pipe")]);
    Answer::of(&mut shell).exits(1, &["cannot write page.html"]);
    assert!(project.read("page.html") == page);
}

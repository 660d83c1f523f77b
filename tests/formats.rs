//! What an earlier release stored opens in this one. Never regenerate a fixture: add one for each new format version.

use std::path::Path;

use crate::harness::*;

fn release(version: u32) -> Project {
    let project = Project::empty();
    copy_folder(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{version}")),
        &project.path(""),
    );
    std::fs::rename(project.path("store"), project.path("artifacts")).unwrap();
    project
}

#[test]
fn a_version_1_store_opens_whole_with_its_keys() {
    let project = release(1);
    project.pipe("verify").ok();
    let report = project.run("--offline");
    let keys: String = report
        .steps()
        .iter()
        .map(|step| format!("{} {}\n", step["name"], step["key"]))
        .collect();
    assert_eq!(
        (report.ran(), keys.replace('"', "")),
        (NONE.to_vec(), project.read("keys.txt"))
    );
    assert_eq!(
        project
            .pipe("run kept --offline --json")
            .ok()
            .report()
            .ran(),
        NONE
    );
    assert_eq!(
        project.pipe("runs --json").ok().json()["runs"][0]["pins"][0],
        "kept"
    );
    project.pipe("gc").ok();
    project.run("--offline").assert_same_as(&report);
    assert_eq!(project.sql("train", "SELECT * FROM metrics").len(), 60);
    assert_eq!(project.run("--offline train.updates=65").updates_run(), 5);
}

#[test]
fn a_version_1_model_gives_its_old_answers() {
    let project = release(1);
    assert_eq!(
        project
            .feed("translate --model model", project.read("text.en"))
            .ok()
            .stdout,
        project.read("translated.de")
    );
    let numbers = |text: &str| {
        text.lines()
            .map(|line| line.parse().unwrap())
            .collect::<Vec<f64>>()
    };
    let (found, expected) = (
        numbers(
            &project
                .pipe("rescore --model model text.en text.de")
                .ok()
                .stdout,
        ),
        numbers(&project.read("log_probs.txt")),
    );
    assert!(
        found.len() == expected.len()
            && found
                .iter()
                .zip(expected)
                .all(|(found, expected)| (found - expected).abs() < 1e-3)
    );
}

#[test]
fn a_newer_store_or_checkpoint_is_refused_and_left_alone() {
    let project = release(1);
    let snapshot = project.shelved("final-")[0].join("snapshot.json");
    project.edit(
        snapshot.to_str().unwrap(),
        "\"format_version\": 1",
        "\"format_version\": 2",
    );
    project
        .try_run("--offline train.updates=65")
        .exits(2, &["snapshot.json has format version 2", "upgrade pipe"]);
    assert!(snapshot.exists());

    project.write("artifacts/store.json", "{\"format_version\": 2}");
    let before = contents(&project.path("artifacts"));
    for command in [
        "run tiny.toml --offline",
        "plan tiny.toml",
        "gc",
        "verify",
        "runs",
    ] {
        project
            .pipe(command)
            .exits(2, &["store.json has format version 2", "upgrade pipe"]);
    }
    assert_eq!(contents(&project.path("artifacts")), before);
}

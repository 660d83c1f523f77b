//! Checks that what an earlier release stored opens in this one.
//!
//! Never regenerate a fixture. Add one for each new format version.

use crate::harness::{NONE, Project, contents, copy_folder, in_repository};

/// Returns a project as the release with a format `version` left it.
fn project_of_version(version: u32) -> Project {
    let project = Project::empty();
    let fixture = in_repository(&format!("tests/fixtures/format-{version}"));
    copy_folder(&fixture, &project.path(""));
    std::fs::rename(project.path("store"), project.path("artifacts")).unwrap();
    project
}

fn parse_numbers(text: &str) -> Vec<f64> {
    text.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn a_version_1_store_opens_whole_with_its_keys() {
    let project = project_of_version(1);
    project.pipe("verify").ok();

    let report = project.run("--offline");
    assert_eq!(report.ran(), NONE);
    let mut keys = String::new();
    for step in report.steps() {
        let name = step["name"].as_str().unwrap();
        let key = step["key"].as_str().unwrap();
        keys += &format!("{name} {key}\n");
    }
    assert_eq!(keys, project.read("keys.txt"));

    let pinned = project.pipe("run kept --offline --json").ok().report();
    assert_eq!(pinned.ran(), NONE);
    let runs = project.pipe("runs --json").ok().json();
    assert_eq!(runs["runs"][0]["pins"][0], "kept");

    project.pipe("gc").ok();
    project.run("--offline").assert_same_as(&report);
    assert_eq!(project.sql("train", "SELECT * FROM metrics").len(), 60);
    assert_eq!(project.run("--offline train.updates=65").updates_run(), 5);
}

#[test]
fn a_version_1_model_gives_its_old_answers() {
    let project = project_of_version(1);
    let translated = project.pipe_with_stdin("translate --model model", project.read("text.en"));
    assert_eq!(translated.ok().stdout, project.read("translated.de"));

    let rescored = project.pipe("rescore --model model text.en text.de").ok();
    let found = parse_numbers(&rescored.stdout);
    let expected = parse_numbers(&project.read("log_probs.txt"));
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < 1e-3, "{found} is not {expected}");
    }
}

#[test]
fn a_newer_store_or_checkpoint_is_refused_and_left_alone() {
    let project = project_of_version(1);
    let snapshot = project.saved_entries("final-")[0].join("snapshot.json");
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

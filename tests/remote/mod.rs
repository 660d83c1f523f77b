//! `push`, `pull` and `--remote`, on a folder and on an S3 server.

mod damage;
mod s3;

use serde_json::Value;

use crate::harness::{ENDLESS, NONE, Project, Report, column, contents, list};

/// A step with one file of ten parts, which is more than travel at once.
const LARGE: &str = "[large]\nstage = 'command'\nrun = ['seq', '10000000']\n\
                     outputs.numbers = 'numbers.txt'\nstdout = 'numbers'";

fn copy(project: &Project, line: &str) -> Value {
    project.pipe(&format!("{line} --json")).ok().json()
}

/// Returns the steps whose files the store has after a run.
fn steps_with_files(report: &Report) -> Vec<&str> {
    let steps = report
        .steps()
        .iter()
        .filter(|step| step["path"].is_string());
    steps.map(|step| step["name"].as_str().unwrap()).collect()
}

/// Pushes a run to `remote`, and checks all that other stores can then do with it.
fn assert_shares_a_run(project: &Project, remote: &str) {
    let first = project.run("");
    project.pipe("show tiny.toml --note shared").ok();
    let pushed = copy(project, &format!("push tiny.toml {remote}"));
    assert_eq!(pushed["runs"][0], first.json["id"]);
    assert_eq!(
        copy(project, &format!("push tiny.toml {remote}"))["bytes"],
        0
    );

    let second = format!("--store second --remote {remote}");
    assert_eq!(project.plan(&second).ran(), NONE);
    assert!(!project.path("second").exists());
    let fetched = project.run(&second);
    assert_eq!(fetched.ran(), NONE);
    assert_eq!(steps_with_files(&fetched), ["average", "decode", "score"]);
    assert_eq!(
        contents(&fetched.folder("average")),
        contents(&first.folder("average"))
    );
    assert_eq!(project.run("--store second").ran(), NONE);

    let longer = project.run(&format!("{second} train.updates=25"));
    assert_eq!(longer.ran(), ["train", "average", "decode", "score"]);
    assert_eq!(longer.updates_run(), 5);
    assert_eq!(
        column(longer.steps(), "key"),
        column(project.run("train.updates=25").steps(), "key")
    );

    let pulled = copy(project, &format!("pull {remote} tiny --store third"));
    assert_eq!(pulled["bytes"], pushed["bytes"]);
    assert_eq!(
        copy(project, &format!("pull {remote} --store third"))["bytes"],
        0
    );
    project.run("--store third").assert_same_as(&first);
    assert_eq!(
        copy(project, "show tiny.toml --store third")["note"],
        "shared"
    );
    for store in ["second", "third"] {
        project.pipe(&format!("verify --store {store}")).ok();
        assert_eq!(list(&project.path(store).join("incoming")).len(), 0);
    }
}

/// Pushes from two stores at once, and checks that a third gets both runs whole.
fn assert_pushes_at_once_are_safe(project: &Project, remote: &str) {
    let runs = [("one", "--set train.updates=10"), ("other", "")];
    let mut pushes = Vec::new();
    for (store, settings) in runs {
        project
            .pipe(&format!("run tiny.toml --store {store} {settings}"))
            .ok();
    }
    for (store, settings) in runs {
        let line = format!("push tiny.toml {remote} --store {store} {settings}");
        pushes.push(project.command(&line).spawn().unwrap());
    }
    for mut push in pushes {
        assert!(push.wait().unwrap().success());
    }
    let pulled = copy(project, &format!("pull {remote} --store both"));
    assert_eq!(pulled["runs"].as_array().unwrap().len(), 2);
    assert_eq!(project.run("--store both").ran(), NONE);
    assert_eq!(project.run("--store both train.updates=10").ran(), NONE);
}

#[test]
fn a_folder_shares_a_run() {
    assert_shares_a_run(&Project::new(), "team/shared");
}

#[test]
fn two_pushes_to_a_folder_at_once_are_safe() {
    assert_pushes_at_once_are_safe(&Project::new(), "shared");
}

#[test]
fn a_training_that_is_still_running_on_a_gpu_goes_on_elsewhere() {
    let project = Project::with_gpu();
    let settings = format!("{ENDLESS} train.checkpoint_every=5 --until train");
    let live = project.start(&settings);
    live.wait_until(|| project.saved() >= 10);
    let id = copy(&project, "runs")["runs"][0]["id"].clone();
    project
        .pipe(&format!("push {} shared", id.as_str().unwrap()))
        .ok();
    live.kill();

    let elsewhere = project.start(&format!(
        "{settings} --store cpu --device cpu --remote shared"
    ));
    elsewhere.wait_for("goes on from update");
    assert!(!elsewhere.kill().stderr.contains("bpe      running"));
}

#[test]
fn the_points_of_a_sweep_are_pushed_with_their_pipeline() {
    let mut project = Project::new();
    let sweep = "--sweep=train.warmup=5,6";
    project.run(sweep);
    project.variables.insert("PIPE_REMOTE", "shared".into());
    assert_eq!(
        copy(&project, "push tiny.toml")["runs"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_eq!(project.run(&format!("{sweep} --store second")).ran(), NONE);
    let one = copy(&project, "pull shared tiny:train.warmup=5 --store third");
    assert_eq!(one["runs"].as_array().unwrap().len(), 1);
    let forced = project.run("train.warmup=5 --store fourth --force train");
    assert_eq!(forced.updates_run(), 20);
}

#[test]
fn a_wrong_remote_is_explained() {
    let (project, _) = Project::trained();
    project.write("empty/other.txt", "");
    project.write("newer/remote.json", r#"{"format_version": 2}"#);
    project.pipe("push tiny.toml shared").ok();
    for (line, words) in [
        ("run tiny.toml --remote absent", "no such folder"),
        ("push tiny.toml gs://bucket", "s3://BUCKET/PREFIX"),
        ("push tiny.toml s3://", "names no bucket"),
        ("push tiny.toml artifacts", "is a store"),
        ("push tiny.toml newer", "upgrade pipe"),
        ("push demo elsewhere", "has no results"),
        ("pull empty", "has no runs"),
        ("pull shared tinny", "did you mean `tiny`"),
    ] {
        project.pipe(line).exits(2, &[words]);
    }
    assert!(!project.path("elsewhere").exists() && !project.path("gs:").exists());
    let offline = project.try_run("--remote s3://bucket --offline");
    offline.exits(0, &["leaves out the remote"]);
}

//! `hub = "NAME"`, against a server on loopback that answers as the Hugging Face Hub does.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use pipe_hash::Digest;

use super::export_for_transformers;
use crate::harness::{Answer, NONE, Project, Reply, Server, contents};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const LATER_COMMIT: &str = "89abcdef0123456789abcdef0123456789abcdef";
const WEIGHTS: &str = "model.safetensors";

/// Returns a project whose `in.toml` names `org/model`, and a Hub that has that model.
/// The Hub serves the folder `model`, as the commit that the file `commit` names.
///
/// `change` may spoil the answer to the first request for the weights' bytes.
fn project_with_hub(change: fn(&mut Reply)) -> (Project, Server) {
    let mut project = Project::new();
    export_for_transformers(&project, "model", "");
    project.write("model/README.md", "---\nlicense: mit\n---\n");
    project.write("in.toml", "[pretrained]\nhub = 'org/model'");
    project.write("commit", COMMIT);
    let folder = project.path("model");
    let commit_file = project.path("commit");
    let is_first = AtomicBool::new(true);
    let server = Server::start(move |request, _| {
        let name = request.path.rsplit('/').next().unwrap();
        if request.path.starts_with("/org/private/") {
            return Reply::new(401, b"");
        }
        let is_known = ["/org/model/", "/storage/"]
            .iter()
            .any(|start| request.path.starts_with(start));
        let Some(bytes) = fs::read(folder.join(name)).ok().filter(|_| is_known) else {
            return Reply::new(404, b"");
        };
        let mut reply = Reply::file(&bytes, request);
        if request.path.starts_with("/storage/") {
            if is_first.swap(false, Ordering::Relaxed) {
                change(&mut reply);
            }
            return reply;
        }
        let digest = Digest::of(&bytes);
        if name == WEIGHTS {
            reply = Reply::redirect(&format!("/storage/{name}"));
            let size = bytes.len();
            reply.headers += &format!("X-Linked-Etag: \"{digest}\"\r\nX-Linked-Size: {size}\r\n");
        }
        let commit = fs::read_to_string(&commit_file).unwrap();
        reply.headers += &format!(
            "X-Repo-Commit: {commit}\r\nETag: \"{}\"\r\n",
            digest.short()
        );
        reply
    });
    let cache = project.path("cache");
    project
        .variables
        .insert("HF_ENDPOINT", server.url.clone().into());
    project.variables.insert("HF_HUB_CACHE", cache.into());
    project.variables.insert("HF_HUB_OFFLINE", "0".into());
    project.variables.insert("HF_TOKEN", "a-token".into());
    (project, server)
}

fn run(project: &Project, options: &str) -> Answer {
    project.pipe(&format!("run in.toml --json {options}"))
}

fn cached_weights(project: &Project) -> PathBuf {
    project.path(&format!(
        "cache/models--org--model/snapshots/{COMMIT}/{WEIGHTS}"
    ))
}

#[test]
fn a_run_records_the_revision_and_the_licence_and_repeats_offline() {
    let (project, server) = project_with_hub(|_| {});
    run(&project, "--offline").exits(2, &["org/model", "offline"]);
    assert!(server.requests().is_empty());

    let first = run(&project, "")
        .exits(0, &["licence mit", COMMIT])
        .report();
    assert_eq!(first.step("pretrained")["metrics"]["revision"], COMMIT);
    assert_eq!(project.read("cache/models--org--model/refs/main"), COMMIT);
    let expected = contents(&first.folder("pretrained"));

    let requests = server.requests().len();
    let pinned = format!("--set pretrained.revision={COMMIT}");
    assert_eq!(run(&project, &pinned).ok().report().ran(), NONE);
    let elsewhere = run(&project, "--offline --store other").ok().report();
    assert_eq!(elsewhere.ran(), ["pretrained"]);
    assert!(contents(&elsewhere.folder("pretrained")) == expected);
    fs::remove_dir_all(project.path("cache")).unwrap();
    assert_eq!(run(&project, "--offline").ok().report().ran(), NONE);
    assert_eq!(server.requests().len(), requests);

    // Online, one question shows that the branch has not moved, and no file is fetched again.
    assert_eq!(run(&project, "").ok().report().ran(), NONE);
    assert_eq!(server.requests().len(), requests + 1);

    project.write("in.toml", "[pretrained]\nfolder = 'model'");
    assert!(contents(&run(&project, "").ok().report().folder("pretrained")) == expected);
}

#[test]
fn a_branch_reruns_the_step_only_if_the_models_files_have_changed() {
    let (project, _server) = project_with_hub(|_| {});
    run(&project, "").ok();

    project.write("commit", "f".repeat(40));
    project.write(
        "model/README.md",
        "---\nlicense: mit\n---\nA better card.\n",
    );
    assert_eq!(run(&project, "").ok().report().ran(), NONE);

    project.write("commit", LATER_COMMIT);
    let weights = project.path("model").join(WEIGHTS);
    let mut bytes = fs::read(&weights).unwrap();
    let last_value = bytes.len() - size_of::<f32>();
    bytes[last_value] ^= 1;
    fs::write(&weights, bytes).unwrap();
    assert_eq!(run(&project, "--offline").ok().report().ran(), NONE);
    let changed = run(&project, "").exits(0, &[WEIGHTS, "changed"]).report();
    assert_eq!(changed.ran(), ["pretrained"]);
    let metrics = &changed.step("pretrained")["metrics"];
    assert_eq!(metrics["revision"], LATER_COMMIT);

    let pinned = format!("--set pretrained.revision={COMMIT}");
    assert_eq!(run(&project, &pinned).ok().report().ran(), NONE);
}

#[test]
fn a_model_that_has_left_the_hub_stays_cached() {
    let (project, _server) = project_with_hub(|_| {});
    run(&project, "").ok();
    fs::remove_dir_all(project.path("model")).unwrap();
    let again = run(&project, "").exits(0, &["warning", "no model org/model"]);
    assert_eq!(again.report().ran(), NONE);
}

#[test]
fn files_that_changed_in_the_cache_do_not_pass_for_those_of_the_key() {
    let (project, _server) = project_with_hub(|_| {});
    run(&project, "").ok();
    let mut bytes = fs::read(cached_weights(&project)).unwrap();
    bytes[9000] ^= 1;
    fs::write(cached_weights(&project), bytes).unwrap();
    run(&project, "--set pretrained.prefix=a").exits(2, &["have changed", "--force"]);
}

#[test]
fn a_broken_transfer_goes_on_where_it_ended() {
    let (project, server) = project_with_hub(|reply| reply.body.truncate(1000));
    run(&project, "").ok();
    assert_eq!(server.requests().last().unwrap().from, 1000);
    let original = fs::read(project.path("model").join(WEIGHTS)).unwrap();
    assert!(fs::read(cached_weights(&project)).unwrap() == original);
}

#[test]
fn weights_with_a_wrong_checksum_never_enter_the_cache() {
    let (project, _server) = project_with_hub(|reply| reply.body[9000] ^= 1);
    run(&project, "").exits(1, &["checksum"]);
    assert!(!cached_weights(&project).exists());
    run(&project, "").ok();
}

#[test]
fn wrong_names_are_explained_and_an_unsupported_model_is_not_fetched() {
    let (project, server) = project_with_hub(|_| {});
    for (setting, words) in [
        ("hub=org/none", "no model org/none"),
        ("hub=org/private", "HF_TOKEN"),
        ("hub=../model", "not a model's name"),
        ("revision=../../x", "pretrained.revision"),
        ("folder=model", "beside `folder`"),
    ] {
        run(&project, &format!("--set pretrained.{setting}")).exits(2, &[words]);
    }
    project.edit("model/config.json", "\"marian\"", "\"llama\"");
    run(&project, "").exits(2, &["`llama`"]);
    assert!(
        !server
            .requests()
            .iter()
            .any(|request| request.path.ends_with(WEIGHTS))
    );
}

#[test]
fn init_pins_the_revision_that_it_fetched() {
    let (project, _server) = project_with_hub(|_| {});
    project
        .pipe("init tuned --source en --target de --train train.en train.de --from org/model")
        .ok();
    let pipeline = project.read("pipelines/tuned.toml");
    assert!(
        pipeline.contains(&format!("revision = \"{COMMIT}\"")),
        "{pipeline}"
    );
    project.pipe("run tuned --offline").ok();
}

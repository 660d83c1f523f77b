//! Which jobs a submission makes, also when it is repeated or overlaps with another.

use std::fs;
use std::path::Path;

use pipe_hash::Digest;
use serde_json::{Value, json};

use super::{
    VARIANTS, assert_reason, cluster, job_id, job_ids, of_variant, pause, paused_cluster, resume,
    run_statuses,
};
use crate::harness::{ALL, Answer, Cluster, NONE, Reply, Report, Server, column, contents, log};

fn assert_same_artifact(found: &Value, expected: &Value) {
    assert_eq!(found["variant"], expected["variant"]);
    assert_eq!(found["key"], expected["key"]);
    let found_folder = Path::new(found["path"].as_str().unwrap());
    let expected_folder = Path::new(expected["path"].as_str().unwrap());
    assert_eq!(contents(found_folder), contents(expected_folder));
}

#[test]
#[ignore = "needs Slurm"]
fn variants_run_to_their_scores_and_shared_steps_once_however_often_they_are_submitted() {
    let cluster = cluster(VARIANTS);
    pause(&cluster, "main");
    let first = cluster.submit("");
    for step in first.steps() {
        assert_eq!(step["status"], "submitted");
    }
    let job_counts = ALL.map(|step| job_ids(&first, step).len());
    assert_eq!(job_counts, [1, 1, 1, 2, 2, 3, 3]);
    assert_eq!(cluster.submit("").steps(), first.steps());
    let greedy = of_variant(&cluster.status(""), Some("greedy"), "status");
    assert_eq!(greedy[..2], ["queued", "waits"]);
    assert!(cluster.pipe("runs").ok().stdout.contains("submitted"));

    // Jobs run what was submitted, whatever the file says when they start.
    cluster.edit("tiny.toml", "updates = 20", "updates = 21");
    resume(&cluster, "main");
    cluster.wait_until(|| cluster.status("").step("bpe")["status"] == "done");
    cluster.edit("tiny.toml", "updates = 21", "updates = 20");
    cluster.submit("");
    let status = cluster.finish();
    assert_eq!(cluster.job_count(), 13);
    let local = cluster.run_uncached("");
    for (from_job, from_local_run) in status.steps().iter().zip(local.steps()) {
        assert_same_artifact(from_job, from_local_run);
    }
    assert!(cluster.pipe("status").ok().stdout.contains("BLEU"));
    assert_eq!(cluster.pipe("runs").ok().stdout.matches("bleu").count(), 3);
    assert_eq!(cluster.run("").ran(), NONE);
    assert_eq!(cluster.submit("").ran(), NONE);

    let seeds = cluster.submit("--variant base --seeds 1,2,3 --until train");
    assert_eq!(job_ids(&seeds, "batch").len(), 0);
    assert_eq!(job_ids(&seeds, "train").len(), 2);
    cluster.finish();
    assert_eq!(cluster.job_count(), 15);

    // One job serves both runs.
    cluster.submit("--variant base,greedy --until train train.updates=22");
    cluster.finish();
    assert!(run_statuses(&cluster).ends_with(&[json!("partial"), json!("partial")]));
}

/// Runs `pipe` in `folder`, with a store and settings that may hold any character.
fn pipe_in(cluster: &Cluster, folder: &Path, store: &Path, line: &str, set: &[String]) -> Report {
    let mut command = cluster.command(line);
    command.current_dir(folder);
    command.arg("--store").arg(store);
    for setting in set {
        command.args(["--set", setting]);
    }
    Answer::of(&mut command).ok().report()
}

#[test]
#[ignore = "needs Slurm"]
fn paths_and_settings_reach_the_job_unchanged() {
    let pipeline = "
        [say]
        stage = 'command'
        stdout = 'said'
        outputs.said = 'said.txt'
        run = ['true']
    ";
    let cluster = cluster("");
    for odd in ["a b'c\"d $HOME `id` %j%%;*", "back\\slash %j\nü"] {
        let folder = cluster.path(odd);
        let store = folder.join(odd);
        cluster.write(&format!("{odd}/in {odd}"), "text");
        cluster.write(&format!("{odd}/odd.toml"), pipeline);
        let run = json!(["sh", "-c", "cat \"$0\"; printf %s \"$1\"", "{text}", odd]);
        let file = json!(format!("in {odd}"));
        let settings = [format!("say.run={run}"), format!("say.files.text={file}")];

        let submit = "run odd.toml --executor slurm --json";
        pipe_in(&cluster, &folder, &store, submit, &settings);
        cluster.drain();

        let status = pipe_in(&cluster, &folder, &store, "status --json", &[]);
        let job_log = log(status.step("say"));
        assert!(job_log.contains("== job"), "{}", status.json);
        let said = fs::read_to_string(status.folder("say").join("said.txt")).unwrap();
        assert_eq!(said, format!("text{odd}"));
    }
}

#[test]
#[ignore = "needs Slurm"]
fn a_download_runs_where_it_is_submitted_unless_it_has_resources() {
    let server = Server::start(|request, _| Reply::file(b"a", request));
    let cluster = cluster("");
    let url = format!("{}/a", server.url);
    let sha256 = Digest::of("a");
    let pipeline = format!("[download]\nfiles.a = {{ url = '{url}', sha256 = '{sha256}' }}");
    cluster.write("tiny.toml", pipeline);

    assert_eq!(cluster.submit("").step("download")["status"], "ran");
    assert_eq!(cluster.job_count(), 0);
    assert_eq!(server.requests().len(), 1);

    let submitted = cluster.submit("--store other download.resources.cpus=1");
    assert_eq!(submitted.step("download")["status"], "submitted");
    cluster.drain();
    let status = cluster.status("--store other");
    assert_eq!(status.step("download")["status"], "done");
    assert_eq!(cluster.job_count(), 1);
    assert_eq!(server.requests().len(), 2);
}

#[test]
#[ignore = "needs Slurm"]
fn a_step_that_slurm_refuses_is_named_and_the_next_submission_adds_only_what_is_missing() {
    let cluster = cluster("");
    cluster
        .try_run("--executor slurm train.resources.partition=nowhere")
        .exits(1, &["train", "nowhere"]);
    let status = cluster.status("");
    assert_eq!(column(&status.steps()[3..], "status"), ["unsubmitted"; 4]);
    assert_reason(&status, "train", "nowhere");
    assert_eq!(status.step("score")["reason"], "train got no job");

    cluster.submit("");
    cluster.finish();
    assert_eq!(cluster.job_count(), ALL.len());
}

#[test]
#[ignore = "needs Slurm"]
fn a_submission_of_fewer_steps_leaves_the_others_to_status_and_cancel() {
    for fewer in ["--until bpe", "--until train --force train"] {
        let cluster = paused_cluster("");
        cluster.submit("");
        cluster.submit(fewer);
        let statuses = column(cluster.status("").steps(), "status");
        let last_four = &statuses[statuses.len() - 4..];
        assert_eq!(last_four, ["queued", "waits", "waits", "waits"]);
        assert_eq!(run_statuses(&cluster), ["submitted"]);
        assert_eq!(cluster.pipe("cancel").ok().stdout, "cancelled 4 jobs\n");
    }
}

#[test]
#[ignore = "needs Slurm"]
fn queued_jobs_wait_for_an_input_that_is_forced_and_keep_their_resources() {
    let cluster = paused_cluster(VARIANTS);
    let first = cluster.submit("--variant base,greedy");
    let forced = cluster.submit("--variant base --force batch");
    for step in &ALL[3..] {
        let is_reused = job_ids(&forced, step).is_subset(&job_ids(&first, step));
        assert!(is_reused, "{step}");
    }
    let batch = job_id(forced.step("batch"));
    let train = job_id(forced.step("train"));
    let shown = cluster.slurm(&format!("scontrol show job {train}"));
    assert!(shown.contains(&format!("Dependency=afterok:{batch}(")));

    cluster
        .try_run("--executor slurm --variant base train.resources.cpus=2")
        .exits(0, &[&format!("train: job {train} keeps its resources")]);
    resume(&cluster, "main");
    cluster.finish();
    assert_eq!(cluster.job_count(), 7);
    assert_eq!(cluster.run("--variant base,greedy").ran(), NONE);
}

#[test]
#[ignore = "needs Slurm"]
fn a_dead_run_has_no_claim_on_a_later_job_for_its_step() {
    let cluster = paused_cluster("");
    cluster
        .try_run("--executor slurm train.resources.partition=nowhere")
        .exits(1, &["nowhere"]);
    let cancelled = cluster.submit("decode.beam=2");
    cluster.slurm(&format!("scancel {}", job_id(cancelled.step("train"))));
    cluster.drain();

    let last = cluster.submit("decode.beam=3");
    let status = cluster.status("");
    assert_eq!(column(status.steps(), "run"), column(last.steps(), "run"));
    let expected = ["partial", "failed", "cancelled", "submitted"];
    assert_eq!(run_statuses(&cluster), expected);
    let answer = cluster.pipe("cancel --set decode.beam=3").ok();
    assert_eq!(answer.stdout, "cancelled 4 jobs\n");
}

#[test]
#[ignore = "needs Slurm"]
fn a_sweep_runs_as_jobs_and_each_submission_of_a_halving_is_its_next_round() {
    let cluster = cluster("");
    let sweep = "--sweep=train.peak_learning_rate=1e-4,1e-3,1e-2,1e30";
    for trainings in [4, 2, 1] {
        let round = cluster.submit(&format!("{sweep} --halve"));
        assert_eq!(job_ids(&round, "train").len(), trainings);
        cluster.drain();
    }
    let finished = cluster.try_run(&format!("{sweep} --halve")).report();
    assert_eq!(
        finished.ran(),
        ["train"],
        "only the point that diverged is tried again"
    );
    assert_eq!(finished.json["ranking"]["variants"][0]["updates"], 20);

    let grid = cluster.submit("--sweep=decode.beam=1,2");
    assert_eq!(job_ids(&grid, "decode").len(), 2);
    cluster.drain();
    assert_eq!(cluster.run("--sweep=decode.beam=1,2").ran(), NONE);
}

#[test]
#[ignore = "needs Slurm"]
fn what_the_jobs_read_is_fetched_from_a_remote_before_they_are_submitted() {
    let cluster = cluster("");
    cluster.run("--until train --store theirs");
    cluster.pipe("push tiny.toml shared --store theirs").ok();
    let submitted = cluster.submit("--remote shared");
    assert_eq!(submitted.ran(), ["average", "decode", "score"]);
    assert_eq!(cluster.finish().step("score")["status"], "done");
}

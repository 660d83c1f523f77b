//! `--executor slurm`, `status` and `cancel`. Each test that needs Slurm starts one of its own.

mod failures;
mod interruptions;
mod resources;
mod srun;
mod submitting;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::harness::{Cluster, Project, Report, TINY, column, log};

const VARIANTS: &str = "
[variants.one_head]
train.model.heads = 1

[variants.greedy]
decode.beam = 1
";

/// Starts Slurm for `tiny.toml`, with `more` added to that file.
fn cluster(more: &str) -> Cluster {
    let project = Project::new();
    project.write("tiny.toml", format!("{TINY}{more}"));
    Cluster::new(project, "")
}

/// Starts a Slurm that queues jobs but starts none. The steps before `train` are cached.
fn paused_cluster(more: &str) -> Cluster {
    let cluster = cluster(more);
    cluster.run("--variant base --until batch");
    pause(&cluster, "main");
    cluster
}

/// Keeps a partition's jobs in the queue.
fn pause(cluster: &Cluster, partition: &str) {
    cluster.slurm(&format!(
        "scontrol update PartitionName={partition} State=DOWN"
    ));
}

/// Lets a partition's jobs start.
fn resume(cluster: &Cluster, partition: &str) {
    cluster.slurm(&format!(
        "scontrol update PartitionName={partition} State=UP"
    ));
}

/// Waits until a training job has begun to train for the `attempt`th time.
#[track_caller]
fn wait_for_training(cluster: &Cluster, train: &Value, attempt: usize) {
    cluster.wait_until(|| log(train).matches("an epoch is").count() == attempt);
}

/// Waits until Slurm has forgotten every job.
#[track_caller]
fn wait_until_forgotten(cluster: &Cluster) {
    cluster.wait_until(|| cluster.slurm("squeue --noheader --states=all").is_empty());
}

#[track_caller]
fn job_id(step: &Value) -> &str {
    step["job"].as_str().unwrap()
}

/// Returns the jobs of a step in all variants.
fn job_ids(report: &Report, name: &str) -> BTreeSet<String> {
    let mut ids = BTreeSet::new();
    for step in report.steps() {
        if step["name"] == name && step["job"].is_string() {
            ids.insert(job_id(step).to_owned());
        }
    }
    ids
}

/// Returns the status of each run, oldest first.
fn run_statuses(cluster: &Cluster) -> Vec<Value> {
    let listing = cluster.pipe("runs --json").ok().json();
    column(listing["runs"].as_array().unwrap(), "status")
}

/// Returns one field of each step of a variant. `None` is the pipeline without a variant.
fn of_variant(report: &Report, variant: Option<&str>, field: &str) -> Vec<Value> {
    report
        .steps()
        .iter()
        .filter(|step| step["variant"].as_str() == variant)
        .map(|step| step[field].clone())
        .collect()
}

/// Checks that `status` explains a step with these words.
#[track_caller]
fn assert_reason(status: &Report, step: &str, words: &str) {
    let step = status.step(step);
    let reason = step["reason"].as_str().unwrap_or_default();
    assert!(reason.contains(words), "{words}: {step}\n{}", log(step));
}

//! How `status` explains a job that failed, or that only seems to have.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::{
    assert_reason, cluster, job_id, of_variant, pause, resume, run_statuses, wait_for_training,
    wait_until_forgotten,
};
use crate::harness::{ALL, Cluster, ENDLESS, Project, Report, TINY, column, log};

/// With this setting Slurm soon forgets a job, and there is no accounting to ask.
const FORGETFUL: &str = "MinJobAge=2";

fn log_path(step: &Value) -> PathBuf {
    step["log"].as_str().unwrap().into()
}

/// Makes a job's log look as if it was last written two minutes ago.
fn age_log(step: &Value) {
    let file = fs::File::options().append(true).open(log_path(step));
    let earlier = SystemTime::now() - Duration::from_secs(120);
    file.unwrap().set_modified(earlier).unwrap();
}

fn assert_only_the_wild_variant_failed(status: &Report) {
    assert_eq!(of_variant(status, None, "status"), ["done"; 7]);
    let wild = of_variant(status, Some("wild"), "status");
    let expected = ["done", "failed", "cancelled", "cancelled", "cancelled"];
    assert_eq!(wild[2..], expected);
    let reasons = of_variant(status, Some("wild"), "reason");
    let of_train = reasons[3].as_str().unwrap();
    assert!(of_train.contains("NaN or infinite"), "{reasons:?}");
    assert_eq!(reasons[4..], ["it needs train, which did not finish"; 3]);
}

#[test]
#[ignore = "needs Slurm"]
fn a_failed_step_cancels_what_depends_on_it_and_nothing_else() {
    let project = Project::new();
    let wild = "[variants.wild]\ntrain.peak_learning_rate = 1e30";
    project.write("tiny.toml", format!("{TINY}\n{wild}"));
    let cluster = Cluster::new(project, FORGETFUL);
    cluster.submit("");
    cluster.drain();
    assert_only_the_wild_variant_failed(&cluster.status(""));
    wait_until_forgotten(&cluster);
    assert_only_the_wild_variant_failed(&cluster.status(""));

    let page = cluster.pipe("status tiny.toml --variant wild").ok().stdout;
    let path = page
        .lines()
        .find_map(|line| line.strip_prefix("log of train: "));
    let job_log = fs::read_to_string(path.unwrap()).unwrap();
    assert!(job_log.contains("NaN or infinite"));
    assert_eq!(cluster.submit("").ran(), ALL[3..]);
}

#[test]
#[ignore = "needs Slurm"]
fn a_killed_job_is_explained_and_can_be_submitted_again() {
    let cluster = cluster("");
    cluster.run("--until batch");
    let submitted = cluster.submit(ENDLESS);
    let train = submitted.step("train");
    wait_for_training(&cluster, train, 1);
    let job = cluster.process(&format!("SLURM_JOB_ID={}", job_id(train)));
    job.signal("KILL");
    cluster.drain();

    let status = cluster.status("");
    let statuses = column(status.steps(), "status");
    assert_eq!(statuses[3..5], ["failed", "cancelled"]);
    assert_reason(&status, "train", "killed");
    assert_eq!(run_statuses(&cluster), ["partial", "failed"]);
    assert_ne!(cluster.submit(ENDLESS).step("train")["job"], train["job"]);
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_that_cannot_open_its_gpu_fails() {
    let mut project = Project::with_gpu();
    project.variables.insert("SIMULATED_CARDS", "0".into());
    let cluster = Cluster::new(project, "");
    cluster.run("--until batch");
    cluster.submit("--until train train.resources.gpus=1");
    cluster.drain();
    let status = cluster.status("");
    assert_eq!(status.step("train")["status"], "failed");
    assert_reason(&status, "train", "cuda:0");
}

#[test]
#[ignore = "needs Slurm"]
fn the_log_lines_of_old_and_new_slurm_explain_a_job_that_slurm_has_forgotten() {
    let cluster = Cluster::new(Project::new(), FORGETFUL);
    let submitted = cluster.submit("--until corpus");
    let corpus = submitted.step("corpus");
    wait_until_forgotten(&cluster);
    fs::remove_file(log_path(corpus).with_file_name("report.json")).unwrap();
    // Nothing in the log speaks of a failure, so the report may only be hidden.
    assert_eq!(cluster.status("").step("corpus")["status"], "running");

    let prefixes = [
        "slurmstepd:",
        "slurmstepd-bloom7:",
        "[2025-06-01T10:00:00.123]",
    ];
    let cancelled = |cause: &str| {
        format!("*** JOB 1 ON bloom7 CANCELLED AT 2025-06-01T10:00:00 DUE {cause} ***")
    };
    let killed = |event: &str| format!("Detected 1 {event} in StepId=1.batch.");
    let node_failure = "TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS";
    let cases = [
        (cancelled("TO TIME LIMIT"), "time limit"),
        (cancelled("TO PREEMPTION"), "preempted"),
        (cancelled(node_failure), "node failed"),
        (cancelled("to SIGNAL Terminated"), "by scancel"),
        (killed("oom_kill event"), "out of memory"),
        (killed("oom-kill event(s)"), "out of memory"),
    ];
    for prefix in prefixes {
        for (message, explanation) in &cases {
            let text = format!("== job 1, attempt 1\ncorpus  running\n{prefix} error: {message}\n");
            fs::write(log_path(corpus), &text).unwrap();
            assert_reason(&cluster.status(""), "corpus", explanation);
        }
    }
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_whose_files_are_hidden_for_a_while_neither_fails_nor_ends_the_next() {
    let cluster = cluster("");
    pause(&cluster, "urgent");
    let submitted = cluster.submit("--until bpe bpe.resources.partition=urgent");
    let corpus = submitted.step("corpus");
    cluster.wait_until(|| {
        let completed = cluster.slurm("squeue --noheader --states=COMPLETED --format=%i");
        completed.trim() == job_id(corpus)
    });

    // Moving a file away stands in for NFS's cache of names that were missing.
    let report = log_path(corpus).with_file_name("report.json");
    fs::rename(&report, cluster.path("hidden-report")).unwrap();
    let statuses = column(cluster.status("").steps(), "status");
    assert_eq!(statuses, ["running", "queued"]);
    assert_eq!(run_statuses(&cluster), ["submitted"]);
    age_log(corpus);
    assert_eq!(cluster.status("").step("corpus")["status"], "failed");
    fs::rename(cluster.path("hidden-report"), &report).unwrap();

    let key = corpus["key"].as_str().unwrap();
    let record = cluster.path(&format!("artifacts/records/{key}.json"));
    fs::rename(&record, cluster.path("hidden-record")).unwrap();
    resume(&cluster, "urgent");
    cluster.wait_until(|| log(submitted.step("bpe")).contains("needs corpus"));
    fs::rename(cluster.path("hidden-record"), &record).unwrap();
    cluster.finish();
}

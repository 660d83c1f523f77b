//! Trainings that Slurm or the user stops: time limits, preemption, requeuing and `cancel`.

use super::{VARIANTS, assert_reason, cluster, job_id, of_variant, wait_for_training};
use crate::harness::{ENDLESS, log};

#[test]
#[ignore = "needs Slurm"]
fn a_training_that_is_requeued_in_every_way_ends_with_the_bytes_of_an_undisturbed_one() {
    let cluster = cluster("");
    let options = "train.updates=3000 train.checkpoint_every=2000 train.resources.time='1'";
    let submitted = cluster.submit(options);
    let train = submitted.step("train");
    let id = job_id(train);
    // A suspended job cannot finish before it is disturbed. Slurm wakes a job that it signals.
    let suspend = |attempt| {
        wait_for_training(&cluster, train, attempt);
        let job = cluster.process(&format!("SLURM_JOB_ID={id}"));
        job.signal("STOP");
    };

    // The first attempt reaches its time limit.
    suspend(1);
    assert_eq!(cluster.status("").step("train")["status"], "running");
    // The second is preempted.
    suspend(2);
    cluster.slurm("sbatch --partition=urgent --cpus-per-task=8 --output=/dev/null --wrap=true");
    // The third is requeued by hand.
    suspend(3);
    cluster.slurm(&format!("scontrol requeue {id}"));

    let status = cluster.finish();
    let job_log = log(train);
    assert!(job_log.contains("PREEMPTION"), "{job_log}");
    assert!(job_log.contains("attempt 4"), "{job_log}");
    let saves = job_log.matches("stopped: train: interrupted; saved at update");
    assert!(saves.count() >= 3, "{job_log}");
    assert_eq!(status.step("train")["job"], id);
    status.assert_same_as(&cluster.run_uncached(options));
}

#[test]
#[ignore = "needs Slurm"]
fn cancel_saves_a_training_and_spares_what_other_runs_need() {
    let cluster = cluster(VARIANTS);
    cluster.run("--until batch");
    let submitted = cluster.submit(&format!("{ENDLESS} --variant base,greedy"));
    wait_for_training(&cluster, submitted.step("train"), 1);

    let answer = cluster.pipe("cancel tiny.toml --variant greedy --json");
    let jobs = answer.ok().json();
    assert_eq!(jobs["cancelled"].as_array().unwrap().len(), 2);
    assert_eq!(jobs["left"].as_array().unwrap().len(), 2);
    cluster.pipe("cancel tinny").exits(2, &["tinny"]);
    let base = of_variant(&cluster.status(""), None, "status");
    assert_eq!(base[3..], ["running", "waits", "waits", "waits"]);

    assert_eq!(cluster.pipe("cancel").ok().stdout, "cancelled 4 jobs\n");
    cluster.drain();
    let status = cluster.status("");
    let train = status.step("train");
    assert_eq!(train["status"], "cancelled");
    assert_eq!(train["reason"], "by `pipe cancel`");
    let progress = train["progress"].as_str().unwrap();
    assert!(progress.starts_with("interrupted; saved at update"));
    assert_eq!(cluster.pipe("cancel").ok().stdout, "cancelled 0 jobs\n");

    let saved = cluster.saved();
    assert!(saved > 0);
    let updates = saved + 9;
    let options = format!("{ENDLESS} train.updates={updates} --variant base --until train");
    let resumed = cluster.submit(&options);
    cluster.finish();
    let job_log = log(resumed.step("train"));
    assert!(job_log.contains("9 updates more"), "{job_log}");
}

#[test]
#[ignore = "needs Slurm"]
fn a_training_that_gains_next_to_nothing_is_not_requeued_forever() {
    let cluster = cluster("");
    cluster.run("--until batch");
    let submitted = cluster.submit(&format!("{ENDLESS} train.updates=1000000000 --until train"));
    let train = submitted.step("train");
    for attempt in 1..=3 {
        wait_for_training(&cluster, train, attempt);
        cluster.slurm(&format!("scancel --batch --signal=USR1 {}", job_id(train)));
    }
    cluster.wait_until(|| {
        let has_failed = cluster.status("").step("train")["status"] == "failed";
        has_failed || log(train).contains("attempt 4")
    });
    let status = cluster.status("");
    assert_reason(
        &status,
        "train",
        "stopped 3 times in a row with little done",
    );
    assert!(cluster.saved() >= 3);
}

//! Signals, kills, and several processes on one store.

use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use pipe_hash::{Digest, Random};

use crate::harness::*;

#[test]
fn each_signal_saves_and_the_next_run_goes_on_exactly() {
    let project = Project::new();
    for signal in ["INT", "TERM", "USR1"] {
        let (before, live) = (project.saved(), project.start(ENDLESS));
        live.wait_for("train    running");
        std::thread::sleep(Duration::from_millis(100));
        live.signal(signal);
        live.finish().exits(75, &["run the same command"]);
        assert!(project.saved() > before);
    }
    assert!(project.pipe("runs").ok().stdout.contains("interrupted"));
    let rest = format!("{ENDLESS} train.updates={}", project.saved() + 9);
    let resumed = project.run(&rest);
    assert_eq!(resumed.updates_run(), 9);
    resumed.assert_same_as(&project.straight(&rest));
}

#[test]
fn a_second_signal_exits_at_once() {
    let server = Server::start(|_, _| {
        loop {
            std::thread::park();
        }
    });
    let project = Project::empty();
    project.write(
        "tiny.toml",
        format!(
            "[download]\nfiles.a = {{ url = '{}/a', sha256 = '{}' }}",
            server.url,
            Digest::of("a")
        ),
    );
    let live = project.start("");
    live.wait_until(|| !server.requests().is_empty());
    live.signal("TERM");
    live.signal("INT");
    assert_eq!(live.finish().exits(75, &[]).stdout, "");
}

#[test]
fn a_live_training_can_be_inspected_used_and_cleaned_around() {
    let project = Project::new();
    let options = format!("{ENDLESS} train.snapshot_minutes=0.002");
    let live = project.start(&options);
    live.wait_until(|| project.saved() > 0);
    // Held still, it keeps its locks, and its snapshots stay for as long as the test takes.
    live.signal("STOP");
    assert!(
        project.sql(
            &format!("train {options}"),
            "SELECT COUNT(*) AS n FROM metrics"
        )[0]["n"]
            .as_u64()
            > Some(0)
    );
    let snapshot = project
        .pipe(&format!("path tiny.toml train {}", expand(&options)))
        .exits(0, &["newest snapshot"])
        .stdout;
    assert_eq!(
        project
            .feed(&format!("translate --model {snapshot}"), "a\n")
            .ok()
            .stdout
            .lines()
            .count(),
        1
    );
    assert!(project.pipe("runs").ok().stdout.contains("running"));
    // Another run becomes the pipeline's latest, so only being live protects the first one's inputs.
    project.run("--until batch batch.tokens=300");
    live.signal("CONT");
    assert_eq!(project.pipe("gc --json").ok().json()["freed_bytes"], 0);
    project.pipe("verify").ok();
    let before = project.saved();
    live.wait_until(|| project.saved() > before);
    live.kill();
    assert!(project.pipe("runs").ok().stdout.contains("killed"));
    let swept = project.pipe("gc --json").ok().json();
    assert!(
        swept["freed_bytes"].as_u64() > Some(0)
            && swept["unused_models"].as_array().unwrap().is_empty()
    );
    assert!(project.saved() > before && list(&project.path("artifacts/tmp")).is_empty());
}

#[test]
fn ten_runs_wait_for_one_and_take_over_when_it_is_killed() {
    let project = Project::new();
    project.edit(
        "tiny.toml",
        "checkpoint_every = 5",
        "checkpoint_every = 1000000",
    );
    let holder = project.start("train.updates=10000000 train.snapshot_minutes=0.001");
    holder.wait_until(|| project.saved() > 0);
    holder.signal("STOP");
    let options = format!("train.updates={}", project.saved() + 50);
    let others: Vec<_> = (0..9).map(|_| project.start(&options)).collect();
    others
        .iter()
        .for_each(|other| other.wait_for(&format!("waiting for process {}", holder.id())));
    holder.kill();
    let reports: Vec<_> = others
        .into_iter()
        .map(|other| other.finish().ok().report())
        .collect();
    assert_eq!(reports.iter().map(Report::updates_run).sum::<u64>(), 50);
    assert_eq!(
        reports
            .iter()
            .map(|report| report.ran().len())
            .sum::<usize>(),
        4
    );
    let straight = project.straight(&options);
    reports
        .iter()
        .for_each(|report| report.assert_same_as(&straight));
}

#[test]
fn runs_that_start_together_on_no_store_share_the_work() {
    let project = Project::new();
    let runs: Vec<_> = (0..6).map(|_| project.start("")).collect();
    assert_eq!(
        runs.into_iter()
            .map(|run| run.finish().ok().report().ran().len())
            .sum::<usize>(),
        ALL.len()
    );
}

#[test]
fn jobs_run_side_by_side_and_a_failure_stops_only_what_depends_on_it() {
    // The server answers only once the training has finished, which it cannot in a single file.
    let gate = Arc::new(Barrier::new(2));
    let waiting = Arc::clone(&gate);
    let server = Server::start(move |_, earlier| {
        (earlier == 0).then(|| waiting.wait());
        Reply::new(404, b"")
    });
    let project = Project::new();
    let download = format!(
        "download.files.a={{url='{}/a',sha256='{}'}}",
        server.url,
        Digest::of("a")
    );
    let live = project.start(&format!("--jobs 2 {download}"));
    live.wait_for("score     done");
    gate.wait();
    assert_eq!(
        live.finish().exits(2, &["404"]).report().step("download")["status"],
        "failed"
    );
    let in_turn = project
        .try_run(&format!("{download} decode.beam=2"))
        .exits(2, &["download failed"])
        .report();
    assert_eq!(in_turn.ran(), ["download", "decode", "score"]);
}

#[test]
fn an_interrupted_forced_run_goes_on() {
    let project = Project::new();
    let options =
        "--until train train.updates=1500 train.checkpoint_every=500 train.snapshot_minutes=0.001";
    let first = project.run(options);
    let live = project.start(&format!("{options} --force train"));
    live.wait_until(|| (1..1000).contains(&project.saved()));
    live.kill();
    let (done, resumed) = (
        project.saved(),
        project.run(&format!("{options} --force train")),
    );
    assert_eq!(
        (resumed.updates_run(), resumed.folder("train")),
        (1500 - done, first.folder("train"))
    );
    assert_eq!(
        project
            .plan(&format!("{options} --force train"))
            .step("train")["status"],
        "run"
    );
}

/// Kills runs at random moments, until they finish. Returns how many of the kills left a snapshot to go on from.
fn kill_at_random(kills: usize) -> usize {
    let (project, mut random) = (Project::new(), Random::keyed(&[4]));
    let options = "train.updates=60 train.snapshot_minutes=0.0001 decode.save_every=2";
    let (start, straight) = (Instant::now(), project.straight(options));
    let (whole, mut killed, mut resumable) = (start.elapsed(), 0, 0);
    while killed < kills {
        let (before, live) = (project.saved(), project.start(options));
        std::thread::sleep(whole.mul_f64(0.6 * random.unit()));
        let answer = live.kill();
        project.pipe("verify").ok();
        assert!(project.saved() >= before);
        if let Some(from) = answer.stderr.split("goes on from update ").nth(1) {
            assert_eq!(from.split(':').next().unwrap().parse(), Ok(before));
        }
        if answer.code.is_none() {
            killed += 1;
            resumable += usize::from((1..60).contains(&project.saved()));
        }
        if answer.code.is_some() || killed == kills || random.below(4) == 0 {
            let (left, last) = (60 - project.saved(), project.run(options));
            assert_eq!(last.updates_run(), left);
            last.assert_same_as(&straight);
            std::fs::remove_dir_all(project.path("artifacts")).unwrap();
        }
    }
    resumable
}

#[test]
fn a_few_kills_lose_only_the_updates_since_the_last_snapshot() {
    let kills = std::env::var("PIPE_TEST_KILLS").map_or(12, |count| count.parse().unwrap());
    let resumable = kill_at_random(kills);
    println!("{kills} kills, {resumable} of them in the middle of the training");
    assert!(resumable > 0);
}

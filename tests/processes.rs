//! Signals, kills, and several processes on one store.

use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use pipe_hash::{Digest, Random};

use crate::harness::{ALL, ENDLESS, Live, Project, Reply, Report, Server, expand, list};

/// Starts the same run several times at once.
fn start_runs(project: &Project, options: &str, count: usize) -> Vec<Live> {
    let mut runs = Vec::new();
    for _ in 0..count {
        runs.push(project.start(options));
    }
    runs
}

/// Waits for the runs, and checks that each succeeds.
#[track_caller]
fn finish_runs(runs: Vec<Live>) -> Vec<Report> {
    let mut reports = Vec::new();
    for run in runs {
        reports.push(run.finish().ok().report());
    }
    reports
}

/// Returns how many steps the runs computed together, and did not find cached.
fn steps_run(reports: &[Report]) -> usize {
    reports.iter().map(|report| report.ran().len()).sum()
}

#[test]
fn each_signal_saves_and_the_next_run_resumes_exactly() {
    let project = Project::new();
    for signal in ["INT", "TERM", "USR1"] {
        let saved_before = project.saved();
        let live = project.start(ENDLESS);
        live.wait_for("train    running");
        thread::sleep(Duration::from_millis(100));
        live.signal(signal);
        live.finish().exits(75, &["run the same command"]);
        assert!(project.saved() > saved_before);
    }
    assert!(project.pipe("runs").ok().stdout.contains("interrupted"));

    let nine_more = format!("{ENDLESS} train.updates={}", project.saved() + 9);
    let resumed = project.run(&nine_more);
    assert_eq!(resumed.updates_run(), 9);
    resumed.assert_same_as(&project.run_uncached(&nine_more));
}

#[test]
fn a_second_signal_exits_at_once() {
    // The server never answers, so the download cannot notice the first signal.
    let server = Server::start(|_, _| {
        loop {
            thread::park();
        }
    });
    let url = &server.url;
    let digest = Digest::of("a");
    let project = Project::empty();
    let pipeline = format!("[download]\nfiles.a = {{ url = '{url}/a', sha256 = '{digest}' }}");
    project.write("tiny.toml", pipeline);

    let live = project.start("");
    live.wait_until(|| !server.requests().is_empty());
    live.signal("TERM");
    live.signal("INT");
    let answer = live.finish();
    // Signals that are pending together may be seen in either order.
    assert!(matches!(answer.code, Some(130 | 143)), "{answer:?}");
    assert!(answer.stderr.contains("without saving"), "{answer:?}");
    assert_eq!(answer.stdout, "");
}

#[test]
fn a_live_training_can_be_inspected_used_and_cleaned_around() {
    let project = Project::new();
    let options = format!("{ENDLESS} train.snapshot_minutes=0.002");
    let live = project.start(&options);
    live.wait_until(|| project.saved() > 0);

    // While it is frozen, it keeps its locks, and its snapshots stay for as long as the test takes.
    live.signal("STOP");
    let counted = project.sql(
        &format!("train {options}"),
        "SELECT COUNT(*) AS n FROM metrics",
    );
    assert!(counted[0]["n"].as_u64().unwrap() > 0);
    let path = format!("path tiny.toml train {}", expand(&options));
    let snapshot = project.pipe(&path).exits(0, &["newest snapshot"]).stdout;
    let translated = project
        .pipe_with_stdin(&format!("translate --model {snapshot}"), "a\n")
        .ok();
    assert_eq!(translated.stdout.lines().count(), 1);
    assert!(project.pipe("runs").ok().stdout.contains("running"));

    // Another run becomes the pipeline's latest, so only being live protects the first one's
    // inputs.
    project.run("--until batch batch.tokens=300");
    live.signal("CONT");
    assert_eq!(project.pipe("gc --json").ok().json()["freed_bytes"], 0);
    project.pipe("verify").ok();

    let saved_before = project.saved();
    live.wait_until(|| project.saved() > saved_before);
    live.kill();
    assert!(project.pipe("runs").ok().stdout.contains("killed"));
    let collected = project.pipe("gc --json").ok().json();
    assert!(collected["freed_bytes"].as_u64().unwrap() > 0);
    assert!(collected["unused_models"].as_array().unwrap().is_empty());
    assert!(project.saved() > saved_before);
    assert!(list(&project.path("artifacts/tmp")).is_empty());
}

#[test]
fn ten_runs_wait_for_one_and_take_over_when_it_is_killed() {
    let project = Project::new();
    project.edit(
        "tiny.toml",
        "checkpoint_every = 5",
        "checkpoint_every = 1000000",
    );
    let lock_holder = project.start("train.updates=10000000 train.snapshot_minutes=0.001");
    lock_holder.wait_until(|| project.saved() > 0);
    lock_holder.signal("STOP");

    let fifty_more = format!("train.updates={}", project.saved() + 50);
    let waiting_runs = start_runs(&project, &fifty_more, 9);
    for run in &waiting_runs {
        run.wait_for(&format!("waiting for process {}", lock_holder.id()));
    }
    lock_holder.kill();

    let reports = finish_runs(waiting_runs);
    assert_eq!(reports.iter().map(Report::updates_run).sum::<u64>(), 50);
    assert_eq!(steps_run(&reports), 4);
    let straight = project.run_uncached(&fifty_more);
    for report in &reports {
        report.assert_same_as(&straight);
    }
}

#[test]
fn runs_that_start_together_on_no_store_share_the_work() {
    let project = Project::new();
    let reports = finish_runs(start_runs(&project, "", 6));
    assert_eq!(steps_run(&reports), ALL.len());
}

#[test]
fn jobs_run_side_by_side_and_a_failure_stops_only_what_depends_on_it() {
    // The server answers only once the other steps have finished, which needs a second job.
    let barrier = Arc::new(Barrier::new(2));
    let servers_barrier = Arc::clone(&barrier);
    let server = Server::start(move |_, earlier_requests| {
        if earlier_requests == 0 {
            servers_barrier.wait();
        }
        Reply::new(404, b"")
    });
    let url = &server.url;
    let digest = Digest::of("a");
    let download = format!("download.files.a={{url='{url}/a',sha256='{digest}'}}");

    let project = Project::new();
    let live = project.start(&format!("--jobs 2 {download}"));
    live.wait_for("score     done");
    barrier.wait();
    let with_two_jobs = live.finish().exits(2, &["404"]).report();
    assert_eq!(with_two_jobs.step("download")["status"], "failed");

    let with_one_job = project
        .try_run(&format!("{download} decode.beam=2"))
        .exits(2, &["download failed"])
        .report();
    assert_eq!(with_one_job.ran(), ["download", "decode", "score"]);
}

#[test]
fn an_interrupted_forced_run_resumes() {
    let project = Project::new();
    let options =
        "--until train train.updates=1500 train.checkpoint_every=500 train.snapshot_minutes=0.001";
    let first = project.run(options);
    let forced = format!("{options} --force train");
    let live = project.start(&forced);
    live.wait_until(|| (1..1000).contains(&project.saved()));
    live.kill();

    let updates_left = 1500 - project.saved();
    let resumed = project.run(&forced);
    assert_eq!(resumed.updates_run(), updates_left);
    assert_eq!(resumed.folder("train"), first.folder("train"));
    assert_eq!(project.plan(&forced).step("train")["status"], "run");
}

/// Returns the update from which a run's log says that it resumed, if it says so.
fn resumed_from(stderr: &str) -> Option<u64> {
    let (_, rest) = stderr.split_once("goes on from update ")?;
    let (update, _) = rest.split_once(':').unwrap();
    Some(update.parse().unwrap())
}

/// Kills runs at random moments, and now and then lets one finish. Returns how many kills left a
/// snapshot to resume from.
fn kill_at_random(wanted_kills: usize) -> usize {
    const UPDATES: u64 = 60;
    let project = Project::new();
    let options =
        format!("train.updates={UPDATES} train.snapshot_minutes=0.0001 decode.save_every=2");
    let start = Instant::now();
    let straight = project.run_uncached(&options);
    let time_of_a_run = start.elapsed();

    let mut random = Random::keyed(&[4]);
    let mut kills = 0;
    let mut resumable_kills = 0;
    while kills < wanted_kills {
        let saved_before = project.saved();
        let live = project.start(&options);
        thread::sleep(time_of_a_run.mul_f64(0.6 * random.unit()));
        let answer = live.kill();
        // The earliest kills come before the store exists.
        if project.path("artifacts/store.json").exists() {
            project.pipe("verify").ok();
        }
        assert!(project.saved() >= saved_before);
        if let Some(update) = resumed_from(&answer.stderr) {
            assert_eq!(update, saved_before);
        }

        let was_killed = answer.code.is_none();
        if was_killed {
            kills += 1;
            if (1..UPDATES).contains(&project.saved()) {
                resumable_kills += 1;
            }
        }
        let should_finish = !was_killed || kills == wanted_kills || random.below(4) == 0;
        if should_finish {
            let updates_left = UPDATES - project.saved();
            let finished = project.run(&options);
            assert_eq!(finished.updates_run(), updates_left);
            finished.assert_same_as(&straight);
            fs::remove_dir_all(project.path("artifacts")).unwrap();
        }
    }
    resumable_kills
}

#[test]
fn a_few_kills_lose_only_the_updates_since_the_last_snapshot() {
    let kills = env::var("PIPE_TEST_KILLS").map_or(12, |count| count.parse().unwrap());
    let resumable_kills = kill_at_random(kills);
    println!("{kills} kills, {resumable_kills} of them in the middle of the training");
    assert!(resumable_kills > 0);
}

//! Extending, shortening and validating a training. Each result is compared with a straight run's
//! bytes.

use std::fs;

use crate::harness::{Project, Report, contents, expand, list};

/// Trains in the project's store, and checks the reason that `plan` gives, the number of updates
/// that were run, and the bytes.
#[track_caller]
pub fn train_and_check(project: &Project, options: &str, updates_run: u64, reason: &str) -> Report {
    let options = format!("--until train {options}");
    let reasons = project.plan(&options).reasons("train");
    assert!(reasons.contains(reason), "{reasons}");
    let report = project.run(&options);
    assert_eq!(report.updates_run(), updates_run);
    report.assert_same_as(&project.run_uncached(&options));
    report
}

/// Returns a column of the training's metrics, without the updates that have no value in it.
pub fn curve(project: &Project, options: &str, name: &str) -> Vec<f64> {
    let rows = project.sql(&format!("train {options}"), "SELECT * FROM metrics");
    rows.iter().filter_map(|row| row[name].as_f64()).collect()
}

/// Returns the updates of the checkpoints in the training's output.
fn checkpoints(report: &Report) -> Vec<u64> {
    let mut updates = Vec::new();
    for folder in list(&report.folder("train").join("checkpoints")) {
        let name = folder.file_name().unwrap().to_str().unwrap();
        updates.push(name.parse().unwrap());
    }
    updates
}

#[test]
fn seven_and_then_thirteen_updates_are_twenty() {
    let project = Project::new();
    assert_eq!(checkpoints(&project.run("train.updates=7")), [5, 7]);
    let longer = train_and_check(&project, "", 13, "goes on from update 7: 13 updates more");
    assert_eq!(checkpoints(&longer), [5, 10, 15, 20]);
    assert_eq!(longer.step("train")["status"], "resumed");
}

#[test]
fn a_longer_or_shorter_training_pays_only_for_what_is_missing() {
    let project = Project::new();
    project.edit(
        "tiny.toml",
        "checkpoint_every = 5",
        "checkpoint_every = 50\nkeep = 3",
    );
    project.run("train.updates=137");
    let plan = project.plan("train.updates=300");
    assert!(plan.step("train")["estimate"]["seconds"].as_f64().unwrap() > 0.0);
    let longer = train_and_check(&project, "train.updates=300", 163, "163 updates more");
    assert_eq!(checkpoints(&longer), [200, 250, 300]);

    for (options, updates_run, reason) in [
        (
            "train.updates=250",
            0,
            "reuses the checkpoint of update 250",
        ),
        ("train.updates=260", 10, "replays from update 250"),
        ("train.updates=140", 3, "replays from update 137"),
        ("train.updates=30", 30, "replays from the start"),
        (
            "train.updates=310 train.checkpoint_every=100",
            10,
            "goes on from update 300",
        ),
    ] {
        train_and_check(&project, options, updates_run, reason);
    }
}

#[test]
fn the_store_keeps_two_recent_states_and_the_last_one_of_each_finished_training() {
    let project = Project::new();
    project.run("train.updates=7 train.keep=2");
    project.run("train.updates=40 train.keep=2");
    for prefix in ["state-", "state-35-", "final-7-", "final-40-"] {
        assert_eq!(project.saved_entries(prefix).len(), 1, "{prefix}");
    }
    assert!(project.saved_entries("weights-").len() <= 6);
}

#[test]
fn other_dev_data_or_dev_bleu_is_validated_without_training() {
    let (project, _) = Project::trained();
    train_and_check(&project, "train.dev_bleu=true", 0, "no training");
    assert_eq!(curve(&project, "train.dev_bleu=true", "dev_bleu").len(), 4);

    let before = curve(&project, "", "dev_perplexity");
    project.edit("dev.de", "e", "x");
    project.run("--until batch");
    train_and_check(&project, "", 0, "no training");
    assert_ne!(curve(&project, "", "dev_perplexity"), before);
}

#[test]
fn dev_perplexity_is_unsmoothed_and_counts_a_pair_longer_than_a_batch() {
    let project = Project::new();
    project.edit("dev.de", ".", &" x".repeat(450));
    let report = project.run("--until train train.precision=f32");

    let mut target_lengths = Vec::new();
    for row in project.sql("batch", "SELECT * FROM dev") {
        target_lengths.push(row["target_ids"].as_array().unwrap().len() + 1);
    }
    assert_eq!(target_lengths.len(), 6);
    assert!(target_lengths[0] > 400);

    let model = report.folder("train");
    let rescore = format!("rescore --model {} dev.en dev.de", model.display());
    let scores = project.pipe(&rescore).ok().stdout;
    let log_prob: f64 = scores
        .lines()
        .map(|line| line.parse::<f64>().unwrap())
        .sum();
    let tokens: usize = target_lengths.iter().sum();
    let nll = -log_prob / tokens as f64;
    assert!((report.metric("train", "dev_perplexity").ln() - nll).abs() < 1e-4);
}

#[test]
fn patience_is_remembered_across_a_restart_and_the_best_checkpoint_is_kept() {
    let project = Project::new();
    // Dev targets unlike any training target get worse as training goes on.
    project.write("dev.de", ("#".repeat(60) + "\n").repeat(6));
    project.edit("tiny.toml", "[train]", "[train]\npatience = 3\nkeep = 2");
    let first = project.run("train.updates=15");
    assert!(curve(&project, "train.updates=15", "dev_perplexity").is_sorted());

    let stopped = train_and_check(&project, "train.updates=1000", 5, "goes on from update 15");
    assert_eq!(stopped.metric("train", "updates"), 20.0);
    assert_eq!(stopped.metric("train", "best_update"), 5.0);
    let best = contents(&first.folder("train").join("best"));
    assert_eq!(contents(&stopped.folder("train").join("best")), best);
    assert_eq!(
        contents(&project.run_uncached("train.updates=5").folder("average")),
        best
    );

    train_and_check(&project, "train.updates=2000", 0, "no training");
    let more_patient = "train.updates=2000 train.patience=4";
    train_and_check(&project, more_patient, 5, "goes on from update 20");
}

#[test]
fn nan_stops_the_training_and_is_never_cached() {
    let project = Project::new();
    // The rate climbs until the weights overflow, after some good checkpoints.
    let options = "corpus.dev.own=false train.peak_learning_rate=1e15 train.warmup=1000000 \
                   train.updates=500 train.checkpoint_every=1";
    let failed = project
        .try_run(options)
        .exits(1, &["NaN or infinite at update", "is kept"]);
    let (_, rest) = failed.stderr.split_once("at update ").unwrap();
    let (number, _) = rest.split_once(';').unwrap();
    let last_good_update = number.parse::<u64>().unwrap() - 1;
    assert_eq!(failed.report().steps().last().unwrap()["name"], "train");
    let reasons = project.plan(options).reasons("train");
    assert!(reasons.contains(&format!("goes on from update {last_good_update}")));

    let path = format!("path tiny.toml train {}", expand(options));
    let kept = project.pipe(&path).ok().stdout;
    project
        .pipe_with_stdin(&format!("translate --model {kept}"), "")
        .ok();
    let losses = curve(&project, options, "loss");
    assert!(losses.iter().all(|loss| loss.is_finite()));
}

#[test]
fn clipping_changes_the_updates_only_above_its_limit() {
    let (project, unclipped) = Project::trained();
    let weights =
        |report: &Report| fs::read(report.folder("train").join("model.safetensors")).unwrap();
    let clipped_at = |limit: f64| weights(&project.run(&format!("train.clip_norm={limit}")));
    let norms = curve(&project, "", "grad_norm");
    let largest_norm = norms.into_iter().fold(0.0, f64::max);
    assert!(clipped_at(largest_norm * 1.01) == weights(&unclipped));
    assert!(clipped_at(largest_norm * 0.9) != weights(&unclipped));
}

#[test]
fn engines_precisions_and_micro_batches_differ_only_by_rounding() {
    let project = Project::new();
    let losses = |flags: &str, settings: &str| {
        project.run(&format!("--until train --force train {flags} {settings}"));
        curve(&project, settings, "loss")
    };
    let expected = losses("", "train.precision=f32");
    assert!(expected[19] < expected[0] - 1.0);
    for (flags, settings, tolerance) in [
        ("--engine portable", "train.precision=f32", 1e-3),
        ("", "train.precision=f32 train.micro_batch_tokens=50", 1e-3),
        ("", "train.precision=bf16", 2e-2),
    ] {
        let found = losses(flags, settings);
        assert_ne!(found, expected, "{flags} {settings}");
        for (found, expected) in found.iter().zip(&expected) {
            let difference = (found - expected).abs();
            assert!(
                difference < tolerance,
                "{flags} {settings}: {found} against {expected}"
            );
        }
    }
}

#[test]
fn averaging_says_when_there_are_fewer_checkpoints() {
    let stderr = Project::new().run("average.last=9").stderr;
    assert!(
        stderr.contains("4 checkpoints, updates 5 to 20: all of them"),
        "{stderr}"
    );
}

#[test]
fn a_training_that_cannot_fit_says_so_before_it_starts() {
    let project = Project::new();
    project
        .try_run("train.updates=1000000000000 train.keep=1000000000000")
        .exits(1, &["train: needs at least", "lower `keep`"]);
    if cfg!(target_os = "linux") {
        project
            .try_run("train.model={layers=1000,d_model=65536}")
            .exits(2, &["of memory"]);
    }
    assert!(project.saved_entries("state").is_empty());
}

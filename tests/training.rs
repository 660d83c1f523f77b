//! Extending, shortening and validating. Each result is compared with a straight run's bytes.

use serde_json::Value;

use crate::harness::*;

/// Trains with the options in the project's store, and checks the cost, the plan and the bytes.
#[track_caller]
fn costs(project: &Project, options: &str, updates: u64, plan_says: &str) -> Report {
    let options = format!("--until train {options}");
    let (plan, report) = (project.plan(&options), project.run(&options));
    assert!(
        plan.reasons("train").contains(plan_says),
        "{}",
        plan.reasons("train")
    );
    assert_eq!(report.updates_run(), updates);
    report.assert_same_as(&project.straight(&options));
    report
}

fn column(project: &Project, options: &str, name: &str) -> Vec<f64> {
    let rows = project.sql(&format!("train {options}"), "SELECT * FROM metrics");
    rows.iter().filter_map(|row| row[name].as_f64()).collect()
}

fn checkpoints(report: &Report) -> Vec<u64> {
    let folders = list(&report.folder("train").join("checkpoints"));
    folders
        .iter()
        .map(|folder| {
            folder
                .file_name()
                .unwrap()
                .to_str()
                .unwrap()
                .parse()
                .unwrap()
        })
        .collect()
}

#[test]
fn seven_and_then_thirteen_updates_are_twenty() {
    let project = Project::new();
    assert_eq!(checkpoints(&project.run("train.updates=7")), [5, 7]);
    let longer = costs(&project, "", 13, "goes on from update 7: 13 updates more");
    assert_eq!(
        (checkpoints(&longer), &longer.step("train")["status"]),
        (vec![5, 10, 15, 20], &Value::from("resumed"))
    );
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
    assert!(
        project.plan("train.updates=300").step("train")["estimate"]["seconds"].as_f64() > Some(0.0)
    );
    assert_eq!(
        checkpoints(&costs(
            &project,
            "train.updates=300",
            163,
            "163 updates more"
        )),
        [200, 250, 300]
    );
    costs(
        &project,
        "train.updates=250",
        0,
        "reuses the checkpoint of update 250",
    );
    costs(&project, "train.updates=260", 10, "replays from update 250");
    costs(&project, "train.updates=140", 3, "replays from update 137");
    costs(&project, "train.updates=30", 30, "replays from the start");
    costs(
        &project,
        "train.updates=310 train.checkpoint_every=100",
        10,
        "goes on from update 300",
    );
}

#[test]
fn the_shelf_keeps_two_states_and_each_finished_horizon() {
    let project = Project::new();
    project.run("train.updates=7 train.keep=2");
    project.run("train.updates=40 train.keep=2");
    assert_eq!(
        ["state-", "state-35-", "final-7-", "final-40-"].map(|name| project.shelved(name).len()),
        [1; 4]
    );
    assert!(project.shelved("weights-").len() <= 6);
}

#[test]
fn other_dev_data_or_dev_bleu_is_validated_without_training() {
    let (project, _) = Project::trained();
    costs(&project, "train.dev_bleu=true", 0, "no training");
    assert_eq!(column(&project, "train.dev_bleu=true", "dev_bleu").len(), 4);
    let before = column(&project, "", "dev_perplexity");
    project.edit("dev.de", "e", "x");
    project.run("--until batch");
    costs(&project, "", 0, "no training");
    assert_ne!(column(&project, "", "dev_perplexity"), before);
}

#[test]
fn dev_perplexity_is_unsmoothed_and_counts_a_row_longer_than_the_budget() {
    let project = Project::new();
    project.edit("dev.de", ".", &" x".repeat(450));
    let report = project.run("--until train train.precision=f32");
    let scores = project
        .pipe(&format!(
            "rescore --model {} dev.en dev.de",
            report.folder("train").display()
        ))
        .ok()
        .stdout;
    let lengths: Vec<_> = project
        .sql("batch", "SELECT * FROM dev")
        .iter()
        .map(|row| row["target_ids"].as_array().unwrap().len() + 1)
        .collect();
    assert!(lengths.len() == 6 && lengths[0] > 400);
    let nll = -scores
        .lines()
        .map(|line| line.parse::<f64>().unwrap())
        .sum::<f64>()
        / lengths.iter().sum::<usize>() as f64;
    assert!((report.metric("train", "dev_perplexity").ln() - nll).abs() < 1e-4);
}

#[test]
fn patience_is_remembered_across_a_restart_and_the_best_checkpoint_is_kept() {
    let project = Project::new();
    // Dev targets unlike any training target get worse as training goes on.
    project.write("dev.de", ("#".repeat(60) + "\n").repeat(6));
    project.edit("tiny.toml", "[train]", "[train]\npatience = 3\nkeep = 2");
    let first = project.run("train.updates=15");
    assert!(column(&project, "train.updates=15", "dev_perplexity").is_sorted());
    let stopped = costs(&project, "train.updates=1000", 5, "goes on from update 15");
    assert_eq!(
        ["updates", "best_update"].map(|name| stopped.metric("train", name)),
        [20.0, 5.0]
    );
    assert_eq!(
        contents(&stopped.folder("train").join("best")),
        contents(&first.folder("train").join("best"))
    );
    assert_eq!(
        contents(&first.folder("train").join("best")),
        contents(&project.straight("train.updates=5").folder("average"))
    );
    costs(&project, "train.updates=2000", 0, "no training");
    costs(
        &project,
        "train.updates=2000 train.patience=4",
        5,
        "goes on from update 20",
    );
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
    let update: u64 = failed
        .stderr
        .split("at update ")
        .nth(1)
        .unwrap()
        .split(';')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(failed.report().steps().last().unwrap()["name"], "train");
    assert!(
        project
            .plan(options)
            .reasons("train")
            .contains(&format!("goes on from update {}", update - 1))
    );
    let kept = project
        .pipe(&format!("path tiny.toml train {}", expand(options)))
        .ok()
        .stdout;
    project.feed(&format!("translate --model {kept}"), "").ok();
    assert!(
        column(&project, options, "loss")
            .iter()
            .all(|loss| loss.is_finite())
    );
}

#[test]
fn clipping_changes_the_updates_only_above_its_limit() {
    let (project, plain) = Project::trained();
    let weights =
        |report: Report| std::fs::read(report.folder("train").join("model.safetensors")).unwrap();
    let largest = column(&project, "", "grad_norm")
        .into_iter()
        .fold(0.0, f64::max);
    let plain = weights(plain);
    assert!(weights(project.run(&format!("train.clip_norm={}", largest * 1.01))) == plain);
    assert!(weights(project.run(&format!("train.clip_norm={}", largest * 0.9))) != plain);
}

#[test]
fn engines_precisions_and_micro_batches_differ_only_by_rounding() {
    let project = Project::new();
    let losses = |options: &str| {
        project.run(&format!("--until train --force train {options}"));
        column(
            &project,
            options.trim_start_matches("--engine portable"),
            "loss",
        )
    };
    let fused = losses("train.precision=f32");
    assert!(fused[19] < fused[0] - 1.0);
    for (options, tolerance) in [
        ("--engine portable train.precision=f32", 1e-3),
        ("train.precision=f32 train.micro_batch_tokens=50", 1e-3),
        ("train.precision=bf16", 2e-2),
    ] {
        let other = losses(options);
        assert!(
            other != fused
                && other
                    .iter()
                    .zip(&fused)
                    .all(|(a, b)| (a - b).abs() < tolerance),
            "{options}: {other:?}"
        );
    }
}

#[test]
fn averaging_says_when_there_are_fewer_checkpoints() {
    let report = Project::new().run("average.last=9");
    assert!(
        report
            .stderr
            .contains("4 checkpoints, updates 5 to 20: all of them"),
        "{}",
        report.stderr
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
    assert!(project.shelved("state").is_empty());
}

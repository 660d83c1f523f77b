//! The cooldown, Muon, and Adam's constants.

use crate::harness::{Answer, NONE, Project, in_repository, python};
use crate::training::{curve, train_and_check};

#[test]
fn a_cooldown_falls_linearly_from_the_peak_to_zero() {
    let project = Project::new();
    let options = "train.updates=8 train.warmup=2 train.cooldown=0.5";
    project.run(options);
    let shares = [0.5, 1.0, 1.0, 1.0, 0.8, 0.6, 0.4, 0.2];
    let rates = curve(&project, options, "learning_rate");
    assert_eq!(rates.len(), shares.len());
    for (rate, share) in rates.iter().zip(shares) {
        assert!((rate - 0.01 * share).abs() < 1e-12, "{rates:?}");
    }
}

#[test]
fn another_length_repeats_only_what_follows_the_start_of_a_cooldown() {
    let project = Project::new();
    project.edit(
        "tiny.toml",
        "[train]",
        "[train]\noptimizer = 'muon'\ncooldown = 0.35",
    );
    project.run("");
    train_and_check(&project, "train.updates=40", 27, "from update 13");
    train_and_check(&project, "train.updates=60", 34, "from update 26");
    train_and_check(&project, "train.updates=30", 17, "from update 13");
    train_and_check(&project, "train.updates=10", 10, "replays from the start");
}

#[test]
fn an_interrupted_cooldown_survives_a_longer_training_and_resumes_exactly() {
    let project = Project::new();
    let recipe =
        "train.optimizer=muon train.cooldown=0.99 train.checkpoint_every=100 --until train";
    let shorter = format!("{recipe} train.updates=1500");
    let running = project.start(&shorter);
    running.wait_until(|| project.saved() >= 100);
    running.kill();
    let saved = project.saved();
    assert!(saved < 1500);

    project.run(&format!("{recipe} train.updates=1600"));
    let resumed = project.run(&shorter);
    assert_eq!(resumed.updates_run(), 1500 - saved);
    resumed.assert_same_as(&project.run_uncached(&format!("{shorter} --threads 1")));
}

#[test]
fn the_defaults_spelled_out_rerun_nothing_and_other_values_do() {
    let (project, first) = Project::trained();
    let defaults = "train.optimizer=adam train.adam_betas=[0.9,0.98] train.adam_epsilon=1e-9";
    assert_eq!(project.run(defaults).ran(), NONE);
    for setting in [
        "train.adam_betas=[0.5,0.98]",
        "train.adam_betas=[0.9,0.5]",
        "train.adam_epsilon=0.01",
    ] {
        assert_ne!(
            project.run(setting).metric("train", "loss"),
            first.metric("train", "loss")
        );
    }
    for (setting, words) in [
        ("train.adam_betas=[0.9,1]", "below 1"),
        ("train.adam_epsilon=0", "above 0"),
        ("train.cooldown=1.5", "at most 1"),
        ("train.optimizer=sgd", "muon"),
    ] {
        project.try_run(setting).exits(2, &[words]);
    }
}

#[test]
#[ignore = "needs Python with PyTorch"]
fn muon_takes_the_steps_of_pytorchs() {
    let project = Project::new();
    let recipe = "train.optimizer=muon train.precision=f32 train.weight_decay=0.1 train.warmup=1";
    for updates in 1..=3 {
        project.run(&format!("{recipe} train.updates={updates} --until train"));
    }
    let mut check = python(&project);
    check.arg(in_repository("tests/check_muon.py"));
    for updates in 1..=3 {
        check.args(project.saved_entries(&format!("final-{updates}-")));
    }
    Answer::of(&mut check).ok();
}

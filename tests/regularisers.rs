//! R-Drop and bidirectional pretraining.

use crate::harness::{NONE, Project};
use crate::training::{curve, train_and_check};

#[test]
fn a_training_with_both_resumes_to_the_same_bytes() {
    let project = Project::new();
    let both = "train.r_drop=2 train.bidirectional_updates=10";
    project.run(&format!("{both} train.updates=7"));
    train_and_check(&project, both, 13, "goes on from update 7");
}

#[test]
fn r_drop_raises_the_loss_by_a_penalty_that_grows_with_its_weight() {
    let project = Project::new();
    let first_loss = |weight: u32| {
        let options = format!("train.r_drop={weight} train.dropout=0.3 train.updates=1");
        project.run(&format!("{options} --until train"));
        curve(&project, &options, "loss")[0]
    };
    let losses = [1, 2, 4].map(first_loss);
    let penalty = losses[1] - losses[0];
    assert!(penalty > 0.01, "{losses:?}");
    let doubled_penalty = losses[2] - losses[1];
    assert!((doubled_penalty - 2.0 * penalty).abs() < 1e-3, "{losses:?}");
}

#[test]
fn pairs_are_reversed_in_the_first_updates_and_in_no_later_one() {
    let project = Project::new();
    let losses = |bidirectional_updates: u32| {
        let options = format!("train.bidirectional_updates={bidirectional_updates}");
        project.run(&format!("{options} --until train"));
        curve(&project, &options, "loss")
    };
    let [never, for_three, for_four] = [0, 3, 4].map(losses);
    assert_ne!(never[0], for_three[0]);
    assert_eq!(for_three[..3], for_four[..3]);
    assert_ne!(for_three[3], for_four[3]);
}

#[test]
fn settings_without_an_effect_rerun_nothing() {
    let (project, _) = Project::trained();
    let defaults = "train.r_drop=0 train.bidirectional_updates=0";
    assert_eq!(project.run(defaults).ran(), NONE);
    project.run("train.dropout=0");
    assert_eq!(project.run("train.dropout=0 train.r_drop=2").ran(), NONE);
}

#[test]
fn wrong_settings_are_refused() {
    let project = Project::new();
    project.try_run("train.r_drop=-1").exits(2, &["at least 0"]);
    let fine_tuning = "[tune]\nstage = 'train'\nfrom = 'train'\nbidirectional_updates = 1\n[train]";
    project.edit("tiny.toml", "[train]", fine_tuning);
    let answer = project.try_run("");
    answer.exits(2, &["must be 0 in a fine-tuning"]);
}

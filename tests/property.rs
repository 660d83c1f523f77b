//! Makes random edits to a pipeline, and checks that `plan` predicts `run` and that a cached result
//! equals a fresh one.

use std::collections::BTreeMap;

use pipe_hash::Random;

use crate::harness::{NONE, Project};

const PROJECTS: u64 = 3;
const EDITS_PER_PROJECT: usize = 15;

/// The settings that an edit can change, each with the values that it can get. The number of
/// updates is listed twice so that it changes more often, since it decides what is resumed.
const SETTINGS: &[(&str, &[&str])] = &[
    ("bpe.vocab_size", &["400", "380"]),
    ("batch.tokens", &["400", "300"]),
    ("batch.max_length", &["250", "249"]),
    ("train.dropout", &["0.1", "0.10", "0.2"]),
    ("train.updates", &["6", "10", "13", "20", "24"]),
    ("train.updates", &["8", "15", "30"]),
    ("train.checkpoint_every", &["2", "4", "5"]),
    ("train.keep", &["3", "4", "20"]),
    ("train.patience", &["1", "2", "99"]),
    ("train.best_by", &["perplexity", "bleu"]),
    ("train.snapshot_minutes", &["0", "10"]),
    (
        "corpus.dev.own.files",
        &["['dev.en','dev.de']", "['dev.en','odd.de']"],
    ),
    ("average.last", &["1", "2", "3"]),
    ("decode.beam", &["1", "2"]),
    ("decode.inputs.model", &["average", "train", "train:best"]),
    ("score.lowercase", &["true", "false"]),
];

/// Plans and runs the pipeline with these options, and compares the two with each other and with
/// a run in an empty store.
fn check_run(project: &Project, options: &str) {
    let plan = project.plan(options);
    let run = project.run(options);
    for planned in plan.steps() {
        let name = planned["name"].as_str().unwrap();
        let predicted = match planned["status"].as_str().unwrap() {
            "waits" => continue,
            "run" => "ran",
            "resume" => "resumed",
            _ => "cached",
        };
        let context = format!("{name} with {options}");
        assert_eq!(run.step(name)["status"], predicted, "{context}");
        assert_eq!(run.step(name)["key"], planned["key"], "{context}");
        let has_reasons = !plan.reasons(name).is_empty();
        assert_eq!(has_reasons, predicted != "cached", "{context}");
    }
    if plan.reasons("train").contains("no training") {
        assert_eq!(run.updates_run(), 0, "{options}");
    }
    assert_eq!(project.plan(options).ran(), NONE, "{options}");
    run.assert_same_as(&project.run_uncached(options));
}

#[test]
fn plan_predicts_run_and_the_cache_never_changes_a_result() {
    for seed in 0..PROJECTS {
        let project = Project::new();
        project.write("odd.de", "###\n".repeat(6));
        let mut random = Random::keyed(&[seed]);
        let mut overrides = BTreeMap::new();
        for _ in 0..EDITS_PER_PROJECT {
            let settings_to_change = 1 + random.below(2);
            for _ in 0..settings_to_change {
                let (setting, values) = random.pick(SETTINGS);
                let value = random.pick(values);
                overrides.insert(setting, format!("{setting}={value}"));
            }
            if random.below(8) == 0 {
                let file = random.pick(&["train.en", "test.de"]);
                project.edit(file, "e", "x");
            }
            let options: Vec<&str> = overrides.values().map(String::as_str).collect();
            check_run(&project, &options.join(" "));
        }
    }
}

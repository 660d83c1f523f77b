//! Random edits to a pipeline: `plan` foretells `run`, and a cached result equals a fresh one.

use std::collections::BTreeMap;

use pipe_hash::Random;

use crate::harness::*;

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

fn check_one(project: &Project, options: &str) {
    let (plan, run) = (project.plan(options), project.run(options));
    for planned in plan.steps() {
        let name = planned["name"].as_str().unwrap();
        let done = run.step(name);
        let foretold = match planned["status"].as_str().unwrap() {
            "waits" => continue,
            "run" => "ran",
            "resume" => "resumed",
            _ => "cached",
        };
        assert_eq!(
            (&done["status"], &done["key"]),
            (&foretold.into(), &planned["key"]),
            "{name} with {options}"
        );
        assert_eq!(
            plan.reasons(name).is_empty(),
            foretold == "cached",
            "{name} with {options}"
        );
    }
    if plan.reasons("train").contains("no training") {
        assert_eq!(run.updates_run(), 0, "{options}");
    }
    assert_eq!(project.plan(options).ran(), NONE, "{options}");
    run.assert_same_as(&project.straight(options));
}

#[test]
fn plan_foretells_run_and_the_cache_never_changes_a_result() {
    for seed in 0..3 {
        let (project, mut random, mut chosen) =
            (Project::new(), Random::keyed(&[seed]), BTreeMap::new());
        project.write("odd.de", "###\n".repeat(6));
        for _ in 0..15 {
            for _ in 0..1 + random.below(2) {
                let (setting, values) = random.pick(SETTINGS);
                chosen.insert(setting, random.pick(values));
            }
            if random.below(8) == 0 {
                project.edit(["train.en", "test.de"][random.below(2)], "e", "x");
            }
            check_one(
                &project,
                &chosen
                    .iter()
                    .map(|(setting, value)| format!("{setting}={value} "))
                    .collect::<String>(),
            );
        }
    }
}

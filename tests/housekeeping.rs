//! The commands that look after the store: `runs`, `gc`, `pin` and `verify`.

use std::fs;

use crate::harness::{ALL, Project, Report, contents, damage, flip_a_bit, list};

fn run_id(report: &Report) -> &str {
    report.json["id"].as_str().unwrap()
}

/// Returns the key of a run's training.
fn model_key(report: &Report) -> &str {
    report.step("train")["key"].as_str().unwrap()
}

/// Returns the folder that `pipe path` gives for a step of a pin or of a run's id.
fn path_of(project: &Project, run: &str, step: &str) -> String {
    let answer = project.pipe(&format!("path {run} {step}")).ok();
    answer.stdout.trim_end().to_owned()
}

/// Returns those of a run's steps whose outputs are still in the store.
fn stored_steps<'a>(report: &Report, steps: &[&'a str]) -> Vec<&'a str> {
    let mut stored = steps.to_vec();
    stored.retain(|step| report.folder(step).exists());
    stored
}

#[test]
fn an_earlier_experiment_is_found_by_its_id_or_a_name() {
    let (project, _) = Project::trained();
    let experiment = project.run("train.seed=2");
    let id = run_id(&experiment);
    project.run("--until bpe bpe.vocab_size=300");

    let listed = project.pipe("runs tiny --json").ok().json();
    let runs = &listed["runs"];
    assert_eq!(runs[1]["id"], id);
    assert_eq!(runs[1]["overrides"][0], "train.seed=2");
    assert_eq!(runs[1]["status"], "done");
    let chrf = experiment.metric("score", "chrf");
    assert_eq!(runs[1]["scores"]["score"]["chrf"], chrf);
    assert_eq!(runs[2]["status"], "partial");

    // The history has the run's settings, so the pipeline's file is not needed.
    project.write("tiny.toml", "broken");
    project.pipe(&format!("pin {id} --name second-seed")).ok();
    for name in [id, "second-seed"] {
        let path = path_of(&project, name, "train");
        assert_eq!(path, experiment.step("train")["path"]);
    }
    let greedy = project.pipe("run second-seed --set decode.beam=1 --json");
    assert_eq!(greedy.ok().report().ran(), ["decode", "score"]);

    let built_in_name = project.pipe(&format!("pin {id} --name demo"));
    built_in_name.exits(2, &["taken"]);
}

#[test]
fn gc_keeps_the_latest_run_pins_and_every_model() {
    let (project, pinned) = Project::trained();
    project.pipe("pin tiny.toml --name kept").ok();
    let old = project.run("batch.tokens=300");
    let latest = project.run("batch.tokens=350");

    let before = contents(&project.path("artifacts"));
    let dry_run = project.pipe("gc --dry-run --json").ok().json();
    assert_eq!(contents(&project.path("artifacts")), before);
    let real_run = project.pipe("gc --json").ok().json();
    assert_eq!(real_run["steps"], dry_run["steps"]);

    assert_eq!(stored_steps(&pinned, &ALL), ALL);
    assert_eq!(stored_steps(&latest, &ALL), ALL);
    // Two runs may get the same scores, and then share that output.
    let before_score = &ALL[..6];
    let all_but_batch = ["corpus", "bpe", "train", "average", "decode"];
    assert_eq!(stored_steps(&old, before_score), all_but_batch);
    project.pipe("verify").ok();

    // The old run's batches are gone, and are rebuilt only once a step has to read them.
    let other_beam = project.run("batch.tokens=300 decode.beam=2");
    assert_eq!(other_beam.ran(), ["decode", "score"]);
    let longer = project.run("batch.tokens=300 train.updates=25");
    assert_eq!(longer.ran(), ALL[2..]);
    assert_eq!(longer.updates_run(), 5);

    project.pipe("pin --remove kept").ok();
    project.pipe("gc").ok();
    assert_eq!(stored_steps(&pinned, before_score), all_but_batch);
}

#[test]
fn a_model_is_removed_only_when_it_is_named() {
    let (project, first) = Project::trained();
    let second = project.run("train.seed=2");
    let third = project.run("train.seed=3");
    let short_key = &model_key(&first)[..12];
    assert!(project.pipe("gc").ok().stdout.contains(short_key));

    project.pipe("pin tiny.toml").ok();
    let remove_model = |name: &str| project.pipe(&format!("gc --model {name}"));
    remove_model(short_key).exits(2, &["the pin"]);
    remove_model("0123").exits(2, &["names 0 models"]);
    remove_model(run_id(&second)).ok();
    assert!(first.folder("train").exists());
    assert!(!second.folder("train").exists());
    assert!(third.folder("train").exists());
    assert_eq!(project.saved_entries("final-").len(), 2);
    project.pipe("verify").ok();

    let options = "train.seed=2 --until train";
    let retrained = project.run(options);
    retrained.assert_same_as(&project.run_uncached(options));
}

#[test]
fn verify_names_damage_and_the_next_run_mends_it() {
    let (project, first) = Project::trained();
    flip_a_bit(&first.folder("corpus").join("dropped.parquet"));
    flip_a_bit(&project.saved_entries("final-20")[0].join("adam_squares.safetensors"));

    let found = project.pipe("verify").exits(1, &["2 damaged"]).stdout;
    for expected in ["corpus: ", "dropped.parquet", "adam_squares"] {
        assert!(found.contains(expected), "{found}");
    }
    assert_eq!(project.run("").ran(), ["corpus"]);
    project.pipe("verify").ok();
}

#[test]
fn a_damaged_snapshot_is_named_and_the_one_before_it_is_resumed() {
    for is_cut_short in [false, true] {
        let (project, _) = Project::trained();
        let file = project.saved_entries("final-20")[0].join("adam_means.safetensors");
        if is_cut_short {
            damage(&file, |bytes| bytes.truncate(100));
        } else {
            flip_a_bit(&file);
        }
        let longer = project.run("train.updates=25");
        let log = &longer.stderr;
        assert!(log.contains("adam_means.safetensors is damaged"), "{log}");
        assert_eq!(longer.updates_run(), 10);
        longer.assert_same_as(&project.run_uncached("train.updates=25"));
    }
}

#[test]
fn a_folder_that_is_not_a_store_is_left_alone() {
    let project = Project::new();
    project.write("artifacts/tmp/precious", "mine");
    for command in ["gc", "verify", "run tiny.toml"] {
        project.pipe(command).exits(2, &["not a store"]);
    }
    assert_eq!(contents(&project.path("artifacts")).len(), 1);

    project.pipe("gc --store absent").ok();
    assert!(!project.path("absent").exists());
}

#[test]
fn a_pin_holds_its_results_through_new_files_forced_runs_and_further_pins() {
    let (project, first) = Project::trained();
    project.pipe("pin tiny.toml --name paper").ok();
    let one_step_again = project.pipe("pin tiny.toml bpe --name paper");
    one_step_again.exits(0, &["7 steps"]);

    // Other micro-batches round differently, so the same key gets other weights.
    let forced = project.run("--force train train.micro_batch_tokens=50");
    assert_ne!(forced.folder("train"), first.folder("train"));
    let other_results = project.pipe("pin tiny.toml --name paper");
    other_results.exits(2, &["taken"]);

    project.edit("train.en", "e", "x");
    assert_ne!(run_id(&project.run("")), run_id(&first));
    let by_pin = project.pipe("run paper").exits(0, &["read other files"]);
    assert!(by_pin.stdout.contains("BLEU"));

    fs::remove_file(project.path("train.en")).unwrap();
    project.pipe("gc").ok();
    for step in ALL {
        assert_eq!(path_of(&project, "paper", step), first.step(step)["path"]);
    }

    project.pipe("pin --remove paper").ok();
    project.pipe("gc").ok();
    assert!(first.folder("train").exists());
}

#[test]
fn removing_a_model_spares_a_longer_training_that_never_finished() {
    let (project, first) = Project::trained();
    let endless = "train.updates=100000000";
    let live = project.start(endless);
    live.wait_for("goes on from update 20");
    live.signal("TERM");
    live.finish().exits(75, &[]);
    project.run("train.seed=2");

    let command = format!("gc --model {}", model_key(&first));
    let shown = project.pipe(&command).ok().stdout;
    assert!(shown.contains("train, unfinished"), "{shown}");
    assert!(!first.folder("train").exists(), "{shown}");
    assert_eq!(project.plan(endless).step("train")["status"], "resume");
}

#[test]
fn gc_does_not_guess_what_a_damaged_pin_kept() {
    let (project, _) = Project::trained();
    project.pipe("pin tiny.toml").ok();
    let pins = list(&project.path("artifacts/pins"));
    fs::write(&pins[0], "{}").unwrap();

    project.pipe("gc").exits(1, &["the pin", "is damaged"]);
    project.pipe("verify").exits(1, &["1 damaged"]);
    project.pipe("gc").ok();
}

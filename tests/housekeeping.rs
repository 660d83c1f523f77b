//! `runs`, `gc`, `pin` and `verify`.

use crate::harness::*;

fn id(report: &Report) -> &str {
    report.json["id"].as_str().unwrap()
}

#[test]
fn an_earlier_experiment_is_found_by_its_id_or_a_name() {
    let (project, _) = Project::trained();
    let experiment = project.run("train.seed=2");
    project.run("--until bpe bpe.vocab_size=300");
    let runs = project.pipe("runs tiny --json").ok().json()["runs"].clone();
    assert_eq!(
        [&runs[1]["id"], &runs[1]["overrides"][0], &runs[1]["status"]],
        [id(&experiment), "train.seed=2", "done"]
    );
    assert_eq!(
        runs[1]["scores"]["score"]["chrf"],
        experiment.metric("score", "chrf")
    );
    assert_eq!(runs[2]["status"], "partial");

    project.write("tiny.toml", "broken");
    project
        .pipe(&format!("pin {} --name second-seed", id(&experiment)))
        .ok();
    for name in [id(&experiment), "second-seed"] {
        assert_eq!(
            project
                .pipe(&format!("path {name} train"))
                .ok()
                .stdout
                .trim_end(),
            experiment.step("train")["path"]
        );
    }
    assert_eq!(
        project
            .pipe("run second-seed --set decode.beam=1 --json")
            .ok()
            .report()
            .ran(),
        ["decode", "score"]
    );
    project
        .pipe(&format!("pin {} --name demo", id(&experiment)))
        .exits(2, &["taken"]);
}

#[test]
fn gc_keeps_the_latest_run_pins_and_every_model() {
    let (project, pinned) = Project::trained();
    project.pipe("pin tiny.toml --name kept").ok();
    let (old, latest) = (
        project.run("batch.tokens=300"),
        project.run("batch.tokens=350"),
    );
    let before = contents(&project.path("artifacts"));
    let foretold = project.pipe("gc --dry-run --json").ok().json();
    assert_eq!(contents(&project.path("artifacts")), before);
    let swept = project.pipe("gc --json").ok().json();
    assert_eq!(swept["steps"], foretold["steps"]);
    let exists = |report: &Report| ALL.map(|step| report.folder(step).exists());
    assert_eq!([exists(&pinned), exists(&latest)], [[true; 7]; 2]);
    assert_eq!(exists(&old)[..6], [true, true, false, true, true, false]);
    project.pipe("verify").ok();

    // Its batches are gone, and nothing that has to run reads them.
    assert_eq!(
        project.run("batch.tokens=300 decode.beam=2").ran(),
        ["decode", "score"]
    );
    let longer = project.run("batch.tokens=300 train.updates=25");
    assert_eq!((longer.ran(), longer.updates_run()), (ALL[2..].to_vec(), 5));

    project.pipe("pin --remove kept").ok();
    project.pipe("gc").ok();
    assert_eq!(exists(&pinned)[..6], [true, true, false, true, true, false]);
}

#[test]
fn a_model_goes_only_when_it_is_named() {
    let (project, first) = Project::trained();
    let (second, third) = (project.run("train.seed=2"), project.run("train.seed=3"));
    let key = |report: &Report| report.step("train")["key"].as_str().unwrap()[..12].to_owned();
    assert!(project.pipe("gc").ok().stdout.contains(&key(&first)));
    project.pipe("pin tiny.toml").ok();
    project
        .pipe(&format!("gc --model {}", key(&first)))
        .exits(2, &["the pin"]);
    project
        .pipe("gc --model 0123")
        .exits(2, &["names 0 models"]);
    project.pipe(&format!("gc --model {}", id(&second))).ok();
    assert_eq!(
        [&first, &second, &third].map(|report| report.folder("train").exists()),
        [true, false, true]
    );
    assert_eq!(project.shelved("final-").len(), 2);
    project.pipe("verify").ok();
    project
        .run("train.seed=2 --until train")
        .assert_same_as(&project.straight("train.seed=2 --until train"));
}

#[test]
fn verify_names_damage_and_the_next_run_mends_it() {
    let (project, first) = Project::trained();
    flip_a_bit(&first.folder("corpus").join("dropped.parquet"));
    flip_a_bit(&project.shelved("final-20")[0].join("adam_squares.safetensors"));
    let found = project.pipe("verify").exits(1, &["2 damaged"]).stdout;
    assert!(
        found.contains("corpus: ")
            && found.contains("dropped.parquet")
            && found.contains("adam_squares"),
        "{found}"
    );
    assert_eq!(project.run("").ran(), ["corpus"]);
    project.pipe("verify").ok();
}

#[test]
fn a_damaged_snapshot_is_named_and_the_one_before_it_is_resumed() {
    for cut in [false, true] {
        let (project, _) = Project::trained();
        let file = project.shelved("final-20")[0].join("adam_means.safetensors");
        if cut {
            damage(&file, |bytes| bytes.truncate(100))
        } else {
            flip_a_bit(&file)
        }
        let longer = project.run("train.updates=25");
        assert!(
            longer.stderr.contains("adam_means.safetensors is damaged"),
            "{}",
            longer.stderr
        );
        assert_eq!(longer.updates_run(), 10);
        longer.assert_same_as(&project.straight("train.updates=25"));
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
    project
        .pipe("pin tiny.toml bpe --name paper")
        .exits(0, &["7 steps"]);
    assert_ne!(
        project
            .run("--force train train.micro_batch_tokens=50")
            .folder("train"),
        first.folder("train")
    );
    project
        .pipe("pin tiny.toml --name paper")
        .exits(2, &["taken"]);
    project.edit("train.en", "e", "x");
    assert_ne!(id(&project.run("")), id(&first));
    assert!(
        project
            .pipe("run paper")
            .exits(0, &["read other files"])
            .stdout
            .contains("BLEU")
    );
    std::fs::remove_file(project.path("train.en")).unwrap();
    project.pipe("gc").ok();
    for step in ALL {
        assert_eq!(
            project
                .pipe(&format!("path paper {step}"))
                .ok()
                .stdout
                .trim_end(),
            first.step(step)["path"]
        );
    }
    project.pipe("pin --remove paper").ok();
    project.pipe("gc").ok();
    assert!(first.folder("train").exists());
}

#[test]
fn removing_a_model_spares_a_longer_training_that_never_finished() {
    let (project, first) = Project::trained();
    let live = project.start("train.updates=100000000");
    live.wait_for("goes on from update 20");
    live.signal("TERM");
    live.finish().exits(75, &[]);
    project.run("train.seed=2");
    let swept = project
        .pipe(&format!(
            "gc --model {}",
            first.step("train")["key"].as_str().unwrap()
        ))
        .ok()
        .stdout;
    assert!(
        swept.contains("train, unfinished") && !first.folder("train").exists(),
        "{swept}"
    );
    assert_eq!(
        project.plan("train.updates=100000000").step("train")["status"],
        "resume"
    );
}

#[test]
fn gc_does_not_guess_what_a_damaged_pin_kept() {
    let (project, _) = Project::trained();
    project.pipe("pin tiny.toml").ok();
    std::fs::write(&list(&project.path("artifacts/pins"))[0], "{}").unwrap();
    project.pipe("gc").exits(1, &["the pin", "is damaged"]);
    project.pipe("verify").exits(1, &["1 damaged"]);
    project.pipe("gc").ok();
}

//! Variants, seeds and `--smoke`.

use crate::harness::{ALL, NONE, Project, Report, TINY};

/// One variant that changes the model, and one that changes only the decoding.
const VARIANTS: &str = "
[variants.one_head]
train.model.heads = 1
[variants.greedy]
decode.beam = 1
";

fn project_with_variants() -> Project {
    let project = Project::new();
    project.write("tiny.toml", format!("{TINY}{VARIANTS}"));
    project
}

/// Returns each step that was not cached, as `VARIANT/SEED/STEP`. The base's name and the
/// pipeline's own seed are empty.
fn steps_run(report: &Report) -> Vec<String> {
    let mut steps = Vec::new();
    for step in report.steps() {
        if step["status"] == "cached" {
            continue;
        }
        let variant = step["variant"].as_str().unwrap_or_default();
        let seed = step["seed"].as_u64().map(|seed| seed.to_string());
        let name = step["name"].as_str().unwrap();
        steps.push(format!("{variant}/{}/{name}", seed.unwrap_or_default()));
    }
    steps
}

/// Returns those of [`steps_run`] that have the given name.
fn runs_of(report: &Report, step: &str) -> Vec<String> {
    let mut steps = steps_run(report);
    steps.retain(|name| name.ends_with(step));
    steps
}

/// Returns whether every step's output is in the store.
fn has_every_output(report: &Report) -> bool {
    report.steps().iter().all(|step| step["path"].is_string())
}

/// Returns the folder that `pipe path` gives for these arguments.
fn path_of(project: &Project, arguments: &str) -> String {
    let answer = project.pipe(&format!("path {arguments}")).ok();
    answer.stdout.trim().to_owned()
}

#[test]
fn shared_steps_run_once_and_each_variant_equals_its_settings() {
    let project = project_with_variants();
    let plan = project.plan("");
    let ready = plan.steps().iter().filter(|step| step["status"] == "run");
    assert_eq!(ready.count(), 1);
    let first_step_of_variant = &plan.steps()[ALL.len()];
    assert_eq!(first_step_of_variant["reasons"][0], "shared with base");

    let report = project.run("");
    assert_eq!(runs_of(&report, "bpe"), ["//bpe"]);
    assert_eq!(runs_of(&report, "train"), ["//train", "one_head//train"]);
    assert_eq!(
        runs_of(&report, "decode"),
        ["//decode", "one_head//decode", "greedy//decode"]
    );

    let by_setting = project.run("--variant base train.model.heads=1");
    assert_eq!(by_setting.ran(), NONE);
    let by_variant = path_of(&project, "tiny.toml train --variant one_head");
    assert_eq!(by_variant, by_setting.step("train")["path"]);

    let forced = project.run("--force bpe");
    assert_eq!(steps_run(&forced), ["//bpe"]);
    let variant_overruled = project.run("--variant one_head train.model.heads=2");
    assert_eq!(steps_run(&variant_overruled), NONE);
    let variant_edited = project.run("--until decode variants.greedy.decode.beam=2");
    assert_eq!(steps_run(&variant_edited), ["greedy//decode"]);
}

#[test]
fn a_further_seed_costs_one_training() {
    let (project, _) = Project::trained();
    assert_eq!(steps_run(&project.run("--seeds 1")), NONE);
    let report = project.run("--seeds 1,2,2");
    assert_eq!(
        steps_run(&report),
        ["/2/train", "/2/average", "/2/decode", "/2/score"]
    );
    assert_eq!(project.run("train.seed=2").ran(), NONE);

    let losses = |step| project.sql(step, "SELECT loss FROM metrics");
    assert_ne!(losses("train --seed 2"), losses("train"));
}

#[test]
fn every_variant_and_seed_has_an_id_and_outlives_gc() {
    let project = project_with_variants();
    project.run("--seeds 3,4");
    project.pipe("gc").ok();
    let again = project.run("--seeds 3,4");
    assert_eq!(again.ran(), NONE);
    assert!(has_every_output(&again));

    let listed = project.pipe("runs --json").ok().json();
    let mut runs = listed["runs"].as_array().unwrap().iter();
    let run = runs.find(|run| run["variant"] == "one_head" && run["seed"] == 4);
    let id = run.unwrap()["id"].as_str().unwrap();
    let by_name = "tiny.toml --variant one_head --seed 4";
    assert_eq!(
        path_of(&project, &format!("{id} train")),
        path_of(&project, &format!("{by_name} train"))
    );

    // An id stands for one variant, and `--seeds` overrules a setting.
    let other_variant = project.pipe(&format!("path {id} train --variant base"));
    other_variant.exits(2, &["no variant `base`"]);
    let same_seed = project.pipe(&format!("run {id} --set train.seed=9 --seeds 4 --json"));
    assert_eq!(same_seed.ok().report().ran(), NONE);

    let pin_without_variant = project.pipe("pin tiny.toml --seed 3");
    pin_without_variant.exits(0, &["base alone"]);
    project.pipe(&format!("pin {by_name} --name kept")).ok();
    let by_pin = project.pipe("run kept --json").ok().report();
    assert_eq!(by_pin.step("train")["variant"], "one_head");
}

#[test]
fn a_mistake_in_one_variant_stops_all_before_any_work() {
    let project = project_with_variants();
    let mistakes: [(&str, &[&str]); 5] = [
        ("--variant one_hed", &["did you mean `one_head`?"]),
        (
            "variants.base.decode.beam=2",
            &["stands for the pipeline itself"],
        ),
        ("variants.x=3", &["variants.x", "expected a table"]),
        (
            "variants.x.train.dropuot=0.2",
            &["variant x", "did you mean `dropout`?"],
        ),
        (
            "--until score variants.x.score=false",
            &["has no step `score`"],
        ),
    ];
    for (options, phrases) in mistakes {
        project.try_run(options).exits(2, phrases);
    }
    project.edit("tiny.toml", "heads = 1", "heads = 3");
    let answer = project.try_run("");
    answer.exits(2, &["variant one_head: tiny.toml:31: train.model.heads"]);
    assert!(!project.path("artifacts").exists());
}

#[test]
fn a_variant_that_fails_stops_only_itself() {
    let project = project_with_variants();
    let diverging = "train.peak_learning_rate = 1e30";
    project.edit("tiny.toml", "train.model.heads = 1", diverging);
    let one_fails = project.try_run("").exits(1, &["one_head: train failed"]);
    let scored = runs_of(&one_fails.report(), "score");
    assert_eq!(scored, ["//score", "greedy//score"]);

    // A training that all variants share fails once, and is not tried again.
    let all_fail = project.try_run("train.peak_learning_rate=1e30");
    let log = all_fail.exits(1, &["failed above"]).stderr;
    assert_eq!(log.matches("became NaN").count(), 1);

    let options = "--variant one_head,greedy variants.one_head.corpus.dev.own.files=['gone']";
    let missing_file = project.try_run(options).exits(2, &["one_head: ", "gone"]);
    assert_eq!(missing_file.report().step("score")["variant"], "greedy");
}

#[test]
fn a_smoke_test_is_small_and_leaves_the_real_run_alone() {
    let project = project_with_variants();
    let more_data = "train.many = { synthetic = 5000 }\ntrain.own = {";
    project.edit("tiny.toml", "train.own = {", more_data);
    let real = project.run("--variant base");
    let smoke = project.run("--smoke");

    assert_eq!(real.metric("corpus", "train"), 5050.0);
    assert_eq!(smoke.metric("corpus", "train"), 2050.0);
    assert!(smoke.metric("train", "parameters") < real.metric("train", "parameters") / 8.0);
    assert_eq!(runs_of(&smoke, "train"), ["//train", "one_head//train"]);
    let smoke_path = path_of(&project, "tiny.toml train --smoke");
    assert_eq!(smoke_path, smoke.step("train")["path"]);

    project.pipe("gc").ok();
    assert!(has_every_output(&project.run("--variant base")));
}

#[test]
fn published_scores_are_shown_only_for_the_settings_beside_them() {
    let project = project_with_variants();
    let header = "[pipeline]\npublished = { bleu = 12.5 }\n[corpus]";
    project.edit("tiny.toml", "[corpus]", header);
    let in_variant = "heads = 1\npipeline.published = { bleu = 12.5 }";
    project.edit("tiny.toml", "heads = 1", in_variant);
    project.write("child.toml", "[pipeline]\nextends = 'tiny.toml'\n");

    for (arguments, expected) in [
        ("tiny.toml --variant base", true),
        ("tiny.toml --smoke", false),
        ("tiny.toml --variant greedy", false),
        ("tiny.toml --variant one_head", true),
        ("tiny.toml --set decode.beam=2", false),
        ("child.toml", false),
    ] {
        let shown = project.pipe(&format!("run {arguments}")).ok().stdout;
        let is_shown = shown.contains("published: bleu 12.50");
        assert_eq!(is_shown, expected, "{arguments}");
    }
}

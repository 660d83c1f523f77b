//! Variants, seeds and `--smoke`.

use crate::harness::*;

fn project() -> Project {
    let project = Project::new();
    project.write(
        "tiny.toml",
        format!("{TINY}\n[variants.one_head]\ntrain.model.heads = 1\n[variants.greedy]\ndecode.beam = 1\n"),
    );
    project
}

/// Each step that was not cached, as `variant/seed/step`.
fn work(report: &Report) -> Vec<String> {
    let done = report
        .steps()
        .iter()
        .filter(|step| step["status"] != "cached");
    done.map(|step| {
        format!("{}/{}/{}", step["variant"], step["seed"], step["name"])
            .replace("null", "")
            .replace('"', "")
    })
    .collect()
}

fn of_step(report: &Report, step: &str) -> Vec<String> {
    work(report)
        .into_iter()
        .filter(|name| name.ends_with(step))
        .collect()
}

#[test]
fn shared_steps_run_once_and_each_variant_equals_its_settings() {
    let project = project();
    let plan = project.plan("");
    assert_eq!(
        plan.steps()
            .iter()
            .filter(|step| step["status"] == "run")
            .count(),
        1
    );
    assert_eq!(plan.steps()[ALL.len()]["reasons"][0], "shared with base");
    let report = project.run("");
    assert_eq!(of_step(&report, "bpe"), ["//bpe"]);
    assert_eq!(of_step(&report, "train"), ["//train", "one_head//train"]);
    assert_eq!(
        of_step(&report, "decode"),
        ["//decode", "one_head//decode", "greedy//decode"]
    );
    let by_hand = project.run("--variant base train.model.heads=1");
    assert_eq!(by_hand.ran(), NONE);
    assert_eq!(
        project
            .pipe("path tiny.toml train --variant one_head")
            .ok()
            .stdout
            .trim(),
        by_hand.step("train")["path"]
    );
    assert_eq!(work(&project.run("--force bpe")), ["//bpe"]);
    assert_eq!(
        work(&project.run("--variant one_head train.model.heads=2")),
        NONE
    );
    assert_eq!(
        work(&project.run("--until decode variants.greedy.decode.beam=2")),
        ["greedy//decode"]
    );
}

#[test]
fn a_further_seed_costs_one_training() {
    let project = Project::trained().0;
    assert_eq!(work(&project.run("--seeds 1")), NONE);
    let report = project.run("--seeds 1,2,2");
    assert_eq!(
        work(&report),
        ["/2/train", "/2/average", "/2/decode", "/2/score"]
    );
    assert_eq!(project.run("train.seed=2").ran(), NONE);
    let loss = |subject| project.sql(subject, "SELECT loss FROM metrics");
    assert_ne!(loss("train --seed 2"), loss("train"));
}

#[test]
fn every_variant_and_seed_has_an_id_and_outlives_gc() {
    let project = project();
    project.run("--seeds 3,4");
    project.pipe("gc").ok();
    let again = project.run("--seeds 3,4");
    assert!(again.ran().is_empty() && again.steps().iter().all(|step| step["path"].is_string()));
    let runs = project.pipe("runs --json").ok().json();
    let run = runs["runs"]
        .as_array()
        .unwrap()
        .iter()
        .find(|run| run["variant"] == "one_head" && run["seed"] == 4)
        .unwrap();
    let [by_id, by_name] = [
        run["id"].as_str().unwrap(),
        "tiny.toml --variant one_head --seed 4",
    ];
    assert_eq!(
        project.pipe(&format!("path {by_id} train")).ok().stdout,
        project.pipe(&format!("path {by_name} train")).ok().stdout
    );
    project
        .pipe(&format!("path {by_id} train --variant base"))
        .exits(2, &["no variant `base`"]);
    assert_eq!(
        project
            .pipe(&format!("run {by_id} --set train.seed=9 --seeds 4 --json"))
            .ok()
            .report()
            .ran(),
        NONE
    );
    project
        .pipe("pin tiny.toml --seed 3")
        .exits(0, &["base alone"]);
    project.pipe(&format!("pin {by_name} --name kept")).ok();
    assert_eq!(
        project.pipe("run kept --json").ok().report().step("train")["variant"],
        "one_head"
    );
}

#[test]
fn a_wrong_variant_stops_all_before_any_work_and_a_failing_one_stops_only_itself() {
    let project = project();
    let cases: [(&str, &[&str]); 5] = [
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
    for (options, words) in cases {
        project.try_run(options).exits(2, words);
    }
    project.edit("tiny.toml", "heads = 1", "heads = 3");
    project
        .try_run("")
        .exits(2, &["variant one_head: tiny.toml:31: train.model.heads"]);
    assert!(!project.path("artifacts").exists());
    project.edit(
        "tiny.toml",
        "train.model.heads = 3",
        "train.peak_learning_rate = 1e30",
    );
    let report = project
        .try_run("")
        .exits(1, &["one_head: train failed"])
        .report();
    assert_eq!(of_step(&report, "score"), ["//score", "greedy//score"]);
    let failing = project
        .try_run("train.peak_learning_rate=1e30")
        .exits(1, &["failed above"]);
    assert_eq!(failing.stderr.matches("became NaN").count(), 1);
    let missing = project
        .try_run("--variant one_head,greedy variants.one_head.corpus.dev.own.files=['gone']");
    assert_eq!(
        missing
            .exits(2, &["one_head: ", "gone"])
            .report()
            .step("score")["variant"],
        "greedy"
    );
}

#[test]
fn a_smoke_test_is_small_and_leaves_the_real_run_alone() {
    let project = project();
    project.edit(
        "tiny.toml",
        "train.own = {",
        "train.many = { synthetic = 5000 }\ntrain.own = {",
    );
    project.edit(
        "tiny.toml",
        "[corpus]",
        "[pipeline]\npublished = { bleu = 12.5 }\n[corpus]",
    );
    let real = project.run("--variant base");
    let smoke = project.run("--smoke");
    assert_eq!(
        [
            real.metric("corpus", "train"),
            smoke.metric("corpus", "train")
        ],
        [5050.0, 2050.0]
    );
    assert!(smoke.metric("train", "parameters") < real.metric("train", "parameters") / 8.0);
    assert_eq!(of_step(&smoke, "train"), ["//train", "one_head//train"]);
    assert_eq!(
        project
            .pipe("path tiny.toml train --smoke")
            .ok()
            .stdout
            .trim(),
        smoke.step("train")["path"]
    );
    project.pipe("gc").ok();
    assert!(
        project
            .run("--variant base")
            .steps()
            .iter()
            .all(|step| step["path"].is_string())
    );

    project.edit(
        "tiny.toml",
        "heads = 1",
        "heads = 1\npipeline.published = { bleu = 12.5 }",
    );
    project.write("child.toml", "[pipeline]\nextends = 'tiny.toml'\n");
    for (line, shown) in [
        ("tiny.toml --variant base", true),
        ("tiny.toml --smoke", false),
        ("tiny.toml --variant greedy", false),
        ("tiny.toml --variant one_head", true),
        ("tiny.toml --set decode.beam=2", false),
        ("child.toml", false),
    ] {
        assert_eq!(
            project
                .pipe(&format!("run {line}"))
                .ok()
                .stdout
                .contains("published: bleu 12.50"),
            shown,
            "{line}"
        );
    }
}

#[test]
fn the_papers_pipelines_have_the_known_parameter_counts() {
    let built_in = &[("wmt14-en-de", include_str!("../pipelines/wmt14-en-de.toml"))];
    let (catalogue, project) = (
        pipe_runner::Catalogue {
            stages: pipe_stages::stage::ALL,
            built_in,
        },
        Project::empty(),
    );
    let store = pipe_store::Store::open(&project.path("artifacts")).unwrap();
    let millions = |name: &str, variant| {
        let family = catalogue
            .load(
                own(&format!("pipelines/{name}.toml")).to_str().unwrap(),
                &[],
                &store,
            )
            .unwrap();
        let pipeline = family.member(variant, None).unwrap();
        let settings = |step| {
            pipeline.steps[pipeline.position(step).unwrap()]
                .stage
                .keyed_settings()
        };
        let mut config = settings("train")["model"].clone();
        config["vocab_size"] = settings("bpe")["vocab_size"].clone();
        ["pad_id", "bos_id", "eos_id"]
            .into_iter()
            .zip(0..)
            .for_each(|(name, id)| config[name] = id.into());
        (serde_json::from_value::<pipe_model::Config>(config)
            .unwrap()
            .parameters() as f64
            / 1e5)
            .round()
            / 10.0
    };
    let rows = "base heads_32 d_k_16 d_k_32 layers_2 layers_4 layers_8 d_model_256 d_model_1024 d_ff_1024 d_ff_4096 big";
    let counts: Vec<_> = rows
        .split(' ')
        .map(|variant| millions("wmt14-ablations", variant))
        .collect();
    assert_eq!(
        counts,
        [
            63.1, 63.1, 56.0, 58.4, 33.7, 48.4, 77.8, 26.8, 163.9, 50.5, 88.3, 214.2
        ]
    );
    assert_eq!(
        [
            millions("wmt14-en-de", "base"),
            millions("wmt14-en-de-big", "base")
        ],
        [63.1, 214.2]
    );
}

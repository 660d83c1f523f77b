//! The estimates of `plan`, and what `run` shows of them. Times are only compared where they are
//! far apart.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::harness::{ALL, ENDLESS, Project, Report, contents, gzip};

/// Returns one figure of a step's estimate.
fn estimate(plan: &Report, step: &str, figure: &str) -> f64 {
    let value = plan.step(step)["estimate"][figure].as_f64();
    value.unwrap_or_else(|| panic!("{step} has no {figure}: {}", plan.json))
}

/// Returns one figure of the estimate for all steps.
fn total(plan: &Report, figure: &str) -> f64 {
    plan.json["estimate"][figure].as_f64().unwrap()
}

fn plan(project: &Project, arguments: &str) -> Report {
    let answer = project.pipe(&format!("plan --json {arguments}"));
    answer.ok().report()
}

/// Returns the bytes that a store takes. Equal files are hard links, so each content counts once.
fn stored_bytes(store: &Path) -> u64 {
    let mut sizes = BTreeMap::new();
    for (file, digest) in contents(store) {
        let size = store.join(file).metadata().unwrap().len();
        sizes.insert(digest, size);
    }
    sizes.values().sum()
}

#[test]
fn the_papers_pipeline_has_a_whole_budget_on_an_empty_store() {
    let project = Project::empty();
    let on_h100 = plan(&project, "wmt14-en-de --assume-gpu h100");
    for step in ["download"].iter().chain(&ALL) {
        for figure in ["seconds", "bytes", "memory_bytes"] {
            assert!(estimate(&on_h100, step, figure) > 0.0);
        }
    }
    assert_eq!(
        estimate(&on_h100, "download", "download_bytes"),
        1_695_017_123.0
    );
    // 100,000 updates at 30 to 36 ms, and 21 checkpoints and two states of a model of 252 MB.
    assert!((3000.0..3600.0).contains(&estimate(&on_h100, "train", "seconds")));
    assert!((6.0e9..6.6e9).contains(&estimate(&on_h100, "train", "bytes")));
    let seconds: f64 = on_h100
        .steps()
        .iter()
        .map(|step| step["estimate"]["seconds"].as_f64().unwrap())
        .sum();
    assert!((total(&on_h100, "seconds") - seconds).abs() < 1e-6);
    assert!(!on_h100.stderr.contains("on the CPU"));
    assert!(!project.path("artifacts").exists());

    let on_a100 = plan(&project, "wmt14-en-de --assume-gpu A100");
    assert!(estimate(&on_a100, "train", "seconds") > 1.5 * estimate(&on_h100, "train", "seconds"));
    project
        .pipe("plan wmt14-en-de --assume-gpu h1000")
        .exits(2, &["--assume-gpu", "choose from h100"]);

    let table = project
        .pipe("plan wmt14-en-de")
        .exits(0, &["days on the CPU", "on an H100"])
        .stdout;
    for words in ["Estimates", "total", "1.7 GB", "FLOPs"] {
        assert!(table.contains(words), "{table}");
    }
}

#[test]
fn an_update_of_base_keeps_to_its_bytes_and_launches_on_a_gpu() {
    let project = Project::empty();
    let counted = plan(&project, "wmt14-en-de --assume-gpu h100 --kernels");
    let kernels = counted.json["kernels"].as_array().unwrap();
    let sum = |figure: &str, wanted: fn(&Value) -> bool| -> f64 {
        let chosen = kernels.iter().filter(|row| wanted(&row["kernel"]));
        chosen.map(|row| row[figure].as_f64().unwrap()).sum()
    };
    assert!((20e9..27e9).contains(&sum("bytes", |name| name != "gemm")));
    assert!((300.0..=450.0).contains(&sum("launches", |_| true)));
    // Each of the 63 million weights takes about six operations for each of 25,000 tokens.
    assert!((9.2e12..9.6e12).contains(&sum("flops", |name| name == "gemm")));

    let training = estimate(&counted, "train", "seconds");
    let share = 100_000.0 * sum("seconds", |_| true) / training;
    assert!((0.95..=1.0).contains(&share), "{share}");

    let table = project.pipe("plan wmt14-en-de --assume-gpu h100 --kernels");
    assert!(table.ok().stdout.contains("add_norm_backward"));
    project
        .pipe("plan wmt14-en-de --kernels")
        .exits(2, &["--assume-gpu"]);
}

#[test]
fn a_cpu_build_refuses_to_plan_for_cuda_as_it_refuses_to_run() {
    let project = Project::new();
    let planned = project
        .pipe("plan tiny.toml --device cuda")
        .exits(2, &["built for the CPU only"]);
    assert_eq!(
        planned.stderr,
        project.pipe("run tiny.toml --device cuda").stderr
    );
    project
        .pipe("plan tiny.toml --device cuda:0,1 --assume-gpu h100")
        .ok();
}

#[test]
fn a_trainings_disk_is_estimated_before_its_tokenizer_exists() {
    let project = Project::new();
    let options = "train.model.d_model=64 train.model.d_ff=256";
    let expected = estimate(&project.plan(options), "train", "bytes");
    project.run(&format!("{options} --until train"));
    let stored = stored_bytes(&project.path("artifacts"));
    assert!(
        (0.8..1.25).contains(&(expected / stored as f64)),
        "{expected} against {stored}"
    );
    assert_eq!(project.plan(options).step("train")["estimate"], Value::Null);
}

#[test]
fn a_compressed_corpus_is_estimated_as_its_text() {
    let project = Project::new();
    let plain = estimate(&project.plan(""), "corpus", "bytes");
    for file in ["train.en", "train.de"] {
        project.write(file, gzip(project.read(file).as_bytes()));
    }
    assert_eq!(estimate(&project.plan(""), "corpus", "bytes"), plain);
}

#[test]
fn what_a_program_has_yet_to_write_is_unknown() {
    let project = Project::new();
    let step = "
        [copy]
        stage = 'command'
        run = ['touch', '{empty}']
        outputs.empty = 'empty.txt'
    ";
    project.write("tiny.toml", project.read("tiny.toml") + step);
    assert_eq!(
        project.plan("").step("copy")["estimate"]["seconds"],
        Value::Null
    );
    let table = project.pipe("plan tiny.toml").ok().stdout;
    assert!(table.contains("cannot be known yet"), "{table}");
}

#[test]
fn variants_count_the_steps_that_they_share_once() {
    let project = Project::new();
    let alone = project.plan("");
    let both = project.plan("--seeds 1,2");
    let shared: f64 = ["corpus", "bpe", "batch"]
        .iter()
        .map(|step| estimate(&alone, step, "bytes"))
        .sum();
    assert_eq!(total(&both, "bytes"), 2.0 * total(&alone, "bytes") - shared);
}

#[test]
fn run_shows_the_budget_only_before_a_long_job() {
    let project = Project::new();
    assert!(!project.run("").stderr.contains("Estimates"));
    let live = project.start(&format!("{ENDLESS} train.updates=100000000000"));
    live.wait_for("parameters;");
    let said = live.kill().stderr;
    let (before_the_steps, _) = said.split_once("corpus ").unwrap();
    assert!(before_the_steps.contains("Estimates"), "{said}");
    assert!(before_the_steps.contains("days on the CPU"), "{said}");
}

#[test]
#[ignore = "waits for the log's first line of progress"]
fn a_long_first_update_shows_how_far_it_has_come() {
    let project = Project::new();
    for file in ["train.en", "train.de"] {
        project.write(file, project.read(file).repeat(2000));
    }
    let live = project
        .start("batch.tokens=1000000 train.model.layers=6 train.model.d_model=512 --threads 1");
    live.wait_for("0/20 updates, update 1 is ");
    assert!(live.kill().stderr.contains("% done"));
}

#[test]
fn an_update_can_count_real_tokens_without_padding() {
    let project = Project::new();
    // With equal sides, the targets' tokens are the mean of both.
    project.write("train.de", project.read("train.de").repeat(200));
    project.write("train.en", project.read("train.de"));
    let tokens_per_update = |options: &str| {
        let report = project.run(&format!(
            "--until train batch.tokens=6000 train.updates=10 {options}"
        ));
        report.metric("train", "target_tokens") / 10.0
    };
    let with_padding = tokens_per_update("");
    let without = tokens_per_update("batch.count_padding=false");
    assert!(with_padding < without, "{with_padding} and {without}");
    assert!(without <= 6020.0, "{without}");
    let spelled_out = project.run("--until batch batch.tokens=6000 batch.count_padding=true");
    assert!(spelled_out.ran().is_empty());
}

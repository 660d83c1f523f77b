//! What a job asks Slurm for, and which requests are refused before any work.

use serde_json::json;

use super::{assert_reason, job_id, pause, resume};
use crate::harness::{ALL, Cluster, NONE, Project, Report, column, expand};
use crate::wmt14::Wmt14Server;

#[test]
#[ignore = "needs Slurm"]
fn resources_reach_slurm_and_no_key_and_gc_leaves_what_a_waiting_job_will_read() {
    let mut project = Project::with_gpu();
    project.variables.insert("SIMULATED_CARDS", "2".into());
    let resources = "gpus = 2, cpus = 3, memory = '1G', time = '2:00:00', \
                     partition = 'urgent', account = 'a $b'";
    let with_resources = format!("[train]\nresources = {{ {resources} }}");
    project.edit("tiny.toml", "[train]", &with_resources);
    let cluster = Cluster::new(project, "");
    pause(&cluster, "urgent");

    let options = "--until train train.updates=2 batch.tokens=100";
    let submitted = cluster.submit(options);
    let id = job_id(submitted.step("train"));
    let shown = cluster.slurm(&format!("scontrol show job {id}"));
    for asked in [
        "gpu:2",
        "CPUs/Task=3",
        "MinMemoryNode=1G",
        "TimeLimit=02:00:00",
        "Partition=urgent",
        "Account=a $b",
    ] {
        assert!(shown.contains(asked), "{asked}: {shown}");
    }

    cluster.wait_until(|| cluster.status("").step("batch")["status"] == "done");
    cluster.run("--until batch bpe.vocab_size=390");
    cluster.pipe("gc").ok();
    resume(&cluster, "urgent");
    cluster.finish();

    cluster.edit("tiny.toml", resources, "");
    let local = cluster.run(options);
    assert_eq!(local.ran(), NONE);
    assert_eq!(local.step("train")["runtime"]["ranks"], 2);
}

#[test]
fn wrong_resources_and_a_missing_slurm_are_refused_before_any_work() {
    let mut project = Project::new();
    project.variables.insert("PATH", "".into());
    for (options, words) in [
        ("train.resources.gpu=1", "gpus"),
        ("train.resources.time=soon", "train.resources.time"),
        ("train.resources.memory=1.5G", "train.resources.memory"),
        ("train.resources.cpus=0", "at least 1"),
        ("bpe.resources.nodes=2", "only `train`"),
        ("--device cuda:0,1", "resources.gpus"),
        ("", "cannot run squeue"),
    ] {
        let answer = project.try_run(&format!("--executor slurm {options}"));
        answer.exits(2, &[words]);
    }
    let answer = project.try_run("--gpu-program pipe");
    answer.exits(2, &["--executor slurm"]);

    assert_eq!(project.pipe("cancel").ok().stdout, "cancelled 0 jobs\n");
    assert_eq!(project.run("train.resources.gpus=8").ran(), ALL);
    let status = project.pipe("status --json").ok().json();
    let jobs = column(status["steps"].as_array().unwrap(), "job");
    assert_eq!(jobs, vec![json!(null); ALL.len()]);
}

#[test]
fn a_training_that_would_be_slow_on_cpus_is_refused_or_warned_of() {
    let mut project = Project::new();
    project.variables.insert("PATH", "".into());
    let submit = |line: &str| project.pipe(&format!("run {line} --executor slurm --offline"));
    // Without Slurm, a submission that passes the checks stops at `squeue`.
    let warnings_of = |line: &str| submit(line).exits(2, &["squeue"]).stderr;

    assert!(warnings_of("tiny.toml").contains("warning: train has neither GPUs nor CPUs"));
    for quiet in [
        "tiny.toml --set train.resources.cpus=2",
        "tiny.toml --until batch",
        "wmt14-en-de --until batch",
        "wmt14-en-de --device cpu",
        "wmt14-en-de --gpu-program tiny.toml",
    ] {
        assert!(!warnings_of(quiet).contains("warning"), "{quiet}");
    }

    // The rest is about a program that cannot use the GPU that a job asks for.
    if cfg!(feature = "cuda") {
        return;
    }
    for short in [
        "wmt14-en-de --smoke",
        "wmt14-en-de --set train.updates=10",
        "wmt14-en-de --set train.updates=10000",
        "wmt14-en-de --set train.updates=20000 --set train.model.decoder_layers=1",
        "tiny.toml --set train.resources.gpus=1",
    ] {
        let warnings = warnings_of(short);
        assert!(warnings.contains("so it trains on CPUs"), "{short}");
    }
    for long in [
        "wmt14-en-de",
        "wmt14-en-de-big",
        "wmt14-en-fr",
        "wmt14-en-fr-big",
        "wmt14-ablations --variant layers_2",
        "wmt14-en-de --set train.updates=20000",
        "wmt14-en-de --set train.updates=10000 --set train.r_drop=2",
    ] {
        submit(long).exits(2, &["days or weeks", "--gpu-program", "--device cpu"]);
    }
    project
        .try_run("--executor slurm --device cuda train.resources.gpus=1")
        .exits(2, &["CPU only", "--gpu-program"]);
}

/// Submits one of the WMT14 pipelines, whose target language is `target`.
fn submit_wmt14(cluster: &Cluster, pipeline: &str, target: &str, flags: &str) -> Report {
    let server = Wmt14Server::start(target);
    let settings = expand(&server.settings);
    let line = format!("run {pipeline} --executor slurm --json {flags} {settings}");
    cluster.pipe(&line).ok().report()
}

/// Returns the GPUs, CPUs, memory and time that a step's job asks for.
fn request_of(cluster: &Cluster, report: &Report, step: &str) -> String {
    let id = job_id(report.step(step));
    let line = format!("squeue --noheader --jobs={id} --format=%b|%c|%m|%l");
    cluster.slurm(&line).trim().replace("gres:", "")
}

#[test]
#[ignore = "needs ../shared and Slurm"]
fn with_real_data_the_papers_pipelines_ask_for_a_gpu_unless_they_cannot_use_one() {
    let cluster = Cluster::new(Project::empty(), "");
    pause(&cluster, "main");
    let gpu_program = format!("--gpu-program {}", env!("CARGO_BIN_EXE_pipe"));

    let base = submit_wmt14(&cluster, "wmt14-en-de", "de", &gpu_program);
    assert_eq!(request_of(&cluster, &base, "train"), "gpu:1|8|15G|4:00:00");
    assert_eq!(request_of(&cluster, &base, "decode"), "gpu:1|4|8G|1:00:00");

    let big = submit_wmt14(&cluster, "wmt14-en-fr-big", "fr", &gpu_program);
    assert_eq!(request_of(&cluster, &big, "train"), "gpu:1|8|15G|12:00:00");
    assert!(request_of(&cluster, &big, "bpe").starts_with("N/A|4|15G"));
    cluster.pipe("cancel wmt14-en-fr-big").ok();

    let smoke = submit_wmt14(&cluster, "wmt14-en-de", "de", "--smoke --device cpu");
    assert_eq!(request_of(&cluster, &smoke, "train"), "N/A|8|15G|4:00:00");

    if cfg!(feature = "cuda") {
        return;
    }
    // This --gpu-program is built for the CPU only, so the full training fails when it starts.
    resume(&cluster, "main");
    cluster.drain();
    assert_eq!(cluster.status("--smoke").step("score")["status"], "done");
    let full = cluster.status(base.json["id"].as_str().unwrap());
    assert_eq!(full.step("train")["status"], "failed");
    assert_reason(&full, "train", "CPU only");
}

//! `--device` and `doctor`, with the simulator in a GPU's place.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::harness::*;

/// The simulator is slow, so updates are small and few.
fn project() -> Project {
    let project = Project::with_gpu();
    project.edit("tiny.toml", "tokens = 400", "tokens = 100");
    project.edit("tiny.toml", "updates = 20", "updates = 6");
    project.edit("tiny.toml", "checkpoint_every = 5", "checkpoint_every = 3");
    project
}

fn runtime<'a>(report: &'a Report, step: &str) -> [&'a Value; 2] {
    ["engine", "precision"].map(|name| &report.step(step)["runtime"][name])
}

/// Checks the project's loss curve against that of a straight run on the CPU.
#[track_caller]
fn assert_follows_the_cpu(project: &Project, options: &str, tolerance: f64) {
    project.run(&format!(
        "--until train --device cpu --store on-cpu {options}"
    ));
    let [found, expected] = ["", "--store on-cpu"].map(|store| {
        project.sql(
            &format!("train {options} {store}"),
            "SELECT loss FROM metrics",
        )
    });
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found
        .iter()
        .zip(&expected)
        .map(|(a, b)| (a["loss"].as_f64(), b["loss"].as_f64()))
    {
        assert!(
            (found.unwrap() - expected.unwrap()).abs() < tolerance,
            "{found:?} against {expected:?}"
        );
    }
}

#[test]
fn a_pipeline_runs_on_the_gpu_and_its_keys_are_the_cpus() {
    let project = project();
    let report = project.run("decode.max_length=4");
    assert_eq!(runtime(&report, "train"), ["cuda simulated card", "bf16"]);
    assert_eq!(runtime(&report, "decode")[0], "cuda simulated card");
    assert!(!report.stderr.contains("warning"), "{}", report.stderr);
    assert_eq!(project.run("decode.max_length=4 --device cpu").ran(), NONE);
    assert_follows_the_cpu(&project, "", 0.02);

    let translate = |options: &str| {
        let line = format!(
            "translate --model {} --max-length 4 {options}",
            report.folder("average").display()
        );
        project.feed(&line, project.read("test.en"))
    };
    assert_eq!(
        translate("--device cuda:0").ok().stdout,
        translate("--device cpu").ok().stdout
    );
    assert_eq!(
        translate("--precision int8").ok().stdout,
        translate("--precision int8 --device cpu").ok().stdout
    );
    translate("--precision int8 --device cuda").exits(2, &["int8 is for the CPU"]);
    translate("--device cuda:1").exits(2, &["no GPU 1"]);
}

#[test]
fn a_checkpoint_from_one_device_resumes_on_the_other() {
    let project = project();
    for (device, updates) in [("cpu", 2), ("cuda", 4), ("cpu", 6)] {
        let report = project.run(&format!(
            "--until train train.precision=f32 train.updates={updates} --device {device}"
        ));
        assert!(
            report.updates_run() == 2
                && runtime(&report, "train")[0]
                    .as_str()
                    .unwrap()
                    .starts_with(device)
        );
    }
    assert_follows_the_cpu(&project, "train.precision=f32", 1e-4);
}

#[test]
fn a_stopped_or_killed_training_ends_with_the_bytes_of_a_straight_one() {
    let (project, options) = (
        project(),
        "--until train train.updates=16 train.checkpoint_every=2",
    );
    let live = project.start(options);
    live.wait_until(|| !project.shelved("state-").is_empty());
    live.signal("INT");
    live.finish().exits(75, &["saved at update"]);
    let (before, live) = (project.shelved("state-"), project.start(options));
    live.wait_until(|| {
        project
            .shelved("state-")
            .iter()
            .any(|state| !before.contains(state))
    });
    live.kill();
    let resumed = project.run(options);
    assert!(resumed.updates_run() < 14);
    resumed.assert_same_as(&project.straight(options));
}

#[test]
fn patience_and_divergence_end_a_training_where_they_do_on_the_cpu() {
    let project = project();
    let impatient = "--until train train.updates=60 train.patience=1 train.peak_learning_rate=1.0 train.precision=f32";
    let [gpu, cpu] =
        ["cuda", "cpu"].map(|device| project.straight(&format!("{impatient} --device {device}")));
    assert!(
        gpu.metric("train", "updates") == cpu.metric("train", "updates")
            && cpu.metric("train", "updates") < 60.0
    );
    let wild = project.try_run("train.checkpoint_every=6 train.peak_learning_rate=1e30");
    wild.exits(1, &["NaN or infinite at update 2"]);
}

#[test]
fn a_full_gpu_splits_the_same_rows_further() {
    let (mut project, options) = (
        project(),
        "train.precision=f32 batch.tokens=1200 train.updates=2",
    );
    project
        .variables
        .insert("SIMULATED_FREE_MEMORY", "3000000".into());
    let report = project.run(&format!("--until train {options}"));
    assert!(
        report.stderr.contains("memory ran out"),
        "{}",
        report.stderr
    );
    assert_follows_the_cpu(&project, options, 1e-4);
    project
        .variables
        .insert("SIMULATED_FREE_MEMORY", "1000".into());
    project
        .try_run("")
        .exits(1, &["out of memory", "--device cpu"]);
}

#[test]
fn a_broken_kernel_is_named_and_the_portable_engine_takes_over() {
    let mut project = project();
    project
        .variables
        .insert("SIMULATED_BROKEN_KERNEL", "attention_backward_keys".into());
    let report = project.run("--until train");
    assert!(
        report
            .stderr
            .contains("wrong results in attention_backward_keys, so"),
        "{}",
        report.stderr
    );
    assert_eq!(
        runtime(&report, "train"),
        ["portable simulated card", "f32"]
    );
    assert_follows_the_cpu(&project, "", 0.02);
    let chosen = project.straight("--until train --engine portable");
    assert!(!chosen.stderr.contains("warning"));
    report.assert_same_as(&chosen);
}

#[test]
fn a_gpu_without_bf16_trains_in_f32() {
    let mut project = project();
    project.variables.insert("SIMULATED_GENERATION", "7".into());
    for (precision, warns) in [("auto", false), ("bf16", true)] {
        let report = project.run(&format!(
            "--until train train.updates=1 train.precision={precision}"
        ));
        assert_eq!(runtime(&report, "train"), ["cuda simulated card", "f32"]);
        assert_eq!(report.stderr.contains("has no bf16"), warns);
    }
}

#[test]
fn doctor_describes_the_machine_and_names_a_broken_kernel() {
    let mut project = project();
    let lines = project.pipe("doctor --device cpu --full").ok().stdout;
    assert!(
        [
            "cpu ",
            "RAM",
            "disk ",
            "cpu, fused, f32: 22 of 22",
            "cpu, fused, int8"
        ]
        .iter()
        .all(|words| lines.contains(words)),
        "{lines}"
    );
    project.variables.extend([
        ("SIMULATED_BROKEN_KERNEL", "embed".into()),
        ("SIMULATED_GENERATION", "7".into()),
    ]);
    let found = project
        .pipe("doctor --json")
        .exits(1, &["1 check failed"])
        .json();
    let failed: Vec<_> = found["checks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["failure"].is_string())
        .collect();
    assert_eq!(
        [
            &failed[0]["device"],
            &failed[0]["kernel"],
            &found["card"]["name"]
        ],
        ["cuda", "embed", "simulated card"]
    );
    assert!(found["free_disk_bytes"].as_u64() > Some(0) && !project.path("artifacts").exists());
}

#[test]
fn a_cpu_build_says_once_that_the_machine_has_a_gpu() {
    let mut project = Project::new();
    project.write("bin/nvidia-smi", "#!/bin/sh\necho NVIDIA H100\n");
    std::fs::set_permissions(
        project.path("bin/nvidia-smi"),
        std::fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    project.variables.insert("PATH", project.path("bin").into());
    let said = project.run("").stderr;
    assert!(
        said.matches("NVIDIA H100").count() == 1 && said.contains("--features cuda"),
        "{said}"
    );
    assert!(!project.straight("--device cpu").stderr.contains("NVIDIA"));
    assert!(
        project
            .pipe("doctor")
            .ok()
            .stdout
            .contains("NVIDIA H100, but")
    );
}

#[test]
fn several_gpus_share_a_training_without_a_launcher_and_another_number_resumes_it() {
    let (mut project, options) = (project(), "train.precision=f32 train.dropout=0.3");
    project.variables.insert("SIMULATED_CARDS", "3".into());
    for (gpus, ranks, updates) in [("0,1,2", 3, 3), ("2,0", 2, 6)] {
        let report = project.run(&format!(
            "--until train {options} train.updates={updates} --device cuda:{gpus}"
        ));
        assert_eq!(
            (
                report.updates_run(),
                &report.step("train")["runtime"]["ranks"]
            ),
            (3, &ranks.into())
        );
    }
    assert_follows_the_cpu(&project, options, 1e-4);
    project.try_run("--device cuda:0,3").exits(2, &["no GPU 3"]);
    project
        .try_run("--device cuda:1,1")
        .exits(2, &["named twice"]);
}

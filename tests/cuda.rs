//! `--device` and `doctor`, with the simulator in a GPU's place.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::harness::{NONE, Project, Report};

/// The name that the simulator gives its GPU.
const GPU_NAME: &str = "simulated GPU";

/// Returns a project with a simulated GPU. The simulator is slow, so updates are small and few.
fn project() -> Project {
    let project = Project::with_gpu();
    project.edit("tiny.toml", "tokens = 400", "tokens = 100");
    project.edit("tiny.toml", "updates = 20", "updates = 6");
    project.edit("tiny.toml", "checkpoint_every = 5", "checkpoint_every = 3");
    project
}

/// Returns the name of the engine and the device that a step ran on.
fn engine<'a>(report: &'a Report, step: &str) -> &'a str {
    report.step(step)["runtime"]["engine"].as_str().unwrap()
}

/// Checks which engine trained on the GPU, and in which precision.
#[track_caller]
fn assert_trained_on_gpu(report: &Report, engine_name: &str, precision: &str) {
    assert_eq!(engine(report, "train"), format!("{engine_name} {GPU_NAME}"));
    assert_eq!(report.step("train")["runtime"]["precision"], precision);
}

/// Returns the loss of each update of a finished training.
fn losses(project: &Project, options: &str) -> Vec<f64> {
    let rows = project.sql(&format!("train {options}"), "SELECT loss FROM metrics");
    rows.iter()
        .map(|row| row["loss"].as_f64().unwrap())
        .collect()
}

/// Checks the project's loss curve against that of a straight run on the CPU.
#[track_caller]
fn assert_follows_the_cpu(project: &Project, options: &str, tolerance: f64) {
    project.run(&format!(
        "--until train --device cpu --store on-cpu {options}"
    ));
    let found = losses(project, options);
    let expected = losses(project, &format!("{options} --store on-cpu"));
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(&expected) {
        assert!(
            (found - expected).abs() < tolerance,
            "{found} against {expected}"
        );
    }
}

#[test]
fn a_pipeline_runs_on_the_gpu_and_its_keys_are_the_cpus() {
    let project = project();
    let report = project.run("decode.max_length=4");
    assert_trained_on_gpu(&report, "cuda", "bf16");
    assert_eq!(engine(&report, "decode"), format!("cuda {GPU_NAME}"));
    report.assert_no_real_warning();
    assert_eq!(project.run("decode.max_length=4 --device cpu").ran(), NONE);
    assert_follows_the_cpu(&project, "", 0.02);

    let model = report.folder("average");
    let translate = |options: &str| {
        let command = format!(
            "translate --model {} --max-length 4 {options}",
            model.display()
        );
        project.pipe_with_stdin(&command, project.read("test.en"))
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
        let settings = format!("train.precision=f32 train.updates={updates}");
        let report = project.run(&format!("--until train {settings} --device {device}"));
        assert_eq!(report.updates_run(), 2);
        assert!(engine(&report, "train").starts_with(device));
    }
    assert_follows_the_cpu(&project, "train.precision=f32", 1e-4);
}

#[test]
fn a_stopped_or_killed_training_ends_with_the_bytes_of_a_straight_one() {
    let project = project();
    let options = "--until train train.updates=16 train.checkpoint_every=2";
    let saved_states = || project.saved_entries("state-");

    let interrupted = project.start(options);
    interrupted.wait_until(|| !saved_states().is_empty());
    interrupted.signal("INT");
    interrupted.finish().exits(75, &["saved at update"]);

    let earlier_states = saved_states();
    let killed = project.start(options);
    killed.wait_until(|| {
        saved_states()
            .iter()
            .any(|state| !earlier_states.contains(state))
    });
    killed.kill();

    let resumed = project.run(options);
    assert!(resumed.updates_run() < 14);
    resumed.assert_same_as(&project.run_uncached(options));
}

#[test]
fn patience_and_divergence_end_a_training_where_they_do_on_the_cpu() {
    let project = project();
    let options = "--until train train.updates=60 train.patience=1 \
                   train.peak_learning_rate=1.0 train.precision=f32";
    let updates_on = |device: &str| {
        let report = project.run_uncached(&format!("{options} --device {device}"));
        report.metric("train", "updates")
    };
    let updates_on_cpu = updates_on("cpu");
    assert_eq!(updates_on("cuda"), updates_on_cpu);
    assert!(updates_on_cpu < 60.0);

    let diverged = project.try_run("train.checkpoint_every=6 train.peak_learning_rate=1e30");
    diverged.exits(1, &["NaN or infinite at update 2"]);
}

#[test]
fn a_full_gpu_splits_the_same_pairs_further() {
    let mut project = project();
    let options = "train.precision=f32 batch.tokens=1200 train.updates=2";
    project
        .variables
        .insert("SIMULATED_FREE_MEMORY", "3000000".into());
    let stderr = project.run(&format!("--until train {options}")).stderr;
    assert!(stderr.contains("memory ran out"), "{stderr}");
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
    let kernel = "attention_backward_keys";
    project
        .variables
        .insert("SIMULATED_BROKEN_KERNEL", kernel.into());
    let report = project.run("--until train");
    let warning = format!("wrong results in {kernel}, so");
    assert!(report.stderr.contains(&warning), "{}", report.stderr);
    assert_trained_on_gpu(&report, "portable", "f32");
    assert_follows_the_cpu(&project, "", 0.02);

    let portable_by_choice = project.run_uncached("--until train --engine portable");
    portable_by_choice.assert_no_real_warning();
    report.assert_same_as(&portable_by_choice);
}

#[test]
fn a_gpu_without_bf16_trains_in_f32() {
    let mut project = project();
    project.variables.insert("SIMULATED_GENERATION", "7".into());
    for (precision, warns) in [("auto", false), ("bf16", true)] {
        let options = format!("--until train train.updates=1 train.precision={precision}");
        let report = project.run(&options);
        assert_trained_on_gpu(&report, "cuda", "f32");
        assert_eq!(report.stderr.contains("has no bf16"), warns);
    }
}

#[test]
fn doctor_describes_the_machine_and_names_a_broken_kernel() {
    let mut project = project();
    let stdout = project.pipe("doctor --device cpu --full").ok().stdout;
    for words in [
        "cpu ",
        "RAM",
        "disk ",
        "cpu, fused, f32: 34 of 34",
        "cpu, fused, int8",
    ] {
        assert!(stdout.contains(words), "{words}: {stdout}");
    }

    project
        .variables
        .insert("SIMULATED_BROKEN_KERNEL", "embed".into());
    project.variables.insert("SIMULATED_GENERATION", "7".into());
    let diagnosis = project
        .pipe("doctor --json")
        .exits(1, &["1 check failed"])
        .json();
    let checks = diagnosis["checks"].as_array().unwrap();
    let failed = checks
        .iter()
        .find(|check| check["failure"].is_string())
        .unwrap();
    assert_eq!(failed["device"], "cuda");
    assert_eq!(failed["kernel"], "embed");
    assert_eq!(diagnosis["card"]["name"], GPU_NAME);
    assert!(diagnosis["free_disk_bytes"].as_u64().unwrap() > 0);
    assert!(!project.path("artifacts").exists());
}

#[test]
fn a_cpu_build_says_once_that_the_machine_has_a_gpu() {
    let mut project = Project::new();
    project.write("bin/nvidia-smi", "#!/bin/sh\necho NVIDIA H100\n");
    fs::set_permissions(
        project.path("bin/nvidia-smi"),
        Permissions::from_mode(0o755),
    )
    .unwrap();
    project.variables.insert("PATH", project.path("bin").into());

    let stderr = project.run("").stderr;
    assert_eq!(stderr.matches("NVIDIA H100").count(), 1, "{stderr}");
    assert!(stderr.contains("--features cuda"), "{stderr}");
    assert!(
        !project
            .run_uncached("--device cpu")
            .stderr
            .contains("NVIDIA")
    );
    let diagnosis = project.pipe("doctor").ok().stdout;
    assert!(diagnosis.contains("NVIDIA H100, but"));
}

#[test]
fn several_gpus_share_a_training_without_a_launcher_and_another_number_resumes_it() {
    let mut project = project();
    project.variables.insert("SIMULATED_CARDS", "3".into());
    let options = "train.precision=f32 train.dropout=0.3";
    for (gpus, ranks, updates) in [("0,1,2", 3, 3), ("2,0", 2, 6)] {
        let report = project.run(&format!(
            "--until train {options} train.updates={updates} --device cuda:{gpus}"
        ));
        assert_eq!(report.updates_run(), 3);
        assert_eq!(report.step("train")["runtime"]["ranks"], ranks);
    }
    assert_follows_the_cpu(&project, options, 1e-4);
    project.try_run("--device cuda:0,3").exits(2, &["no GPU 3"]);
    project
        .try_run("--device cuda:1,1")
        .exits(2, &["named twice"]);
}

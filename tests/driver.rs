//! The CUDA build's own driver code, on the stand-ins for NVIDIA's libraries in `tests/stand_ins`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::harness::{Answer, Project, Report, expand, in_repository};

/// The folder of the stand-in libraries, which are built on first use.
static STAND_INS: LazyLock<PathBuf> = LazyLock::new(build_stand_ins);

fn build_stand_ins() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stand-ins");
    let mut build = Command::new(in_repository("tests/stand_ins/build"));
    build.arg(env!("CARGO_BIN_EXE_pipe")).arg(&folder);
    Answer::of(&mut build).ok();
    folder
}

/// Makes a project that loads the stand-ins. They are slow, so its updates are small and few.
fn project() -> Project {
    let mut project = Project::new();
    project.edit("tiny.toml", "tokens = 400", "tokens = 100");
    project.edit("tiny.toml", "updates = 20", "updates = 6");
    project.edit("tiny.toml", "checkpoint_every = 5", "checkpoint_every = 2");
    project.edit("tiny.toml", "extra_length = 2", "max_length = 4");
    let variables = [
        ("LD_LIBRARY_PATH", STAND_INS.as_os_str().into()),
        ("STAND_IN_LOG", project.path("calls.log").into()),
    ];
    project.variables.extend(variables);
    project
}

/// Runs the pipeline with some more variables set.
fn run_with(project: &Project, variables: &[(&str, &str)], options: &str) -> Answer {
    let mut command = project.command(&format!("run tiny.toml --json {}", expand(options)));
    command.envs(variables.iter().copied());
    Answer::of(&mut command)
}

/// Returns the engine that a step ran on.
fn engine<'a>(report: &'a Report, step: &str) -> &'a str {
    report.step(step)["runtime"]["engine"].as_str().unwrap()
}

/// Returns the size in bytes of each copy to the host that the stand-ins have logged.
fn download_sizes(project: &Project) -> Vec<usize> {
    let mut sizes = Vec::new();
    for line in project.read("calls.log").lines() {
        if let Some(size) = line.strip_prefix("download ") {
            sizes.push(size.parse().unwrap());
        }
    }
    sizes
}

fn translations(report: &Report) -> String {
    fs::read_to_string(report.folder("decode").join("translations.txt")).unwrap()
}

/// Runs the pipeline in a store of its own, on the simulator, which does all work at once and
/// without a driver.
fn run_on_simulator(project: &Project, options: &str) -> Report {
    let simulator = STAND_INS.join("libsimulator.so");
    let variables = [("PIPE_CUDA_SIMULATOR", simulator.to_str().unwrap())];
    run_with(project, &variables, &format!("{options} --store simulated"))
        .ok()
        .report()
}

#[test]
fn a_pipeline_on_deferred_streams_has_the_simulators_bytes() {
    let project = project();
    let report = project.run("");
    assert_eq!(engine(&report, "train"), "cuda stand-in GPU");
    assert_eq!(engine(&report, "decode"), "cuda stand-in GPU");
    report.assert_no_real_warning();
    report.assert_same_as(&run_on_simulator(&project, ""));
}

#[test]
fn a_gpu_that_cannot_be_opened_stops_the_run_before_its_first_step() {
    let project = project();
    let faults = [
        (
            ("STAND_IN_DRIVER", "11040"),
            ["the driver runs up to CUDA 11.4", "update the driver"],
        ),
        (
            ("STAND_IN_FAIL", "cuInit:803"),
            ["CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "reboot"],
        ),
        (
            ("STAND_IN_FAIL", "cuDevicePrimaryCtxRetain:46"),
            ["cannot open GPU 0", "stop the other programs"],
        ),
    ];
    for (fault, words) in faults {
        let answer = run_with(&project, &[fault], "")
            .exits(1, &words)
            .exits(1, &["--device cpu"]);
        assert!(!answer.stderr.contains("corpus"), "{}", answer.stderr);
        for line in ["plan tiny.toml", "doctor"] {
            Answer::of(project.command(line).envs([fault])).exits(1, &words);
        }
    }
    let old_driver = [("STAND_IN_DRIVER", "11040")];
    run_with(&project, &old_driver, "--until batch").ok();
    let on_cpu = run_with(&project, &old_driver, "--device cpu")
        .ok()
        .report();
    assert!(engine(&on_cpu, "train").starts_with("cpu"));
    // With every step cached, nothing needs the GPU.
    run_with(&project, &old_driver, "").ok();
    let translate = format!("translate --model {}", on_cpu.folder("average").display());
    Answer::of(project.command(&translate).envs(old_driver)).exits(1, &["cannot open GPU 0"]);
}

#[test]
fn only_a_machine_without_a_gpu_falls_back_on_the_cpu() {
    let mut project = project();
    project.variables.insert("SIMULATED_CARDS", "0".into());
    project.variables.insert("PATH", project.path("bin").into());
    project
        .try_run("")
        .exits(0, &["finds no GPU; computing on the CPU"]);
    project.try_run("--device cuda").exits(2, &["no GPU 0"]);

    project.write("bin/nvidia-smi", "#!/bin/sh\necho NVIDIA H100\n");
    let executable = fs::Permissions::from_mode(0o755);
    fs::set_permissions(project.path("bin/nvidia-smi"), executable).unwrap();
    project
        .try_run("train.seed=2")
        .exits(1, &["CUDA_ERROR_NO_DEVICE", "/dev/nvidia"]);
    run_with(&project, &[("CUDA_VISIBLE_DEVICES", "")], "train.seed=2").ok();
}

#[test]
fn doctor_passes_where_the_portable_engine_cannot_load_and_nothing_recommends_it() {
    let mut project = project();
    let found = project.pipe("doctor --json").ok().json();
    let reason = found["no_portable_engine"].as_str().unwrap();
    assert!(reason.contains("CUDA_ERROR_UNSUPPORTED_PTX_VERSION"));
    let checks = found["checks"].as_array().unwrap();
    let update_checks = checks
        .iter()
        .filter(|check| check["kernel"] == "update_gradient");
    assert_eq!(update_checks.count(), 2);
    project
        .try_run("--engine portable")
        .exits(2, &["portable engine cannot load", "--engine fused"]);

    project
        .variables
        .insert("SIMULATED_BROKEN_KERNEL", "embed".into());
    for answer in [project.pipe("doctor"), project.try_run("")] {
        let answer = answer.exits(1, &["--device cpu"]);
        assert!(
            !answer.stderr.contains("--engine portable"),
            "{}",
            answer.stderr
        );
    }
}

#[test]
fn a_crash_is_blamed_on_an_earlier_kernel_and_the_advice_finds_which() {
    let project = project();
    // The self-check launches it four times, and each update twice.
    let crash = ("STAND_IN_CRASH", "embed:13");
    let answer = run_with(&project, &[crash], "")
        .exits(1, &["an earlier kernel crashed", "CUDA_LAUNCH_BLOCKING=1"]);
    assert!(!answer.stderr.contains("failed in"), "{}", answer.stderr);
    run_with(
        &project,
        &[crash, ("CUDA_LAUNCH_BLOCKING", "1")],
        "--store again",
    )
    .exits(1, &["failed in embed:"]);

    let resumed = project.run("");
    assert!(resumed.updates_run() < 6);
    resumed.assert_same_as(&project.run_uncached(""));
    run_with(&project, &[("STAND_IN_CRASH", "adam:1")], "--store check")
        .exits(1, &["in adam", "--device cpu"]);
}

#[test]
fn a_matmul_that_finds_the_gpu_full_gets_the_spare_buffers_and_is_tried_again() {
    let project = project();
    let undisturbed = project.run_uncached("--until train");
    // The first GEMMs are the self-check's, so this counts back from the end of the training.
    let gemms = project.read("calls.log").matches("gemm queued").count();
    let late_gemm = (gemms - 50).to_string();
    let full = [("STAND_IN_FULL_AT_GEMM", late_gemm.as_str())];
    let report = run_with(&project, &full, "--until train").ok().report();
    assert_eq!(project.read("calls.log").matches("gemm refused").count(), 1);
    assert!(
        !report.stderr.contains("memory ran out"),
        "{}",
        report.stderr
    );
    report.assert_same_as(&undisturbed);
}

#[test]
fn ensembles_and_sampling_keep_their_logits_on_the_gpu() {
    let project = project();
    let trained = project.run("--until average");
    let vocabulary = trained.metric("bpe", "vocab_size") as usize;
    // With no input, `translate` downloads only what the self-check does.
    project.write("calls.log", "");
    let translate = format!("translate --model {}", trained.folder("average").display());
    project.pipe_with_stdin(&translate, "").ok();
    let self_check_downloads = download_sizes(&project).len();
    // One step of the search has this many bytes of logits for the six test sentences.
    let logit_bytes = 6 * vocabulary * size_of::<f32>();

    for options in [
        "decode.ensemble=[\"train\"]",
        "decode.sample.seed=1",
        "decode.sample.top_k=5",
    ] {
        project.write("calls.log", "");
        let on_gpu = project.run(options);
        let sizes = &download_sizes(&project)[self_check_downloads..];
        let largest = sizes.iter().max().unwrap();
        assert!(*largest < logit_bytes / 2, "{sizes:?}");

        let from_gpu = translations(&on_gpu);
        let on_cpu = project.run(&format!("{options} --force decode --device cpu"));
        assert_eq!(from_gpu, translations(&on_cpu));
    }
}

#[test]
fn kernels_can_be_loaded_from_a_folder() {
    let project = project();
    let folder = [("PIPE_CUDA_KERNELS", "variant")];
    run_with(&project, &folder, "").exits(2, &["PIPE_CUDA_KERNELS", "f32.fatbin"]);
    // The stand-in takes what is no fatbin for PTX, which shows that these files were loaded.
    project.write("variant/f32.fatbin", "no kernels");
    project.write("variant/bf16.fatbin", "no kernels");
    let doctor = Answer::of(project.command("doctor").envs(folder)).exits(1, &["failed"]);
    assert!(
        doctor.stdout.contains("loading the kernels"),
        "{}",
        doctor.stdout
    );
}

#[cfg(feature = "nccl")]
mod nccl {
    use super::{Project, run_on_simulator, run_with};

    const TWO_GPUS: &str = "--until train --device cuda:0,1";

    fn project() -> Project {
        let mut project = super::project();
        project.variables.insert("SIMULATED_CARDS", "2".into());
        project
    }

    #[test]
    fn sums_equal_those_through_the_host_and_avoid_nvls_unless_told_otherwise() {
        let project = project();
        let report = project.run(TWO_GPUS);
        assert_eq!(report.step("train")["runtime"]["collective"], "nccl");
        assert!(project.read("calls.log").contains("NCCL_ALGO=^NVLS"));
        let through_host = run_on_simulator(&project, TWO_GPUS);
        assert_eq!(through_host.step("train")["runtime"]["collective"], "host");
        report.assert_same_as(&through_host);

        run_with(
            &project,
            &[("NCCL_ALGO", "Ring")],
            &format!("{TWO_GPUS} train.seed=2"),
        )
        .ok();
        assert!(project.read("calls.log").contains("NCCL_ALGO=Ring"));
    }

    #[test]
    fn a_failed_sum_ends_the_run_and_leaves_no_wrong_checkpoint() {
        let project = project();
        run_with(&project, &[("STAND_IN_NCCL", "error:30")], TWO_GPUS)
            .exits(1, &["ncclRemoteError", "same command"]);
        assert!(project.read("calls.log").contains("ncclCommAbort"));
        let resumed = project.run(TWO_GPUS);
        assert!(resumed.updates_run() < 6);
        resumed.assert_same_as(&project.run_uncached(TWO_GPUS));
    }

    #[test]
    fn a_rank_that_stalls_in_silence_ends_the_run_at_the_timeout() {
        let project = project();
        for fault in ["stalls:30", "never_joins:1"] {
            let variables = [("STAND_IN_NCCL", fault), ("PIPE_ALL_REDUCE_TIMEOUT", "5")];
            run_with(&project, &variables, TWO_GPUS)
                .exits(1, &["has waited 5.0 s", "same command"]);
        }
        project
            .run(TWO_GPUS)
            .assert_same_as(&project.run_uncached(TWO_GPUS));
    }
}

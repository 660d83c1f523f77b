//! The CUDA kernels on the simulated GPU, and proof that the kernel check finds their faults.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::comparison::{F32_TOLERANCE, Inputs, assert_close, reference, run_case};
use super::tampering::{simulated_gpu, with_changed_gemms, with_changed_launches};
use crate::check::Bench;
use crate::check::cases::OutputCase;
use crate::cuda::device::{Gemm, Launch};
use crate::{
    Choice, Cuda, DecoderOutput, Dropout, Extent, Gpu, LayerOps, ParameterRange, Precision,
    Projected, SearchOps, Sentences, Storage, Weights, check,
};

/// A kernel that failed the check.
#[derive(Debug, PartialEq)]
struct Failure {
    kernel: &'static str,
    message: String,
}

fn failures_of_the_short_check(gpu: &Gpu, precision: Precision) -> Vec<Failure> {
    let backend = Cuda::new(gpu, precision).unwrap();
    let mut failures = Vec::new();
    for verdict in check(&backend, precision, Extent::Short).unwrap() {
        if let Some(message) = verdict.failure {
            let kernel = verdict.kernel;
            failures.push(Failure { kernel, message });
        }
    }
    failures
}

#[test]
fn every_kernel_matches_candle_with_room_for_a_real_gpus_rounding() {
    for precision in [Precision::F32, Precision::Bf16] {
        let backend = Cuda::new(&simulated_gpu(), precision).unwrap();
        for verdict in check(&backend, precision, Extent::Full).unwrap() {
            assert!(
                verdict.error < 0.65,
                "{precision:?} {}: {} {:?}",
                verdict.kernel,
                verdict.error,
                verdict.failure
            );
        }
    }
}

#[test]
fn the_best_tokens_may_all_fall_to_one_thread_or_be_equal() {
    let table = ParameterRange {
        offset: 0,
        rows: 70_000,
        columns: 1,
    };
    // A block has 256 threads, so tokens that are a multiple of 256 apart fall to the same thread.
    let mut logits = vec![0.0; table.rows];
    logits[1] = 10.0;
    logits[7] = 9.0;
    logits[7 + 256] = 5.0;
    logits[7 + 256 * 2] = 5.0;
    logits[7 + 256 * 260] = 8.0;
    logits[8] = 5.0;

    let cuda = Cuda::new(&simulated_gpu(), Precision::F32).unwrap();
    let bench = Bench {
        backend: &cuda,
        coarse: false,
    };
    let weights = bench.weights(&logits, &[table]).unwrap();
    let hidden = cuda.matrix(&[1.0], 1).unwrap();
    let choice = Choice {
        end: 2,
        others: 7,
        limit: table.rows,
        banned: &[1],
    };
    let output = DecoderOutput {
        weights: &weights,
        layer: crate::Linear::unbiased(table),
        hidden: &hidden,
        shortlisted: None,
    };
    let best = cuda.best_tokens(&output, choice).unwrap();

    let tokens: Vec<_> = best.iter().map(|candidate| candidate.token).collect();
    assert_eq!(tokens, [2, 7, 7 + 256 * 260, 8, 263, 519, 0, 3]);
}

#[test]
fn a_small_gpu_makes_logits_in_chunks() {
    let mut small_gpu = simulated_gpu();
    small_gpu.properties.total_bytes = 64 * 4 * 192 * 4;
    let backend = Cuda::new(&small_gpu, Precision::F32).unwrap();
    let case = OutputCase {
        shape: [11, 131, 10],
    };

    let findings = run_case(&case, &backend, Inputs::AnyF32);

    for (found, expected) in findings.iter().zip(reference(&case, Inputs::AnyF32)) {
        assert_close(&found.values, &expected.values, F32_TOLERANCE, found.kernel);
    }
}

#[test]
fn the_output_layer_pads_its_vocabulary_to_a_multiple_of_eight() {
    let sizes = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&sizes);
    let gpu = with_changed_gemms(move |gemm| log.lock().unwrap().push([gemm.m, gemm.n, gemm.k]));
    let backend = Cuda::new(&gpu, Precision::Bf16).unwrap();
    let case = OutputCase {
        shape: [16, 131, 24],
    };

    run_case(&case, &backend, Inputs::ExactInBf16);

    let logits = [136, 16, 24];
    let d_input = [24, 16, 136];
    let d_table = [24, 136, 16];
    assert_eq!(sizes.lock().unwrap()[..3], [logits, d_input, d_table]);
}

#[test]
#[should_panic(expected = "wrong shape")]
fn a_matrix_of_the_wrong_shape_never_reaches_a_kernel() {
    let cuda = Cuda::new(&simulated_gpu(), Precision::F32).unwrap();
    let mut text = Sentences::default();
    text.push([3, 4], 0, 0);
    let weights = Weights {
        values: cuda.zeros(1).unwrap(),
        packed: None,
    };
    let branch = Projected::complete(cuda.matrix(&[1.0; 16], 8).unwrap());
    let short_residual = cuda.matrix(&[1.0; 8], 8).unwrap();
    drop(cuda.add_dropped(&weights, &short_residual, &branch, Dropout::none(&text)));
}

const KERNELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels");

/// The names that the `KERNEL` macro declares in one file.
fn kernels_in(path: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for line in fs::read_to_string(path).unwrap().lines() {
        if let Some(arguments) = line.strip_prefix("KERNEL(")
            && let Some((name, _)) = arguments.split_once(',')
        {
            names.push(name.to_owned());
        }
    }
    names
}

fn kernels_in_the_source() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for entry in fs::read_dir(KERNELS).unwrap() {
        let path = entry.unwrap().path();
        if path.is_file() {
            names.extend(kernels_in(&path));
        }
    }
    names
}

#[test]
fn the_short_check_runs_every_version_of_every_kernel() {
    let launched = Arc::new(Mutex::new(BTreeSet::new()));
    let log = Arc::clone(&launched);
    let gpu = with_changed_launches(move |launch| {
        log.lock().unwrap().insert(launch.symbol().into_owned());
        true
    });

    assert_eq!(failures_of_the_short_check(&gpu, Precision::Bf16), []);
    let mut expected = kernels_in_the_source();
    for header in fs::read_to_string(format!("{KERNELS}/layers.cuh"))
        .unwrap()
        .lines()
    {
        if let Some(file) = header.strip_prefix("#include ") {
            let names = kernels_in(&Path::new(KERNELS).join(file.trim_matches('"')));
            expected.extend(names.iter().map(|name| format!("{name}_unaligned")));
        }
    }
    assert_eq!(*launched.lock().unwrap(), expected);
}

#[test]
fn the_short_check_names_a_kernel_that_lost_a_block() {
    for kernel in kernels_in_the_source() {
        let shortened = kernel.clone();
        let gpu = with_changed_launches(move |launch| {
            if launch.kernel == shortened {
                launch.grid[0] -= 1;
            }
            launch.grid[0] > 0
        });
        let failures = failures_of_the_short_check(&gpu, Precision::Bf16);
        // The check knows all versions of a kernel by the name of the general one.
        let general_name = match kernel.strip_prefix("flash_") {
            Some(name) if name.contains("backward") => "attention_backward_keys",
            Some(_) => "attention",
            // This kernel has no result of its own that the check could read.
            None if kernel == "muon_polynomial" => "muon_step",
            None => &kernel,
        };
        let is_named = failures
            .iter()
            .any(|failure| failure.kernel == general_name);
        assert!(is_named, "{kernel}: {failures:?}");
    }
}

#[test]
fn a_wrong_stride_transposition_or_beta_fails_the_check() {
    let faults: [fn(&mut Gemm); 5] = [
        |gemm| gemm.a.leading += 1,
        |gemm| gemm.b.leading -= 1,
        |gemm| gemm.c.leading = gemm.m,
        |gemm| gemm.a.transposed = !gemm.a.transposed,
        |gemm| gemm.beta = 0.0,
    ];
    for fault in faults {
        let gpu = with_changed_gemms(fault);
        assert_ne!(failures_of_the_short_check(&gpu, Precision::F32), []);
    }
}

#[test]
fn the_simulator_refuses_a_launch_that_does_not_fit_its_kernel() {
    type Fault = fn(&mut Launch);
    let faults: [(Fault, &str); 4] = [
        (|launch| launch.arguments.truncate(4), "number of arguments"),
        (|launch| launch.arguments.swap(3, 4), "wrong type"),
        (|launch| launch.threads /= 2, "not of the size"),
        (|launch| launch.grid[1] = 1 << 16, "too large"),
    ];
    for (fault, expected_words) in faults {
        let gpu = with_changed_launches(move |launch| {
            if launch.kernel == "add_bias" {
                fault(launch);
            }
            true
        });
        let failures = failures_of_the_short_check(&gpu, Precision::F32);
        assert_eq!(failures.len(), 1, "{failures:?}");
        assert_eq!(failures[0].kernel, "add_bias");
        assert!(failures[0].message.contains(expected_words), "{failures:?}");
    }
}

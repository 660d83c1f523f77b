use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::simulator::LIBRARY;
use super::*;
use crate::cuda::device::{Address, Device, Gemm, Launch};

fn gpu() -> Gpu {
    Gpu::simulated(&LIBRARY, 1 << 30, 1 << 30).unwrap()
}

fn failures(gpu: &Gpu, precision: Precision, extent: Extent) -> Vec<(&'static str, String)> {
    let verdicts = check(&Cuda::new(gpu, precision).unwrap(), precision, extent).unwrap();
    verdicts
        .into_iter()
        .filter_map(|verdict| Some((verdict.kernel, verdict.failure?)))
        .collect()
}

#[test]
fn every_kernel_matches_candle_with_room_for_a_real_gpus_rounding() {
    for precision in [Precision::F32, Precision::Bf16] {
        for verdict in check(
            &Cuda::new(&gpu(), precision).unwrap(),
            precision,
            Extent::Full,
        )
        .unwrap()
        {
            assert!(
                verdict.error < 0.6,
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
    let (table, cuda) = (
        ParameterRange {
            offset: 0,
            rows: 70_000,
            columns: 1,
        },
        Cuda::new(&gpu(), Precision::F32).unwrap(),
    );
    let (bench, mut logits) = (
        Bench {
            backend: &cuda,
            coarse: false,
        },
        vec![0.0; table.rows],
    );
    for (token, logit) in [
        (7, 9.0),
        (7 + 256, 5.0),
        (7 + 256 * 260, 8.0),
        (7 + 512, 5.0),
        (8, 5.0),
        (1, 10.0),
    ] {
        logits[token] = logit;
    }
    let (weights, hidden) = (
        bench.weights(&logits, &[table]).unwrap(),
        cuda.matrix(&[1.0], 1).unwrap(),
    );
    let choice = Choice {
        end: 2,
        others: 7,
        limit: table.rows,
        banned: &[1],
    };
    let best = cuda.best_tokens(&weights, table, &hidden, choice).unwrap();
    assert_eq!(
        Vec::from_iter(best.iter().map(|found| found.token)),
        [2, 7, 7 + 256 * 260, 8, 263, 519, 0, 3]
    );
}

#[test]
fn a_small_gpu_makes_logits_in_chunks() {
    let (mut small, case) = (
        gpu(),
        OutputCase {
            shape: [11, 131, 10],
        },
    );
    small.properties.total_bytes = 64 * 4 * 192 * 4;
    let found = case
        .run(Bench {
            backend: &Cuda::new(&small, Precision::F32).unwrap(),
            coarse: false,
        })
        .unwrap();
    for (found, expected) in found.iter().zip(reference(&case, false)) {
        assert_close(&found.values, &expected.values, 5e-5, found.kernel);
    }
}

/// Changes calls on their way to the GPU. A launch for which `launch` says false is left out.
struct Tampered<L, G> {
    device: Arc<dyn Device>,
    launch: L,
    gemm: G,
}

fn tampered(
    launch: impl Fn(&mut Launch) -> bool + Send + Sync + 'static,
    gemm: impl Fn(&mut Gemm) + Send + Sync + 'static,
) -> Gpu {
    let gpu = gpu();
    Gpu {
        device: Arc::new(Tampered {
            device: gpu.device,
            launch,
            gemm,
        }),
        ..gpu
    }
}

// A changed call may break the rules of `Device`. The simulator refuses those that would leave a buffer.
#[allow(unsafe_code)]
impl<L: Fn(&mut Launch) -> bool + Send + Sync, G: Fn(&mut Gemm) + Send + Sync> Device
    for Tampered<L, G>
{
    fn allocate(&self, bytes: usize) -> Result<Address> {
        self.device.allocate(bytes)
    }

    unsafe fn free(&self, address: Address) {
        // SAFETY: the call is passed on unchanged.
        unsafe { self.device.free(address) }
    }

    unsafe fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        // SAFETY: the call is passed on unchanged.
        unsafe { self.device.upload(to, from) }
    }

    unsafe fn download(&self, to: &mut [u8], from: Address) -> Result<()> {
        // SAFETY: the call is passed on unchanged.
        unsafe { self.device.download(to, from) }
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: the call is passed on unchanged.
        unsafe { self.device.copy(to, from, bytes) }
    }

    unsafe fn zero(&self, to: Address, bytes: usize) -> Result<()> {
        // SAFETY: the call is passed on unchanged.
        unsafe { self.device.zero(to, bytes) }
    }

    unsafe fn launch(&self, launch: &Launch) -> Result<()> {
        let mut launch = launch.clone();
        if !(self.launch)(&mut launch) {
            return Ok(());
        }
        // SAFETY: the tests only shrink a grid, or make a launch that the simulator refuses.
        unsafe { self.device.launch(&launch) }
    }

    unsafe fn gemm(&self, gemm: &Gemm) -> Result<()> {
        let mut gemm = *gemm;
        (self.gemm)(&mut gemm);
        // SAFETY: the simulator checks each operand against its allocation.
        unsafe { self.device.gemm(&gemm) }
    }

    fn wait(&self) -> Result<()> {
        self.device.wait()
    }
}

#[test]
fn the_output_layer_pads_its_vocabulary_to_a_multiple_of_eight() {
    let sizes = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&sizes);
    let gpu = tampered(
        |_| true,
        move |gemm| log.lock().unwrap().push([gemm.m, gemm.n, gemm.k]),
    );
    let backend = &Cuda::new(&gpu, Precision::Bf16).unwrap();
    OutputCase {
        shape: [16, 131, 24],
    }
    .run(Bench {
        backend,
        coarse: true,
    })
    .unwrap();
    // These are the logits, the gradient of the input, and the gradient of the table.
    assert_eq!(
        sizes.lock().unwrap()[..3],
        [[136, 16, 24], [24, 16, 136], [24, 136, 16]]
    );
}

#[test]
#[should_panic(expected = "wrong shape")]
fn a_matrix_of_the_wrong_shape_never_reaches_a_kernel() {
    let cuda = Cuda::new(&gpu(), Precision::F32).unwrap();
    let mut text = Sentences::default();
    text.push([3, 4], 0, 0);
    let branch = cuda.matrix(&[1.0; 16], 8).unwrap();
    let short_residual = cuda.matrix(&[1.0; 8], 8).unwrap();
    drop(cuda.add_dropped(Some(&short_residual), &branch, Dropout::none(&text)));
}

fn kernels_in_the_source() -> BTreeSet<String> {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels")).unwrap();
    let source: String = files
        .filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok())
        .collect();
    source
        .lines()
        .filter_map(|line| Some(line.strip_prefix("KERNEL(")?.split_once(',')?.0.to_owned()))
        .collect()
}

#[test]
fn the_short_check_runs_every_kernel_and_names_one_that_lost_a_block() {
    let launched = Arc::new(Mutex::new(BTreeSet::new()));
    let log = Arc::clone(&launched);
    let watch = move |launch: &mut Launch| {
        log.lock().unwrap().insert(launch.kernel.to_owned());
        true
    };
    assert_eq!(
        failures(&tampered(watch, |_| ()), Precision::Bf16, Extent::Short),
        []
    );
    assert_eq!(*launched.lock().unwrap(), kernels_in_the_source());
    for kernel in kernels_in_the_source() {
        let name = kernel.clone();
        let shorten = move |launch: &mut Launch| {
            launch.grid[0] -= u32::from(launch.kernel == name);
            launch.grid[0] > 0
        };
        let failed = failures(&tampered(shorten, |_| ()), Precision::Bf16, Extent::Short);
        assert!(
            failed.iter().any(|(name, _)| *name == kernel),
            "{kernel}: {failed:?}"
        );
    }
}

#[test]
fn a_wrong_stride_transposition_or_beta_fails_the_check() {
    let faults: [fn(&mut Gemm); 5] = [
        |gemm| gemm.a.leading += 1,
        |gemm| gemm.b.leading -= 1,
        |gemm| gemm.c.leading = gemm.m,
        |gemm| gemm.a.transposed ^= true,
        |gemm| gemm.beta = 0.0,
    ];
    for fault in faults {
        assert_ne!(
            failures(&tampered(|_| true, fault), Precision::F32, Extent::Short),
            []
        );
    }
}

#[test]
fn the_simulator_refuses_a_launch_that_does_not_fit_its_kernel() {
    type Fault = fn(&mut Launch);
    let faults: [(Fault, &str); 4] = [
        (|launch| launch.arguments.truncate(4), "number of arguments"),
        (|launch| launch.arguments.swap(1, 2), "wrong type"),
        (|launch| launch.threads /= 2, "not of the size"),
        (|launch| launch.grid[1] = 1 << 16, "too large"),
    ];
    for (fault, words) in faults {
        let change = move |launch: &mut Launch| {
            (launch.kernel == "add_bias").then(|| fault(launch));
            true
        };
        let failed = failures(&tampered(change, |_| ()), Precision::F32, Extent::Short);
        assert!(
            failed.len() == 1 && failed[0].0 == "add_bias" && failed[0].1.contains(words),
            "{failed:?}"
        );
    }
}

//! Compares what the CPU's kernels compute with the portable back end.

use crate::check::{Bench, Case, Finding, root_mean_square};
use crate::{Backend, Cpu, CpuPath, Portable, Precision};

/// The tolerance for results that differ only in the order of their f32 sums.
pub const F32_TOLERANCE: f32 = 5e-5;

/// Which values a case draws for its activations and weights.
#[derive(Clone, Copy, PartialEq)]
pub enum Inputs {
    AnyF32,
    ExactInBf16,
}

pub fn run_case(case: &impl Case, backend: &impl Backend, inputs: Inputs) -> Vec<Finding> {
    let bench = Bench {
        backend,
        coarse: inputs == Inputs::ExactInBf16,
    };
    case.run(bench).unwrap()
}

/// What the portable back end computes.
pub fn reference(case: &impl Case, inputs: Inputs) -> Vec<Finding> {
    run_case(case, &Portable::on_cpu(), inputs)
}

/// Every difference must be within `tolerance` times the expected values' root mean square.
#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32], tolerance: f32, case: &str) {
    assert_eq!(found.len(), expected.len(), "{case}");
    let allowed = tolerance * root_mean_square(expected);
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= allowed,
            "{case}: value {index} is {found}, not {expected}"
        );
    }
}

/// Checks each CPU path against `expected`, and that the number of threads changes no bit.
pub fn check_paths(
    case: &impl Case,
    precision: Precision,
    inputs: Inputs,
    expected: &[Finding],
    tolerance: f32,
) {
    for path in CpuPath::available() {
        let run_with_threads = |threads| {
            let backend = Cpu::new(path, precision, threads).unwrap();
            run_case(case, &backend, inputs)
        };
        let with_one_thread = run_with_threads(1);
        assert_eq!(with_one_thread.len(), expected.len());
        for (found, expected) in with_one_thread.iter().zip(expected) {
            let place = format!("{case:?}, {}, {}", path.name(), found.kernel);
            assert_close(&found.values, &expected.values, tolerance, &place);
        }
        for threads in [2, 3, 64] {
            assert!(
                run_with_threads(threads) == with_one_thread,
                "{case:?} on {} differs with {threads} threads",
                path.name()
            );
        }
    }
}

/// Checks each CPU path in f32 against the reference.
pub fn check_f32(case: impl Case) {
    let inputs = Inputs::AnyF32;
    let expected = reference(&case, inputs);
    check_paths(&case, Precision::F32, inputs, &expected, F32_TOLERANCE);
}

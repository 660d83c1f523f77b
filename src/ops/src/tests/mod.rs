//! The cases of `check` run on every CPU path that this machine has, and on the simulated GPU.

mod cuda;
mod operations;
mod matmul;
mod simulator;

use pipe_messages::Result;

use crate::check::*;
use crate::*;

/// Every difference must be within `tolerance` of the expected values' root mean square.
#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32, case: &str) {
    assert_eq!(found.len(), expected.len(), "{case}");
    let size = root_mean_square(expected);
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance * size,
            "{case}: value {index} is {found}, not {expected}"
        );
    }
}

fn reference(case: &impl Case, coarse: bool) -> Vec<Finding> {
    case.run(Bench {
        backend: &Portable::on_cpu(),
        coarse,
    })
    .unwrap()
}

/// Checks each path against `expected`, and that the number of threads changes no bit.
fn check_paths(
    case: &impl Case,
    (precision, coarse): (Precision, bool),
    expected: &[Finding],
    tolerance: f32,
) {
    for path in CpuPath::available() {
        let run = |threads| {
            case.run(Bench {
                backend: &Cpu::new(path, precision, threads).unwrap(),
                coarse,
            })
            .unwrap()
        };
        let alone = run(1);
        assert_eq!(alone.len(), expected.len());
        for (found, expected) in alone.iter().zip(expected) {
            let place = format!("{case:?}, {}, {}", path.name(), found.kernel);
            assert_close(&found.values, &expected.values, tolerance, &place);
        }
        for threads in [2, 3, 64] {
            assert!(
                run(threads) == alone,
                "{case:?} on {} differs with {threads} threads",
                path.name()
            );
        }
    }
}

fn check_f32(case: impl Case) {
    check_paths(
        &case,
        (Precision::F32, false),
        &reference(&case, false),
        5e-5,
    );
}

//! One test body runs on every path that this machine has, and is compared with the portable back end.

mod operations;
mod products;

use pipe_contract::{Random, Result};

use crate::*;

fn random(seed: u64, length: usize) -> Vec<f32> {
    let mut stream = Random::keyed(&[seed]);
    (0..length).map(|_| stream.normal() as f32).collect()
}

fn flat<B: Backend>(backend: &B, values: &[f32]) -> Result<B::Flat> {
    backend.flat(values.len(), |flat| {
        flat.copy_from_slice(values);
        Ok(())
    })
}

fn weights<B: Backend>(backend: &B, values: &[f32], matrices: &[Slot]) -> Result<Weights<B>> {
    let mut weights = Weights { values: flat(backend, values)?, packed: Default::default() };
    backend.pack(&mut weights, matrices)?;
    Ok(weights)
}

/// Every difference must be within `tolerance` of the expected values' root mean square.
#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32, case: &str) {
    assert_eq!(found.len(), expected.len(), "{case}");
    let size = (expected.iter().map(|value| value * value).sum::<f32>() / expected.len() as f32).sqrt().max(1e-3);
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance * size, "{case}: value {index} is {found}, not {expected}");
    }
}

/// Work that is generic over the back end, and returns all that it computed.
trait Case: std::fmt::Debug {
    fn run<B: Backend>(&self, backend: &B) -> Result<Vec<Vec<f32>>>;
}

/// Checks each path against `expected`, and that the number of threads changes no bit.
fn check_paths(case: &impl Case, precision: Precision, expected: &[Vec<f32>], tolerance: f32) {
    for path in CpuPath::available() {
        let run = |threads| case.run(&Cpu::new(path, precision, threads).unwrap()).unwrap();
        let alone = run(1);
        assert_eq!(alone.len(), expected.len());
        for (index, (found, expected)) in alone.iter().zip(expected).enumerate() {
            assert_close(found, expected, tolerance, &format!("{case:?}, {}, result {index}", path.name()));
        }
        for threads in [2, 3, 64] {
            assert!(run(threads) == alone, "{case:?} on {} differs with {threads} threads", path.name());
        }
    }
}

fn check(case: impl Case) {
    check_paths(&case, Precision::F32, &case.run(&Portable::on_cpu()).unwrap(), 5e-5);
}

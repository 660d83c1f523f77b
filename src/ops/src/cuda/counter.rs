//! A device that runs nothing, and counts the work that it is given.
//!
//! It has no memory behind its addresses, so a real-size update takes milliseconds on any machine.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pipe_messages::Result;

use super::device::{Address, Device, Gemm, Launch, Operand};

const ALIGNMENT: u64 = 256;

/// The work of one launch.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    /// The name of the compiled kernel, or [`Self::GEMM`].
    pub kernel: Cow<'static, str>,
    /// The FLOPs of its matmuls. Other arithmetic is not counted, since memory bounds it.
    pub flops: f64,
    /// What it reads from and writes to the GPU's memory. Reads that a cache serves do not count.
    pub bytes: f64,
}

impl Work {
    /// The name of the launches that cuBLAS makes.
    pub const GEMM: &str = "gemm";
}

/// Lists the launches that reach a GPU which is not there.
#[derive(Default)]
pub struct Counter {
    launches: Mutex<Vec<Work>>,
    allocated_bytes: AtomicU64,
}

impl Counter {
    /// Returns the launches since the last call, in their order.
    pub fn take(&self) -> Vec<Work> {
        std::mem::take(&mut self.launches())
    }

    fn launches(&self) -> MutexGuard<'_, Vec<Work>> {
        self.launches.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record(&self, kernel: impl Into<Cow<'static, str>>, flops: f64, bytes: f64) -> Result<()> {
        self.launches().push(Work {
            kernel: kernel.into(),
            flops,
            bytes,
        });
        Ok(())
    }
}

impl Device for Counter {
    fn allocate(&self, bytes: usize) -> Result<Address> {
        let rounded = (bytes as u64).next_multiple_of(ALIGNMENT);
        let offset = self.allocated_bytes.fetch_add(rounded, Ordering::Relaxed);
        Ok(Address(ALIGNMENT + offset))
    }

    unsafe fn free(&self, _address: Address) {}

    unsafe fn upload(&self, _to: Address, from: &[u8]) -> Result<()> {
        self.record("upload", 0.0, from.len() as f64)
    }

    unsafe fn download(&self, to: &mut [u8], _from: Address) -> Result<()> {
        self.record("download", 0.0, to.len() as f64)
    }

    unsafe fn copy(&self, _to: Address, _from: Address, bytes: usize) -> Result<()> {
        self.record("copy", 0.0, 2.0 * bytes as f64)
    }

    unsafe fn zero(&self, _to: Address, bytes: usize) -> Result<()> {
        self.record("zero", 0.0, bytes as f64)
    }

    unsafe fn launch(&self, launch: &Launch) -> Result<()> {
        let traffic = launch.arguments.iter().map(|argument| argument.traffic);
        self.record(launch.symbol(), launch.flops, traffic.sum::<usize>() as f64)
    }

    unsafe fn gemm(&self, gemm: &Gemm) -> Result<()> {
        let [m, n, k] = [gemm.m, gemm.n, gemm.k].map(f64::from);
        let bytes_of = |operand: Operand, values: f64| values * operand.element.bytes() as f64;
        let output_passes = if gemm.beta == 0.0 { 1.0 } else { 2.0 };
        let input_bytes = bytes_of(gemm.a, m * k) + bytes_of(gemm.b, k * n);
        let output_bytes = output_passes * bytes_of(gemm.c, m * n);
        self.record(Work::GEMM, 2.0 * m * n * k, input_bytes + output_bytes)
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }
}

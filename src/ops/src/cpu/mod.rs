//! The fused, threaded CPU back end.
//!
//! From the bottom up, `kernel` multiplies a tile in registers, `packing` lays out its operands,
//! and `matmul` builds whole matmuls from those. Each operation then has a module of its own, and
//! `backend` offers them all through [`Backend`](crate::Backend).

mod activation;
mod add_norm;
mod attention;
mod backend;
mod best_tokens;
mod cached_attention;
mod embedding;
mod gate;
mod kernel;
mod lanes;
mod linear;
mod matmul;
mod memory;
mod muon;
mod optimiser;
mod output;
mod packing;
mod path;
mod prefetch;
mod r_drop;
mod shortlists;
mod simd;
mod sparse_output;
mod threads;
mod view;
mod words;

use std::sync::Arc;

use pipe_messages::Result;

use crate::precision::Precision;
use crate::sinusoids::SinusoidCache;
use memory::Pool;
pub use path::CpuPath;
use threads::Threads;

/// The back end that runs this crate's own kernels on the CPU's cores.
pub struct Cpu {
    path: CpuPath,
    precision: Precision,
    threads: Threads,
    /// The spare buffers that new matrices are made of.
    pool: Pool,
    /// The spare buffers of the back end's workers, with one pool for each thread.
    worker_pools: Arc<[Pool]>,
    sinusoids: Arc<SinusoidCache<Vec<f32>>>,
}

impl Cpu {
    /// Starts a back end that computes on `threads` threads, with the instructions of `path`.
    pub fn new(path: CpuPath, precision: Precision, threads: usize) -> Result<Self> {
        let worker_pools = (0..threads.max(1)).map(|_| Pool::default()).collect();
        Ok(Self {
            path,
            precision,
            threads: Threads::new(threads)?,
            pool: Pool::default(),
            worker_pools,
            sinusoids: Arc::default(),
        })
    }

    /// Returns how many buffers it and its workers have asked the system for.
    pub fn allocations(&self) -> usize {
        let of_workers: usize = self.worker_pools.iter().map(Pool::allocations).sum();
        self.pool.allocations() + of_workers
    }
}

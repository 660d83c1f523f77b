//! Implements [`Backend`] and its supertraits for [`Cpu`], with a file for each trait.

mod layers;
mod optimiser;
mod search;
mod storage;

use std::sync::Arc;

use super::Cpu;
use super::threads::Threads;
use crate::Backend;

impl Backend for Cpu {
    fn is_gpu(&self) -> bool {
        false
    }

    fn scope<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        self.threads.scope(work)
    }

    fn worker(&self, number: usize) -> Self {
        Self {
            path: self.path,
            precision: self.precision,
            threads: Threads::default(),
            pool: self.worker_pools[number % self.worker_pools.len()].clone(),
            worker_pools: Arc::clone(&self.worker_pools),
            sinusoids: Arc::clone(&self.sinusoids),
        }
    }
}

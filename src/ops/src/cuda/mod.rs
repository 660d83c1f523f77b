//! The fused CUDA back end: cuBLAS for matmuls, and the kernels in `kernels/` for the rest.
//!
//! Each operation has a module that launches its kernels, and `backend` offers them all through
//! [`Backend`](crate::Backend). Only the modules behind the features `cuda` and `nccl` need CUDA to
//! compile. The others also run on the simulator.
//!
//! In bf16, activations, a training's logits and their gradients are stored as bf16. Parameters,
//! their gradients and all sums are always f32.

mod activation;
mod add_norm;
mod attention;
mod attention_inputs;
mod backend;
mod cached_attention;
mod column_sums;
mod counter;
pub(crate) mod device;
#[cfg(feature = "cuda")]
mod discovery;
#[cfg(feature = "cuda")]
mod driver;
mod embedding;
mod flash_attention;
mod gate;
mod gpu;
#[cfg(feature = "cuda")]
mod kernels;
mod launch;
mod linear;
mod logits;
mod matmul;
mod matrix;
mod memory;
mod muon;
#[cfg(feature = "nccl")]
mod nccl;
mod next_tokens;
mod optimiser;
mod output;
mod properties;
#[cfg(feature = "cuda")]
mod queue;
mod resident;
mod shortlists;
mod simulator;
mod span;
#[cfg(feature = "nccl")]
mod watchdog;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use pipe_messages::{Error, Result};

use crate::Precision;
use crate::sinusoids::SinusoidCache;
pub use counter::{Counter, Work};
use device::Element;
pub use gpu::Gpu;
use matrix::Matrix;
use memory::{Buffer, Pool};
pub use properties::Properties;
use resident::ResidentTables;

/// The back end that runs on one NVIDIA GPU. Its clones share their memory and their queue.
#[derive(Clone)]
pub struct Cuda {
    pool: Arc<Pool>,
    /// How activations are stored.
    element: Element,
    /// The size of the GPU's memory.
    total_bytes: usize,
    /// Whether it waits for each kernel and matmul before it queues the next.
    waits_for_each: bool,
    sinusoids: Arc<SinusoidCache<Buffer>>,
    resident_tables: Arc<ResidentTables>,
}

impl Cuda {
    /// Returns a back end on `gpu`, or an error if that cannot compute in `precision`.
    pub fn new(gpu: &Gpu, precision: Precision) -> Result<Self> {
        let properties = &gpu.properties;
        let element = match precision {
            Precision::F32 => Element::F32,
            Precision::Bf16 if properties.has_bf16() => Element::Bf16,
            _ => {
                let message = format!("{} cannot compute in {precision:?}", properties.name);
                return Err(Error::usage(message));
            }
        };
        // A sixteenth of the free memory is left to cuBLAS and the driver.
        let pool_bytes = properties.free_bytes / 16 * 15;
        Ok(Self {
            pool: Pool::new(Arc::clone(&gpu.device), pool_bytes),
            element,
            total_bytes: properties.total_bytes,
            waits_for_each: false,
            sinusoids: Arc::default(),
            resident_tables: Arc::default(),
        })
    }

    /// Makes it wait for each kernel and matmul, so that an error names the one that crashed.
    pub fn step_by_step(self) -> Self {
        Self {
            waits_for_each: true,
            ..self
        }
    }

    /// Returns how often it has asked the GPU for memory, and how often it has waited for the GPU.
    pub fn allocations_and_waits(&self) -> [usize; 2] {
        let allocations = self.pool.allocations.load(Ordering::Relaxed);
        let waits = self.pool.waits.load(Ordering::Relaxed);
        [allocations, waits]
    }

    /// Returns a matrix for activations or their gradients, whose values are unspecified.
    fn activations(&self, rows: usize, columns: usize) -> Result<Matrix> {
        Matrix::new(&self.pool, self.element, rows, columns)
    }

    /// Copies row-major `values` to the GPU, as f32.
    fn upload(&self, values: &[f32], columns: usize) -> Result<Matrix> {
        Matrix::upload(&self.pool, values, columns)
    }
}

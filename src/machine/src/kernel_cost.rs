//! The counted work of a training's update on a GPU.

/// All launches of one kind of kernel in one update.
#[derive(Clone, Default)]
pub struct KernelCost {
    pub kernel: String,
    pub launches: u64,
    /// The FLOPs of their matmuls.
    pub flops: f64,
    /// What they read from and write to the GPU's memory.
    pub bytes: f64,
    /// Their estimated time.
    pub seconds: f64,
}

impl KernelCost {
    /// Adds up the costs of several kernels.
    pub fn total(costs: &[Self]) -> Self {
        Self {
            kernel: "total".to_owned(),
            launches: costs.iter().map(|cost| cost.launches).sum(),
            flops: costs.iter().map(|cost| cost.flops).sum(),
            bytes: costs.iter().map(|cost| cost.bytes).sum(),
            seconds: costs.iter().map(|cost| cost.seconds).sum(),
        }
    }
}

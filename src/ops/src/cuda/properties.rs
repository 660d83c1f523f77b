//! What the driver says of a GPU.

#[derive(Clone)]
pub struct Properties {
    pub name: String,
    /// The compute capability, major and minor.
    pub generation: (i32, i32),
    /// The newest CUDA that the driver runs.
    pub driver: String,
    pub total_bytes: usize,
    /// The memory that was free when the GPU was opened.
    pub free_bytes: usize,
}

impl Properties {
    pub fn has_bf16(&self) -> bool {
        self.generation.0 >= 8
    }
}

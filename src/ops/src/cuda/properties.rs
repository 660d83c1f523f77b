//! What the driver says of a GPU.

/// The first major compute capability that has bf16, which is that of Ampere.
const FIRST_BF16_GENERATION: i32 = 8;

/// A GPU's name, generation and memory.
#[derive(Clone)]
pub struct Properties {
    pub name: String,
    /// The compute capability, major and minor.
    pub generation: (i32, i32),
    /// The newest CUDA that the driver runs, such as `CUDA 12.9`.
    pub driver: String,
    pub total_bytes: usize,
    /// The memory that was free when the GPU was opened.
    pub free_bytes: usize,
}

impl Properties {
    /// Returns whether the GPU's tensor cores multiply bf16.
    pub fn has_bf16(&self) -> bool {
        let (major, _) = self.generation;
        major >= FIRST_BF16_GENERATION
    }
}

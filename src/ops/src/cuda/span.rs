//! The parts of a GPU's memory that kernels are given.

use super::device::Address;

/// Some memory that a kernel reads or writes, with what a launch must know about it.
#[derive(Clone, Copy)]
pub struct Span {
    pub address: Address,
    /// The bytes that the kernel moves between this memory and the GPU's caches. Unless a method
    /// says otherwise, it either reads or writes each value once.
    pub traffic: usize,
}

impl Span {
    /// Stands for an optional argument that is left out.
    pub const NONE: Self = Self {
        address: Address::NULL,
        traffic: 0,
    };

    /// Says that the kernel both reads and writes each value.
    pub fn updated(self) -> Self {
        self.with_traffic(2 * self.traffic)
    }

    /// Says how many bytes the kernel moves, where it skips some values or reads some again.
    pub fn with_traffic(self, traffic: usize) -> Self {
        Self { traffic, ..self }
    }
}

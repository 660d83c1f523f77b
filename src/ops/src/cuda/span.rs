//! The parts of a GPU's memory that kernels are given.

use super::device::Address;

/// Some memory that a kernel reads or writes, with what a launch must know about it.
#[derive(Clone, Copy)]
pub struct Span {
    pub address: Address,
    /// The bytes that the kernel moves between this memory and the GPU's caches. Unless a method
    /// says otherwise, it either reads or writes each value once.
    pub traffic: usize,
    /// Whether the kernel may move eight values at a time. That needs rows which start at multiples
    /// of 16 bytes, and whose lengths are multiples of eight.
    pub is_aligned: bool,
}

impl Span {
    /// Stands for an optional argument that is left out.
    pub const NONE: Self = Self {
        address: Address::NULL,
        traffic: 0,
        is_aligned: true,
    };

    /// Describes `bytes` of memory that hold rows of `row_length` values.
    pub fn new(address: Address, bytes: usize, row_length: usize) -> Self {
        let span = Self {
            address,
            traffic: bytes,
            is_aligned: address.0.is_multiple_of(16),
        };
        span.in_parts_of(row_length)
    }

    /// Says that the kernel takes each row in parts of this many values, such as heads.
    pub fn in_parts_of(self, values: usize) -> Self {
        let is_aligned = self.is_aligned && values.is_multiple_of(8);
        Self { is_aligned, ..self }
    }

    /// Says that the kernel moves these values one by one, so that their alignment does not matter.
    pub fn of_scalars(self) -> Self {
        Self {
            is_aligned: true,
            ..self
        }
    }

    /// Says that the kernel both reads and writes each value.
    pub fn updated(self) -> Self {
        self.with_traffic(2 * self.traffic)
    }

    /// Says how many bytes the kernel moves, where it skips some values or reads some again.
    pub fn with_traffic(self, traffic: usize) -> Self {
        Self { traffic, ..self }
    }
}

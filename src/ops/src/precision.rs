//! The number formats that a back end can multiply in.

/// The format of a matmul's operands. Its sums, and all other arithmetic, are f32 or exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    F32,
    Bf16,
    /// Only the CPU has it, and only for decoding.
    Int8,
}

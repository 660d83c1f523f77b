//! Vector arithmetic for the work between matmuls, with one implementation for each CPU path.
//!
//! The compiler vectorises plain loops over elements well, but sums and maxima only by luck. So
//! those are written with [`Simd`].

/// The most lanes that any path has.
pub const WIDEST: usize = 16;

/// The operations of one instruction set. A value of the type proves that the CPU can run them.
pub trait Simd: Copy {
    /// A register of `LANES` f32 values.
    type Vector: Copy;
    const LANES: usize;

    /// Returns a vector with `value` in every lane.
    fn splat(self, value: f32) -> Self::Vector;
    /// Reads the first `LANES` values.
    fn load(self, values: &[f32]) -> Self::Vector;
    /// Overwrites the first `LANES` values.
    fn store(self, values: &mut [f32], vector: Self::Vector);
    /// Returns `a + b`.
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Returns `a - b`.
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Returns `a · b`.
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Returns `a · b + c`.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// Returns the larger value in each lane. Where `b` is NaN, so is the result.
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Returns a bit for each lane, which is set where `a > b`. The first lane has the lowest bit.
    fn greater(self, a: Self::Vector, b: Self::Vector) -> u32;
    /// Shifts each lane's lowest bits past the 23 bits of the mantissa, into the exponent.
    fn low_bits_as_exponent(self, a: Self::Vector) -> Self::Vector;
    /// Returns the sum of the lanes.
    fn total(self, a: Self::Vector) -> f32;
    /// Returns the largest of the lanes.
    fn largest(self, a: Self::Vector) -> f32;
}

/// Implements [`Simd`] from a table with one expression for each operation.
///
/// It adds `#[inline(always)]` and the `unsafe` block to each. `load` and `store` are functions
/// that take an address.
macro_rules! implement_simd {
    (
        impl Simd for $name:ty;
        vector: $vector:ty;
        lanes: $lanes:literal;
        load: $load:expr;
        store: $store:expr;
        $(fn $operation:ident($($argument:ident: $kind:ty),*) -> $result:ty = $body:expr;)*
    ) => {
        #[allow(unused_unsafe, reason = "scalar code needs none")]
        impl $crate::cpu::simd::Simd for $name {
            type Vector = $vector;
            const LANES: usize = $lanes;

            #[inline(always)]
            fn load(self, values: &[f32]) -> $vector {
                let address = values[..$lanes].as_ptr();
                // SAFETY: `self` proves that the CPU has the instruction, and the slice has been
                // checked to hold a whole vector.
                unsafe { $load(address) }
            }

            #[inline(always)]
            fn store(self, values: &mut [f32], vector: $vector) {
                let address = values[..$lanes].as_mut_ptr();
                // SAFETY: `self` proves that the CPU has the instruction, and the slice has been
                // checked to hold a whole vector.
                unsafe { $store(address, vector) }
            }

            $(
                #[inline(always)]
                fn $operation(self, $($argument: $kind),*) -> $result {
                    // SAFETY: `self` proves that the CPU has the instructions. They use no memory.
                    unsafe { $body }
                }
            )*
        }
    };
}

// These come after the macro, which a module can only use if it is declared below it.
#[cfg(target_arch = "aarch64")]
pub mod arm;
#[cfg(test)]
pub mod wide;
#[cfg(target_arch = "x86_64")]
pub mod x86;

/// Scalar arithmetic, which any CPU runs.
#[derive(Clone, Copy)]
pub struct Plain;

implement_simd! {
    impl Simd for Plain;
    vector: f32;
    lanes: 1;
    load: std::ptr::read;
    store: std::ptr::write;
    fn splat(value: f32) -> f32 = value;
    fn add(a: f32, b: f32) -> f32 = a + b;
    fn sub(a: f32, b: f32) -> f32 = a - b;
    fn mul(a: f32, b: f32) -> f32 = a * b;
    fn mul_add(a: f32, b: f32, c: f32) -> f32 = a * b + c;
    fn max(a: f32, b: f32) -> f32 = if a > b { a } else { b };
    fn greater(a: f32, b: f32) -> u32 = u32::from(a > b);
    fn low_bits_as_exponent(a: f32) -> f32 = f32::from_bits(a.to_bits() << 23);
    fn total(a: f32) -> f32 = a;
    fn largest(a: f32) -> f32 = a;
}

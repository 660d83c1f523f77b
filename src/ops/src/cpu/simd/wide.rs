//! Vectors of sixteen lanes in scalar code, so that AVX-512's shapes are tested on every machine.

use std::array::from_fn;

/// The arithmetic of the `wide` path, which any CPU runs.
#[derive(Clone, Copy)]
pub struct Wide;

/// Stands for an AVX-512 register.
pub type F32x16 = [f32; 16];

implement_simd! {
    impl Simd for Wide;
    vector: F32x16;
    lanes: 16;
    load: |from: *const f32| *from.cast();
    store: |to: *mut f32, vector| *to.cast() = vector;
    fn splat(value: f32) -> F32x16 = [value; 16];
    fn add(a: F32x16, b: F32x16) -> F32x16 = from_fn(|lane| a[lane] + b[lane]);
    fn sub(a: F32x16, b: F32x16) -> F32x16 = from_fn(|lane| a[lane] - b[lane]);
    fn mul(a: F32x16, b: F32x16) -> F32x16 = from_fn(|lane| a[lane] * b[lane]);
    fn mul_add(a: F32x16, b: F32x16, c: F32x16) -> F32x16 =
        from_fn(|lane| a[lane] * b[lane] + c[lane]);
    fn max(a: F32x16, b: F32x16) -> F32x16 =
        from_fn(|lane| if a[lane] > b[lane] { a[lane] } else { b[lane] });
    fn greater(a: F32x16, b: F32x16) -> u32 =
        (0..16).map(|lane| u32::from(a[lane] > b[lane]) << lane).sum();
    fn low_bits_as_exponent(a: F32x16) -> F32x16 =
        a.map(|value| f32::from_bits(value.to_bits() << 23));
    fn total(a: F32x16) -> f32 = a.iter().sum();
    fn largest(a: F32x16) -> f32 = a.into_iter().fold(f32::NEG_INFINITY, f32::max);
}

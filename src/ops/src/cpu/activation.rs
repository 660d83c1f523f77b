//! Each activation function and its derivative, on a row of values.
//!
//! The matmul calls these on each tile while it is still in the cache. Every arm has a loop of its
//! own, so that the compiler can vectorise it for the caller's instruction set.

use std::f32::consts::FRAC_1_SQRT_2;

use super::lanes::exp;
use super::simd::Plain;
use crate::Activation;

/// Replaces each value by its activation. NaN must stay NaN, so that it reaches the loss.
#[inline(always)]
pub fn apply(activation: Activation, values: &mut [f32]) {
    match activation {
        Activation::Relu => {
            for value in values {
                *value = if *value < 0.0 { 0.0 } else { *value };
            }
        }
        Activation::Gelu => {
            for value in values {
                *value *= normal_cumulative(*value);
            }
        }
        Activation::GeluTanh => {
            for value in values {
                *value *= sigmoid(gelu_argument(*value));
            }
        }
        Activation::Silu => {
            for value in values {
                *value *= sigmoid(*value);
            }
        }
    }
}

/// Multiplies each of the `gradients` by the activation's derivative at the matching input.
#[inline(always)]
pub fn backward(activation: Activation, inputs: &[f32], gradients: &mut [f32]) {
    match activation {
        Activation::Relu => {
            for (gradient, input) in gradients.iter_mut().zip(inputs) {
                *gradient = if *input > 0.0 { *gradient } else { 0.0 };
            }
        }
        Activation::Gelu => {
            for (gradient, &x) in gradients.iter_mut().zip(inputs) {
                let density = Activation::PEAK_DENSITY * exp(Plain, -0.5 * x * x);
                *gradient *= normal_cumulative(x) + x * density;
            }
        }
        Activation::GeluTanh => {
            for (gradient, &x) in gradients.iter_mut().zip(inputs) {
                let share = sigmoid(gelu_argument(x));
                let slope = Activation::GELU_SLOPE * (1.0 + 3.0 * Activation::GELU_CUBIC * x * x);
                *gradient *= share * (1.0 + x * slope * (1.0 - share));
            }
        }
        Activation::Silu => {
            for (gradient, &x) in gradients.iter_mut().zip(inputs) {
                let share = sigmoid(x);
                *gradient *= share * (1.0 + x * (1.0 - share));
            }
        }
    }
}

#[inline(always)]
fn gelu_argument(x: f32) -> f32 {
    Activation::GELU_SLOPE * x * (1.0 + Activation::GELU_CUBIC * x * x)
}

#[inline(always)]
fn sigmoid(x: f32) -> f32 {
    // The exponential takes no positive input, so the function's symmetry gives the other half.
    let small = exp(Plain, -x.abs());
    let numerator = if x < 0.0 { small } else { 1.0 };
    numerator / (1.0 + small)
}

/// Returns `Φ(x)` within 1e-7, by formula 7.1.26 of Abramowitz and Stegun for the error function.
#[inline(always)]
fn normal_cumulative(x: f32) -> f32 {
    const STRETCH: f32 = 0.327_591_1;
    /// The highest power comes first.
    const COEFFICIENTS: [f32; 5] = [
        1.061_405_4,
        -1.453_152_1,
        1.421_413_8,
        -0.284_496_72,
        0.254_829_6,
    ];
    let distance = x.abs() * FRAC_1_SQRT_2;
    let t = (1.0 + STRETCH * distance).recip();
    let mut polynomial = 0.0;
    for coefficient in COEFFICIENTS {
        polynomial = (polynomial + coefficient) * t;
    }
    let tail = 0.5 * polynomial * exp(Plain, -distance * distance);
    if x < 0.0 { tail } else { 1.0 - tail }
}

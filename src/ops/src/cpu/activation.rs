//! Each activation function and its derivative, on a row of values.
//!
//! The matmul calls these on each tile while it is still in the cache. Every arm has a loop of its
//! own, so that the compiler can vectorise it for the caller's instruction set.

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
    }
}

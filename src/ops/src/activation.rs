//! The activation functions that a feed-forward block can use.
//!
//! To add one, give it a variant here, and write the function and its derivative for each back end:
//!
//! 1. `portable/activation.rs`, which is the reference;
//! 2. `cpu/activation.rs`;
//! 3. `kernels/activation.cuh`, under the variant's number. 0 stands for no activation there.
//!
//! The kernel checks and the tests then cover it, since they go through [`Activation::ALL`].

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Declares an enum together with a list of its variants, so that the list cannot miss one.
macro_rules! enum_with_list {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $number:literal,)+ }) => {
        $(#[$meta])*
        pub enum $name {
            $($(#[$doc])* $variant = $number,)+
        }

        impl $name {
            /// Every variant, in the order of their declaration.
            pub const ALL: &[Self] = &[$(Self::$variant),+];
        }
    };
}

enum_with_list! {
    /// A function that is applied to each value by itself.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
    #[serde(rename_all = "snake_case")]
    pub enum Activation {
        /// `max(0, x)`, as in the paper.
        Relu = 1,
        /// `x · Φ(x)`, where `Φ` is the normal distribution's cumulative function.
        Gelu = 2,
        /// GELU with `Φ` approximated by a hyperbolic tangent.
        GeluTanh = 3,
        /// `x · sigmoid(x)`, which is also called Swish.
        Silu = 4,
    }
}

impl Activation {
    /// The tanh form of GELU is `x · sigmoid(GELU_SLOPE · (x + GELU_CUBIC · x³))`.
    pub(crate) const GELU_SLOPE: f32 = 1.595_769;
    pub(crate) const GELU_CUBIC: f32 = 0.044_715;
    /// The normal distribution's density at zero, which is `1 / √(2π)`.
    pub(crate) const PEAK_DENSITY: f32 = 0.398_942_3;

    /// Returns whether a training must keep the activation's input for the backward pass.
    ///
    /// ReLU saves that memory. Its derivative depends only on whether the input was positive, which
    /// its output also shows, even after dropout has scaled it.
    pub fn backward_needs_input(self) -> bool {
        self != Self::Relu
    }
}

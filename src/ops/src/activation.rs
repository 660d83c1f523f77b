//! The activation functions that a feed-forward block can use.
//!
//! To add one, give it a variant here, and write the function and its derivative for each back end:
//!
//! 1. `portable/activation.rs`, which is the reference;
//! 2. `cpu/activation.rs`;
//! 3. `kernels/activation.cuh`, under the variant's number.
//!
//! The kernel checks and the tests then cover it, since they go through [`Activation::ALL`]. A
//! model's activation is chosen by `Config::activation` in `pipe-model`.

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
    ///
    /// The CUDA kernels know an activation by its number, and take 0 for none.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Activation {
        /// `max(0, x)`, as in the paper.
        Relu = 1,
    }
}

impl Activation {
    /// Returns whether a training must keep the activation's input for the backward pass.
    ///
    /// ReLU saves that memory. Its derivative depends only on whether the input was positive, which
    /// its output also shows, even after dropout has scaled it.
    pub fn backward_needs_input(self) -> bool {
        self != Self::Relu
    }
}

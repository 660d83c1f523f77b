//! The layers that the encoder and the decoder are made of.
//!
//! A layer holds no values, only the locations of its parameters, so one layer serves every back
//! end. Each has a constructor that declares those parameters, a `forward` that also returns what
//! must be saved, and a `backward` that takes that back. `d_x` is the gradient of the loss with
//! respect to `x`, and has its shape.
//!
//! A new kind of sub-layer implements [`Branch`](sublayer::Branch), as `feed_forward.rs` does.
//! [`Sublayer`] then gives it a residual connection, dropout and a layer norm.

mod attention;
mod context;
mod dropout_sites;
mod embeddings;
mod feed_forward;
mod output;
mod sublayer;

pub use attention::{Attention, AttentionKind, KeyValueCache, SavedAttention};
pub use context::{Backward, Context, EncodedSource};
pub use dropout_sites::{DropoutSites, Side};
pub use embeddings::{Embeddings, SavedEmbeddings};
pub use feed_forward::{FeedForward, SavedFeedForward};
pub use output::Output;
pub use pipe_ops::Mode;
pub use sublayer::{FinalNorm, SavedFinalNorm, SavedSublayer, Sublayer};

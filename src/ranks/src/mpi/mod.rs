//! Ranks that are MPI processes. In each of them, one communication thread makes every MPI call.

mod communication;
mod heartbeat;
mod placement;
mod rank;

pub use rank::{ShutdownGuard, connect};

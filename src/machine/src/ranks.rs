//! How the ranks of a data-parallel training communicate.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use pipe_messages::{Error, Result};

/// Returns how long a rank waits for the others to take part in a sum before it ends the training.
pub fn all_reduce_timeout() -> Result<Duration> {
    timeout_from_variable("PIPE_ALL_REDUCE_TIMEOUT", Duration::from_secs(600))
}

/// Reads a number of seconds from an environment variable. Returns `default` if the variable is
/// unset or empty.
pub fn timeout_from_variable(variable: &str, default: Duration) -> Result<Duration> {
    let text = std::env::var(variable).unwrap_or_default();
    if text.is_empty() {
        return Ok(default);
    }
    match text.parse::<u32>() {
        Ok(seconds @ 1..) => Ok(Duration::from_secs(seconds.into())),
        _ => Err(Error::usage(format!(
            "{variable} is not a whole number of seconds above 0"
        ))),
    }
}

/// One rank's connection to the others. All ranks must make their calls in the same order.
///
/// No call returns an error: a rank that is lost ends them all.
pub trait Ranks: Send + Sync {
    /// Returns this rank's number, counted from 0.
    fn rank(&self) -> usize;

    /// Returns the number of ranks.
    fn count(&self) -> usize;

    /// Sends a message to every other rank. Only rank 0 calls it.
    fn broadcast(&self, message: Vec<u8>);

    /// Waits for the next message that rank 0 broadcasts. Every other rank calls it.
    fn receive(&self) -> Vec<u8>;

    /// Starts an all-reduce that adds up every rank's `values`, and returns at once.
    fn start_sum(&self, values: Vec<f32>);

    /// Waits for the oldest sum that was started, and returns it. All ranks get the same bits.
    fn finish_sum(&self) -> Vec<f32>;

    /// Adds up every rank's `values`, and waits for the result. No other sum may be in progress.
    fn sum(&self, values: Vec<f32>) -> Vec<f32> {
        self.start_sum(values);
        self.finish_sum()
    }

    /// Waits for the ranks that share this process.
    fn local_barrier(&self) {}

    /// Shows the error, and ends every rank.
    fn abort(&self, error: Error) -> !;
}

/// The ranks of a run, as rank 0 holds them for its steps.
pub struct RankGroup {
    /// Rank 0's connection to the others.
    pub ranks: Arc<dyn Ranks>,
    /// How many threads rank 0 uses while the other ranks compute too.
    pub threads: usize,
    /// The lock that a step holds while it uses the ranks, since they can serve only one training
    /// at a time.
    pub turn: Mutex<()>,
}

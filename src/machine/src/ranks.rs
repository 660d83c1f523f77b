//! How the ranks of a data-parallel training talk.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use pipe_messages::{Error, Result};

/// Returns how long a rank waits for the others to take part in a sum before it ends the training.
pub fn all_reduce_timeout() -> Result<Duration> {
    const VARIABLE: &str = "PIPE_ALL_REDUCE_TIMEOUT";
    let Some(given) = std::env::var(VARIABLE).ok().filter(|text| !text.is_empty()) else {
        return Ok(Duration::from_secs(600));
    };
    match given.parse::<u32>() {
        Ok(seconds @ 1..) => Ok(Duration::from_secs(seconds.into())),
        _ => Err(Error::usage(format!(
            "{VARIABLE} is not a whole number of seconds above 0"
        ))),
    }
}

/// One rank's line to the others. All ranks make their calls in one order.
///
/// No call returns an error: a rank that is lost ends them all.
pub trait Ranks: Send + Sync {
    /// From 0.
    fn rank(&self) -> usize;
    fn count(&self) -> usize;

    /// Rank 0 alone tells, and every other rank listens.
    fn broadcast(&self, message: Vec<u8>);
    fn receive(&self) -> Vec<u8>;

    /// Begins to add up every rank's `values`, and returns at once.
    fn start_sum(&self, values: Vec<f32>);
    /// Waits for the oldest sum. All ranks get the same bits.
    fn finish_sum(&self) -> Vec<f32>;

    fn sum(&self, values: Vec<f32>) -> Vec<f32> {
        self.start_sum(values);
        self.finish_sum()
    }

    /// Waits for the ranks that share this process.
    fn local_barrier(&self) {}

    /// Shows the error, and ends every rank.
    fn abort(&self, error: Error) -> !;
}

/// The ranks, as one of them has them.
pub struct RankGroup {
    pub ranks: Arc<dyn Ranks>,
    /// This rank's share of the cores while all compute.
    pub threads: usize,
    /// Held by the one step that uses them.
    pub turn: Mutex<()>,
}

//! Counts and times the work of one run of a training.

use std::time::{Duration, Instant};

/// What this run has done, and how long that took. Updates that it resumed from do not count.
#[derive(Default)]
pub struct Throughput {
    pub updates: u64,
    /// The target tokens of those updates.
    pub tokens: usize,
    /// How many of the tokens were trained during start-up, which `training_time` leaves out.
    start_up_tokens: usize,
    pub training_time: Duration,
    /// The time for which training had to wait for saves.
    pub saving_time: Duration,
}

impl Throughput {
    /// Leaves all work so far out of the speed. Only the first call has an effect.
    pub fn end_start_up(&mut self) {
        if self.start_up_tokens == 0 {
            self.start_up_tokens = self.tokens;
            self.training_time = Duration::ZERO;
        }
    }

    /// Runs `work`, and counts its duration as time spent saving.
    pub fn time_saving<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let start = Instant::now();
        let result = work();
        self.saving_time += start.elapsed();
        result
    }

    /// Returns the mean duration of an update, or `None` before the first.
    pub fn seconds_per_update(&self) -> Option<f64> {
        if self.updates == 0 {
            return None;
        }
        Some(self.training_time.as_secs_f64() / self.updates as f64)
    }

    /// Returns the target tokens trained in a second, or 0 if none has been timed.
    pub fn tokens_per_second(&self) -> f64 {
        let timed_tokens = self.tokens - self.start_up_tokens;
        if timed_tokens == 0 {
            return 0.0;
        }
        timed_tokens as f64 / self.training_time.as_secs_f64()
    }
}

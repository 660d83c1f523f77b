use std::time::{Duration, Instant};

/// What this run has done, and how long that took.
#[derive(Default)]
pub struct Throughput {
    pub updates: u64,
    pub tokens: usize,
    /// Of the tokens, those that `training` does not cover.
    pub untimed_tokens: usize,
    pub training: Duration,
    pub saving: Duration,
}

impl Throughput {
    pub fn while_saving<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let (start, result) = (Instant::now(), work());
        self.saving += start.elapsed();
        result
    }

    pub fn tokens_per_second(&self) -> f64 {
        let timed = self.tokens - self.untimed_tokens;
        if timed == 0 {
            0.0
        } else {
            timed as f64 / self.training.as_secs_f64()
        }
    }
}

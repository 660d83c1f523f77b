//! Counts the work that a running step has done, and estimates the time that it still needs.

use std::fmt::{self, Display};
use std::time::{Duration, Instant};

use pipe_messages::words;
use serde::{Deserialize, Serialize};

/// The unit whose amounts are shown as sizes, such as `9.4 MB`.
const BYTES: &str = "bytes";

/// Remembers what a step said in [`pipe_messages::Progress::begin`], and when.
pub struct WorkCounter {
    done_at_start: u64,
    total: Option<u64>,
    unit: String,
    start: Instant,
    done: u64,
    /// How long it took to reach `done`. The time since then belongs to a unit that is not done.
    time_to_done: Duration,
}

/// How far a step has come. It is displayed as `1,200/5,000 updates, loss 3.21, 17 min left`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkCount {
    done: u64,
    total: Option<u64>,
    unit: String,
    /// The step's own remark, which may be empty.
    detail: String,
    seconds_left: Option<f64>,
}

impl WorkCounter {
    /// Starts to count at `done`, which is above zero for resumed work.
    pub fn start(done: u64, total: Option<u64>, unit: &str) -> Self {
        Self {
            done_at_start: done,
            total,
            unit: unit.to_owned(),
            start: Instant::now(),
            done,
            time_to_done: Duration::ZERO,
        }
    }

    /// Returns the time since the count started.
    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    /// Notes that `done` units are done.
    pub fn advance(&mut self, done: u64) {
        if done != self.done {
            self.done = done;
            self.time_to_done = self.elapsed();
        }
    }

    /// Returns the count as it stands.
    pub fn count(&self, detail: &str) -> WorkCount {
        WorkCount {
            done: self.done,
            total: self.total,
            unit: self.unit.clone(),
            detail: detail.to_owned(),
            seconds_left: self.seconds_left(),
        }
    }

    fn seconds_left(&self) -> Option<f64> {
        let total = self.total?;
        if self.done <= self.done_at_start || self.done >= total {
            return None;
        }
        let done_since_start = (self.done - self.done_at_start) as f64;
        let seconds_per_unit = self.time_to_done.as_secs_f64() / done_since_start;
        Some(seconds_per_unit * (total - self.done) as f64)
    }
}

impl WorkCount {
    fn amount(&self, value: u64) -> String {
        if self.unit == BYTES {
            words::size(value)
        } else {
            words::number(value)
        }
    }
}

impl Display for WorkCount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.amount(self.done))?;
        if let Some(total) = self.total {
            write!(formatter, "/{}", self.amount(total))?;
        }
        if self.unit != BYTES {
            write!(formatter, " {}", self.unit)?;
        }
        if !self.detail.is_empty() {
            write!(formatter, ", {}", words::printable(&self.detail))?;
        }
        if let Some(seconds) = self.seconds_left {
            write!(formatter, ", {} left", words::duration(seconds))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_does_not_grow_within_a_long_unit() {
        let mut counter = WorkCounter::start(0, Some(10), "updates");
        counter.start -= Duration::from_secs(30);
        counter.advance(1);
        let after_first_update = counter.seconds_left().unwrap();
        assert!(after_first_update >= 270.0);

        counter.start -= Duration::from_secs(20);
        counter.advance(1);
        assert_eq!(counter.seconds_left(), Some(after_first_update));
    }
}

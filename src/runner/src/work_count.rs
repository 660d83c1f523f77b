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
        }
    }

    /// Returns the time since the count started.
    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    /// Returns the count now that `done` units are done.
    pub fn count(&self, done: u64, detail: &str) -> WorkCount {
        WorkCount {
            done,
            total: self.total,
            unit: self.unit.clone(),
            detail: detail.to_owned(),
            seconds_left: self.seconds_left(done),
        }
    }

    fn seconds_left(&self, done: u64) -> Option<f64> {
        let total = self.total?;
        if done <= self.done_at_start || done >= total {
            return None;
        }
        let done_since_start = (done - self.done_at_start) as f64;
        Some(self.elapsed().as_secs_f64() * (total - done) as f64 / done_since_start)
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

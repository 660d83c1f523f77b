//! The learning rate of each update.

/// The learning rates of one training.
#[derive(Clone, Copy)]
pub struct LearningRates {
    pub peak: f64,
    /// The number of updates over which the rate rises to its peak.
    pub warmup: u64,
    /// Without one, the rate falls with the inverse square root after the warm-up.
    pub cooldown: Option<Cooldown>,
}

/// The last updates of a training, over which the learning rate falls linearly to zero.
///
/// Before them the rate does not depend on the training's length. So trainings of different lengths
/// share their updates up to the earlier `start`, and none after that.
#[derive(Clone, Copy)]
pub struct Cooldown {
    /// The last update before the cooldown.
    pub start: u64,
    /// The last update of the training.
    pub end: u64,
}

impl Cooldown {
    /// Returns the cooldown that takes a `share` of so many `updates`.
    pub fn new(share: f64, updates: u64) -> Self {
        let length = (share * updates as f64).round() as u64;
        Self {
            start: updates.saturating_sub(length),
            end: updates,
        }
    }
}

impl LearningRates {
    /// Returns the learning rate of an update, which counts from 1.
    pub fn at(self, update: u64) -> f64 {
        let rise = update as f64 / self.warmup as f64;
        let Some(Cooldown { start, end }) = self.cooldown else {
            return self.peak * rise.min(rise.sqrt().recip());
        };
        // The rate would reach zero one update after the end, so that the last one is not wasted.
        let fall = (end + 1).saturating_sub(update) as f64 / (end + 1 - start) as f64;
        self.peak * rise.min(1.0) * fall.min(1.0)
    }

    /// Returns the end of the cooldown if `update` lies in it. Two trainings have the same weights
    /// after an update only if they agree in this.
    pub fn cooldown_end_at(self, update: u64) -> Option<u64> {
        let cooldown = self.cooldown.filter(|cooldown| update > cooldown.start)?;
        Some(cooldown.end)
    }

    /// Returns whether the cooldown begins right after `update`.
    pub fn cools_down_after(self, update: u64) -> bool {
        self.cooldown
            .is_some_and(|cooldown| cooldown.start == update)
    }
}

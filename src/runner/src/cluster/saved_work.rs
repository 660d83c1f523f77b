//! Measures what one attempt of a job added to its step's saved work, which decides whether to
//! requeue the job.

use pipe_contract::SavedState;
use pipe_store::Store;

use crate::Planned;

/// An attempt has stalled if the rest of the step would need more than this many like it. A
/// training saves at least one update whenever it is stopped, so the mere fact that it has saved
/// something proves nothing.
const MOST_ATTEMPTS_AHEAD: u64 = 200;

/// How far a step's saved work goes.
pub struct SavedWork {
    entries: usize,
    /// The work that remains, in the stage's own unit, if the stage counts it.
    work_left: Option<u64>,
}

/// What an attempt added to a step's saved work.
#[derive(Clone, Copy, PartialEq)]
pub enum Gain {
    Nothing,
    /// At this rate the step would need the given number of further attempts, which is too many.
    TooLittle {
        attempts_ahead: u64,
    },
    Enough,
}

impl SavedWork {
    /// Returns `None` if the step has no key yet, or its saved work cannot be read.
    pub fn read(store: &Store, planned: &Planned) -> Option<Self> {
        let keyed = planned.keyed.as_ref()?;
        let saved_state = store.saved_state(keyed.trace.saved_state);
        let stage = &planned.step.stage;
        let forecast = stage.forecast(&saved_state, &keyed.document["inputs"]);
        let work_left = forecast.ok()?.work;
        Some(Self {
            entries: saved_state.names().ok()?.len(),
            work_left,
        })
    }

    /// Compares this saved work with what there was `before` an attempt.
    pub fn gain_since(&self, before: &Self) -> Gain {
        let (Some(left), Some(left_before)) = (self.work_left, before.work_left) else {
            return if self.entries > before.entries {
                Gain::Enough
            } else {
                Gain::Nothing
            };
        };
        if left >= left_before {
            return Gain::Nothing;
        }
        let attempts_ahead = left.div_ceil(left_before - left);
        if attempts_ahead > MOST_ATTEMPTS_AHEAD {
            Gain::TooLittle { attempts_ahead }
        } else {
            Gain::Enough
        }
    }
}

//! How much of a horizon the shelf already holds. `plan` and `run` both ask here.

use pipe_contract::SavedState;
use pipe_messages::{Result, words};

use super::settings::Horizon;
use super::snapshot::{self, Mark, Snapshot};
use super::validation::Validation;

/// A training's checkpoints so far, and what validation makes of them.
#[derive(Clone, Default)]
pub struct Chain {
    pub marks: Vec<Mark>,
    /// With its place among the marks.
    best: Option<(usize, Validation)>,
}

impl Chain {
    pub fn push(&mut self, mark: Mark, validation: Validation, horizon: &Horizon) {
        if self
            .best
            .is_none_or(|(_, best)| validation.beats(best, horizon.best_by))
        {
            self.best = Some((self.marks.len(), validation));
        }
        self.marks.push(mark);
    }

    /// `dev` is the digest of the dev data.
    pub fn validation_at(&self, update: u64, dev: &str, horizon: &Horizon) -> Validation {
        let place = self
            .marks
            .binary_search_by_key(&update, |mark| mark.update)
            .ok();
        place
            .and_then(|place| self.marks[place].validation(dev, horizon))
            .unwrap_or_default()
    }

    pub fn best(&self) -> Option<&Mark> {
        self.best.map(|(place, _)| &self.marks[place])
    }

    fn last_update(&self) -> u64 {
        self.marks.last().map_or(0, |mark| mark.update)
    }

    pub fn is_finished(&self, horizon: &Horizon) -> bool {
        let since_best = self
            .best
            .map_or(0, |(place, _)| (self.marks.len() - 1 - place) as u64);
        self.last_update() == horizon.updates
            || horizon
                .patience
                .is_some_and(|patience| since_best >= patience)
    }

    /// The checkpoints that a training which ends at `end` has in its output.
    pub fn kept(&self, horizon: &Horizon, end: u64) -> impl Iterator<Item = &Mark> {
        let best = self.best().map(|mark| mark.update);
        self.marks
            .iter()
            .filter(move |mark| horizon.keeps(mark.update, end) || Some(mark.update) == best)
    }

    /// Those that this horizon's output may hold. With patience, the end can come at any checkpoint.
    pub fn needed(&self, horizon: &Horizon) -> impl Iterator<Item = &Mark> {
        self.kept(
            horizon,
            if horizon.patience.is_some() {
                self.last_update()
            } else {
                horizon.updates
            },
        )
    }
}

/// The default starts from nothing.
#[derive(Default)]
pub struct Route {
    /// The shelf entry of a full state, and its update.
    pub state: Option<(String, u64)>,
    /// The horizon's checkpoints up to that state.
    pub marks: Vec<Mark>,
    /// The weights that must be opened: to be validated anew, or for the output.
    pub weights: Vec<Mark>,
    /// Whether the marks are known to reach the horizon's end.
    finished: bool,
    /// The newest state that does not serve.
    passed_over: Option<u64>,
}

impl Route {
    pub fn choose(horizon: &Horizon, dev: &str, saved_state: &dyn SavedState) -> Result<Self> {
        let mut passed_over = None;
        for (update, entry) in snapshot::states(saved_state)? {
            let Some(snapshot) = Snapshot::read(saved_state, &entry)? else {
                continue;
            };
            if let Some(route) = Self::through(&snapshot, horizon, dev, |mark| {
                saved_state.peek(&mark.entry()).is_some()
            }) {
                return Ok(Self {
                    state: Some((entry, update)),
                    passed_over,
                    ..route
                });
            }
            passed_over = passed_over.or(Some(update));
        }
        Ok(Self {
            passed_over,
            ..Self::default()
        })
    }

    /// Unset if the horizon needs a checkpoint before the snapshot that was never made, or is gone.
    fn through(
        snapshot: &Snapshot,
        horizon: &Horizon,
        dev: &str,
        is_present: impl Fn(&Mark) -> bool,
    ) -> Option<Self> {
        let (mut chain, mut route) = (Chain::default(), Self::default());
        for update in horizon.checkpoints(snapshot.update) {
            let mark = &snapshot.chain[snapshot
                .chain
                .binary_search_by_key(&update, |mark| mark.update)
                .ok()?];
            route.marks.push(mark.clone());
            match mark
                .validations
                .get(dev)
                .and_then(|validation| validation.for_horizon(horizon))
            {
                // After a checkpoint that has yet to be validated, any may turn out to be the best or the last.
                Some(validation) if route.weights.is_empty() => {
                    chain.push(mark.clone(), validation, horizon)
                }
                _ => route.weights.push(mark.clone()),
            }
            if chain.is_finished(horizon) {
                break;
            }
        }
        route.finished = chain.is_finished(horizon) || snapshot.update >= horizon.updates;
        route.weights.extend(chain.needed(horizon).cloned());
        route.weights.iter().all(is_present).then_some(route)
    }

    pub fn start(&self) -> u64 {
        self.state.as_ref().map_or(0, |(_, update)| *update)
    }

    /// At most, if there is patience.
    pub fn updates_left(&self, horizon: &Horizon) -> u64 {
        if self.finished {
            0
        } else {
            horizon.updates - self.start()
        }
    }

    pub fn describe(&self, horizon: &Horizon) -> Option<String> {
        let (start, left) = (
            words::number(self.start()),
            words::count(self.updates_left(horizon), "update"),
        );
        match (&self.state, self.marks.last()) {
            (Some(_), Some(last)) if self.finished => Some(format!(
                "reuses the checkpoint of update {}; no training",
                words::number(last.update)
            )),
            (Some(_), _) if self.passed_over.is_some() => {
                Some(format!("replays from update {start}: {left}"))
            }
            (Some(_), _) => Some(format!("goes on from update {start}: {left} more")),
            (None, _) => None,
        }
    }

    /// Says why saved work is of no use.
    pub fn describe_restart(&self, horizon: &Horizon) -> Option<String> {
        let (saved, left) = (
            words::number(self.passed_over?),
            words::count(horizon.updates, "update"),
        );
        let why = format!(
            "replays from the start: {left}, since it needs weights \
             that the training saved at {saved} did not make or `keep`"
        );
        self.state.is_none().then_some(why)
    }
}

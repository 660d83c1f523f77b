//! Decides how much of a training the saved state already holds. `plan` and `run` both ask here.

use pipe_contract::SavedState;
use pipe_messages::{Result, words};

use super::checkpoints::{self, Checkpoint, CheckpointChain};
use super::schedule::CheckpointSchedule;
use super::settings::Train;
use super::snapshot::{self, Snapshot, SnapshotEntry};

/// Where a training resumes. The default starts from the beginning.
#[derive(Default)]
pub struct ResumePlan {
    /// The snapshot to resume from.
    pub snapshot: Option<SnapshotEntry>,
    /// The checkpoints that the schedule has up to that snapshot.
    pub checkpoints: Vec<Checkpoint>,
    /// The checkpoints whose weights are needed, either to validate them again or for the output.
    pub to_open: Vec<Checkpoint>,
    /// Whether the checkpoints are known to reach the end of the training.
    is_finished: bool,
    /// The update of the newest snapshot that this schedule cannot use.
    unusable_update: Option<u64>,
}

impl ResumePlan {
    /// Returns the plan that resumes from the newest snapshot that a training with these `settings`
    /// can use.
    pub fn choose(
        settings: &Train,
        validation_key: &str,
        saved_state: &dyn SavedState,
    ) -> Result<Self> {
        let schedule = &settings.schedule;
        let mut unusable_update = None;
        for entry in snapshot::list(saved_state)? {
            let Some(snapshot) = Snapshot::read(saved_state, &entry.name)? else {
                continue;
            };
            if snapshot.is_reached_with(settings.learning_rates())
                && let Some(plan) = Self::from_snapshot(&snapshot, schedule, validation_key)
                && plan.has_all_weights(saved_state)
            {
                return Ok(Self {
                    snapshot: Some(entry),
                    unusable_update,
                    ..plan
                });
            }
            unusable_update = unusable_update.or(Some(entry.update));
        }
        Ok(Self {
            unusable_update,
            ..Self::default()
        })
    }

    /// Returns the plan that resumes from `snapshot`, or `None` if the schedule has a checkpoint
    /// before it that the snapshot's training never made. `validation_key` names the dev set and the
    /// way of scoring under which a stored validation counts.
    fn from_snapshot(
        snapshot: &Snapshot,
        schedule: &CheckpointSchedule,
        validation_key: &str,
    ) -> Option<Self> {
        let mut plan = Self::default();
        let mut validated = CheckpointChain::default();
        for update in schedule.checkpoints_until(snapshot.update) {
            let checkpoint = checkpoints::find(&snapshot.chain, update)?;
            plan.checkpoints.push(checkpoint.clone());
            // From the first checkpoint that has yet to be validated, any may turn out to be the
            // best or the last. So all of them are opened.
            let are_all_validated_so_far = plan.to_open.is_empty();
            match checkpoint.validation(validation_key, schedule) {
                Some(validation) if are_all_validated_so_far => {
                    validated.push(checkpoint.clone(), validation, schedule);
                }
                _ => plan.to_open.push(checkpoint.clone()),
            }
            if validated.is_finished(schedule) {
                break;
            }
        }
        plan.is_finished = validated.is_finished(schedule) || snapshot.update >= schedule.updates;
        plan.to_open.extend(validated.needed(schedule).cloned());
        Some(plan)
    }

    fn has_all_weights(&self, saved_state: &dyn SavedState) -> bool {
        self.to_open
            .iter()
            .all(|checkpoint| saved_state.peek(&checkpoint.entry_name()).is_some())
    }

    /// Returns how many updates remain to be trained. With `patience`, fewer may be.
    pub fn updates_left(&self, schedule: &CheckpointSchedule) -> u64 {
        if self.is_finished {
            return 0;
        }
        let updates_done = self.snapshot.as_ref().map_or(0, |entry| entry.update);
        schedule.updates - updates_done
    }

    /// Says which saved work is used, if any is.
    pub fn describe_resume(&self, schedule: &CheckpointSchedule) -> Option<String> {
        let snapshot = self.snapshot.as_ref()?;
        if self.is_finished
            && let Some(last) = self.checkpoints.last()
        {
            let update = words::number(last.update);
            return Some(format!(
                "reuses the checkpoint of update {update}; no training"
            ));
        }
        let start = words::number(snapshot.update);
        let left = words::count(self.updates_left(schedule), "update");
        if self.unusable_update.is_some() {
            Some(format!("replays from update {start}: {left}"))
        } else {
            Some(format!("goes on from update {start}: {left} more"))
        }
    }

    /// Says why training starts from the beginning, if it does so although work is saved.
    pub fn describe_restart(&self, schedule: &CheckpointSchedule) -> Option<String> {
        if self.snapshot.is_some() {
            return None;
        }
        let saved = words::number(self.unusable_update?);
        let left = words::count(schedule.updates, "update");
        Some(format!(
            "replays from the start: {left}, since it needs weights \
             that the training saved at {saved} did not make or `keep`"
        ))
    }
}

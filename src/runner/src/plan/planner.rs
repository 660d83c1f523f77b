//! Computes each selected step's key from the records of the steps before it, and looks it up.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use pipe_contract::{Forecast, SavedState};
use pipe_hash::Digest;
use pipe_messages::{Error, Result};
use pipe_remote::Remote;
use pipe_store::{Latest, Lease, Presence, Record, Run, Store};

use super::key::{Keyed, OutsideFiles, definition_hash};
use super::planned::{Planned, State};
use super::reason::Reason;
use super::selected_steps::SelectedSteps;
use super::selection::Selection;
use crate::graph::{Step, StepFile};
use crate::pipeline::Pipeline;

/// A remote from which a run takes what the store lacks.
#[derive(Clone)]
pub struct RemoteUse<'a> {
    pub remote: &'a Remote,
    /// The indices of the steps whose outputs the user will see, besides those of the last steps.
    pub shown: BTreeSet<usize>,
}

/// Makes plans for some steps of one pipeline. It hashes the user's files once, and looks at the
/// store anew for every plan.
pub struct Planner<'a> {
    pub(crate) pipeline: &'a Pipeline,
    pub(crate) store: &'a Store,
    /// Where the pipeline stood before this command.
    pub(crate) latest: Latest,
    /// The indices of the steps whose outputs are wanted for their own sake.
    targets: BTreeSet<usize>,
    /// The indices of the targets, of the forced steps, and of all that those depend on.
    selected: BTreeSet<usize>,
    /// The indices of the steps that have yet to be forced.
    pub(crate) forced: BTreeSet<usize>,
    /// See [`Selection::fresh`].
    fresh: BTreeSet<Digest>,
    pub(crate) outside: OutsideFiles,
    /// Where to look for the results that the store lacks.
    pub(crate) remote: Option<&'a Remote>,
    /// The indices of the steps whose outputs are fetched from there even if no step reads them.
    shown: BTreeSet<usize>,
}

impl<'a> Planner<'a> {
    /// Selects the steps, and hashes the user's files that they read. With a `lease`, the store
    /// remembers those digests for the next command.
    pub fn new(
        pipeline: &'a Pipeline,
        store: &'a Store,
        selection: &Selection,
        lease: Option<&Lease>,
    ) -> Result<Self> {
        let SelectedSteps {
            targets,
            forced,
            all: selected,
        } = SelectedSteps::of(pipeline, selection)?;

        let mut outside = OutsideFiles::default();
        for &index in &selected {
            let step = &pipeline.steps[index];
            for file in &step.files {
                let hashed = store
                    .user_file(&file.found.path, lease)
                    .map_err(|error| explain_unreadable(pipeline, step, file, error))?;
                outside.user.insert(file.found.path.clone(), hashed);
            }
            if let Some(source) = step.stage.hosted_source()
                && let Some(files) = store.hosted_files(&source.name())?
            {
                outside.hosted.insert(source.name(), files);
            }
        }
        Ok(Self {
            pipeline,
            store,
            latest: read_latest(pipeline, store)?,
            targets,
            selected,
            forced,
            fresh: selection.fresh.clone(),
            outside,
            remote: None,
            shown: BTreeSet::new(),
        })
    }

    /// Makes the planner count on the results that a remote has.
    pub fn with_remote(mut self, source: Option<&RemoteUse<'a>>) -> Result<Self> {
        let Some(source) = source else {
            return Ok(self);
        };
        for &index in &self.selected {
            if let Some(hosted) = self.pipeline.steps[index].stage.hosted_source()
                && !self.outside.hosted.contains_key(&hosted.name())
                && let Some(files) = source.remote.hosted_files(&hosted.name())?
            {
                self.outside.hosted.insert(hosted.name(), files);
            }
        }
        self.remote = Some(source.remote);
        self.shown = source.shown.clone();
        Ok(self)
    }

    /// Returns the selected steps in order, each with what a run would now do about it.
    pub fn plan(&self) -> Result<Vec<Planned<'a>>> {
        self.plan_again(Vec::new())
    }

    /// Works like [`Self::plan`], given steps of an earlier plan that are known to be as they were.
    /// Each is looked up again only if a step that it reads is.
    pub(crate) fn plan_again(&self, unchanged: Vec<Planned<'a>>) -> Result<Vec<Planned<'a>>> {
        let mut plan = self.look_up_steps(unchanged)?;
        self.rebuild_collected(&mut plan, &[State::Run]);
        Ok(plan)
    }

    /// Works like [`Self::plan`], for a cluster's jobs, which are all submitted at once. Since a
    /// step that waits may have to run, whatever it reads must exist too.
    pub(crate) fn plan_ahead(&self) -> Result<Vec<Planned<'a>>> {
        let mut plan = self.look_up_steps(Vec::new())?;
        self.rebuild_collected(&mut plan, &[State::Run, State::Waits]);
        Ok(plan)
    }

    /// Returns the history's entry for a run of this pipeline on these files, before any step.
    pub fn to_run(&self) -> Run {
        let user_digests = self.outside.user.values().map(|file| file.digest);
        let hosted_files = self.outside.hosted.values();
        let hosted_digests = hosted_files.flat_map(|files| files.digests.values().copied());
        let file_digests = user_digests.chain(hosted_digests).collect();
        self.pipeline.to_run(self.store, file_digests)
    }

    /// Returns the [definition hash](definition_hash) of each selected step, by its index.
    pub(crate) fn definition_hashes(&self) -> BTreeMap<usize, Digest> {
        let mut hashes = BTreeMap::new();
        for &index in &self.selected {
            let hash = definition_hash(&self.pipeline.steps[index], &hashes, &self.outside);
            hashes.insert(index, hash);
        }
        hashes
    }

    /// Returns what a step would make of its saved state. It is empty unless the step has to run.
    pub fn forecast(&self, planned: &Planned) -> Result<Forecast> {
        let (State::Run, Some(keyed)) = (planned.state, &planned.keyed) else {
            return Ok(Forecast::default());
        };
        let trace = keyed.trace;
        let starts_anew =
            self.forced.contains(&planned.index) && !self.store.is_being_forced(trace.key);
        let saved_state = if starts_anew {
            // No saved state is ever filed under a step's own key, so this one is empty.
            self.store.saved_state(trace.key)
        } else {
            self.store.saved_state(trace.saved_state)
        };
        let stage = &planned.step.stage;
        stage.forecast(&saved_state, &keyed.document["inputs"])
    }

    /// Returns whether a step has to run, and a run would first fetch saved state for it.
    pub fn has_saved_state_on_remote(&self, planned: &Planned) -> Result<bool> {
        let (State::Run, Some(remote), Some(trace)) = (planned.state, self.remote, planned.trace())
        else {
            return Ok(false);
        };
        let is_forced = self.forced.contains(&planned.index);
        Ok(!is_forced && !remote.saved_entries(trace.saved_state)?.is_empty())
    }

    /// Returns the folder that shows an unfinished step's newest saved state, if it has one.
    pub fn preview(&self, planned: &Planned) -> Result<Option<PathBuf>> {
        let Some(trace) = planned.trace() else {
            return Ok(None);
        };
        let Some(entry) = self.forecast(planned)?.preview else {
            return Ok(None);
        };
        Ok(self.store.saved_state(trace.saved_state).peek(&entry))
    }

    /// Returns the record of the last run in which the step did any work.
    pub(super) fn last_timed(&self, step: &Step) -> Result<Option<Record>> {
        match self.latest.timed.get(&step.name) {
            Some(&key) => self.store.record(key),
            None => Ok(None),
        }
    }

    /// Returns the record of the step's last result, against which a rerun is explained.
    fn last_finished(&self, step: &Step) -> Result<Option<Record>> {
        match self.latest.finished.get(&step.name) {
            Some(&key) => self.store.record(key),
            None => Ok(None),
        }
    }

    fn look_up_steps(&self, unchanged: Vec<Planned<'a>>) -> Result<Vec<Planned<'a>>> {
        let by_index = unchanged
            .into_iter()
            .map(|planned| (planned.index, planned));
        let mut plan: BTreeMap<usize, Planned> = by_index.collect();
        let mut looked_up = BTreeSet::new();
        for &index in &self.selected {
            let step = &self.pipeline.steps[index];
            let reads_news = step.sources().any(|source| looked_up.contains(&source));
            if plan.contains_key(&index) && !reads_news {
                continue;
            }
            looked_up.insert(index);
            let sources: Option<Vec<&Record>> = step
                .sources()
                .map(|source| plan[&source].record.as_ref())
                .collect();
            let planned = match sources {
                Some(sources) => self.look_up(index, &sources)?,
                None => self.plan_waiting(index, &plan)?,
            };
            plan.insert(index, planned);
        }
        Ok(plan.into_values().collect())
    }

    /// Plans a step whose key can be computed, from the records of the `sources` that it reads.
    fn look_up(&self, index: usize, sources: &[&Record]) -> Result<Planned<'a>> {
        let step = &self.pipeline.steps[index];
        let keyed = self.keys_of(index, sources)?;
        let key = keyed.trace.key;
        let mut planned = Planned {
            index,
            step,
            state: State::Run,
            reasons: Vec::new(),
            record: None,
            is_on_remote: false,
            keyed: None,
        };
        let is_forced = self.forced.contains(&index) && !self.fresh.contains(&key);
        if is_forced {
            planned.reasons.push(Reason::Forced);
        }
        match self.store.record(key)? {
            None => planned.reasons.extend(self.explain_new_key(step, &keyed)?),
            Some(_) if is_forced => {}
            Some(record) => match self.store.presence(&record) {
                Presence::Whole => {
                    planned.state = State::Cached;
                    planned.record = Some(record);
                }
                Presence::Collected => {
                    planned.state = State::Collected;
                    planned.record = Some(record);
                }
                Presence::Damaged(damage) => {
                    planned.reasons.push(Reason::Damaged(damage.proven()?));
                }
            },
        }
        if !is_forced
            && planned.state != State::Cached
            && let Some(record) = self.record_on_remote(key)?
        {
            let is_damaged = matches!(planned.reasons[..], [Reason::Damaged(_)]);
            planned.state = if is_damaged {
                State::Fetch
            } else {
                State::Collected
            };
            planned.reasons.clear();
            planned.record = Some(record);
            planned.is_on_remote = true;
        }
        planned.keyed = Some(keyed);
        Ok(planned)
    }

    /// Returns the remote's record for a key. If the store has one too, both must name the same
    /// output, since later steps may have been keyed by it.
    fn record_on_remote(&self, key: Digest) -> Result<Option<Record>> {
        let Some(remote) = self.remote else {
            return Ok(None);
        };
        let mut records = remote.records(key)?;
        if let Some(own) = self.store.record(key)? {
            records.retain(|record| record.output == own.output);
        }
        Ok(records.into_iter().next())
    }

    /// Returns a step's keys. A result that the first release made under other settings stands in,
    /// if the stage accepts it and nothing newer is there.
    fn keys_of(&self, index: usize, sources: &[&Record]) -> Result<Keyed> {
        let step = &self.pipeline.steps[index];
        let with_settings =
            |settings| Keyed::new(step, settings, sources, &self.outside, self.store);
        let current = with_settings(step.stage.keyed_settings());
        let Some(settings) = step.stage.first_release_settings() else {
            return Ok(current);
        };
        let is_forced = self.forced.contains(&index);
        if is_forced || self.store.record(current.trace.key)?.is_some() {
            return Ok(current);
        }
        let earlier = with_settings(settings);
        let key = earlier.trace.key;
        if self.store.has_first_release_record(key)? && self.store.whole_record(key)?.is_some() {
            return Ok(earlier);
        }
        Ok(current)
    }

    fn explain_new_key(&self, step: &Step, keyed: &Keyed) -> Result<Vec<Reason>> {
        match self.last_finished(step)? {
            Some(last) => Ok(Reason::between(&last.document, &keyed.document)),
            None => Ok(vec![Reason::NeverRun]),
        }
    }

    /// Plans a step that has no key yet, because one of the `earlier` steps has no result.
    fn plan_waiting(
        &self,
        index: usize,
        earlier: &BTreeMap<usize, Planned>,
    ) -> Result<Planned<'a>> {
        let step = &self.pipeline.steps[index];
        let mut reasons = Vec::new();
        if self.forced.contains(&index) {
            reasons.push(Reason::Forced);
        }
        if let Some(last) = self.last_finished(step)? {
            let settings = step.stage.keyed_settings();
            reasons.extend(Reason::between_settings(
                &last.document["settings"],
                &settings,
            ));
        }
        let distinct_sources: BTreeSet<usize> = step.sources().collect();
        for source in distinct_sources {
            let source = &earlier[&source];
            if source.record.is_none() {
                reasons.push(Reason::Waits(source.step.name.clone()));
            }
        }
        Ok(Planned {
            index,
            step,
            state: State::Waits,
            reasons,
            record: None,
            is_on_remote: false,
            keyed: None,
        })
    }

    /// Makes a collected step run again if its output is needed: if it is a target, or is read by
    /// a step that is in one of the `reading_states`. One that a remote has is fetched instead.
    fn rebuild_collected(&self, plan: &mut [Planned], reading_states: &[State]) {
        let mut needed = self.targets.clone();
        for planned in plan.iter_mut().rev() {
            let is_needed = needed.contains(&planned.index);
            if planned.is_on_remote {
                if is_needed || self.shown.contains(&planned.index) {
                    planned.state = State::Fetch;
                }
            } else if planned.state == State::Collected && is_needed {
                planned.state = State::Run;
                planned.reasons = vec![Reason::Collected];
                planned.record = None;
            }
            if reading_states.contains(&planned.state) {
                needed.extend(planned.step.sources());
            }
        }
    }
}

/// Adds to an error about one of the user's files the setting that names the file, and the
/// stage's advice if the file does not exist.
fn explain_unreadable(
    pipeline: &Pipeline,
    step: &Step,
    file: &StepFile,
    mut error: Error,
) -> Error {
    if let Some(remedy) = &file.declared.if_missing
        && !file.found.path.exists()
    {
        error = error.remedy(remedy);
    }
    let setting = format!("{}.{}", step.name, file.declared.setting);
    pipeline.definition.locate(&setting, error)
}

/// Returns where a pipeline stands. A variant or seed that has never run borrows the results of
/// the base, so that its steps are explained by how they differ from those.
fn read_latest(pipeline: &Pipeline, store: &Store) -> Result<Latest> {
    let identity = &pipeline.identity;
    let mut latest = store.latest(&identity.latest_name())?;
    if latest.finished.is_empty() && !identity.smoke {
        let base = store.latest(&identity.source)?;
        latest.finished = base.finished;
        latest.timed = base.timed;
    }
    Ok(latest)
}

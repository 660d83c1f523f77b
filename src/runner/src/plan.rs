//! What each step needs, given the store as it is. A run plans again after every step, so the two cannot disagree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use pipe_contract::{Forecast, LocalFile, SavedState};
use pipe_hash::Digest;
use pipe_messages::{Error, ErrorKind, Result};
use pipe_store::{Latest, Lease, Presence, Record, Run, StepTrace, Store, UserFile};

use crate::graph::Wire;
use crate::key::Keyed;
use crate::{FoundFile, Pipeline, Reason, Step};

/// Which steps a command is about.
#[derive(Clone, Default)]
pub struct Selection {
    /// With all that they need. None means every step.
    pub until: Vec<String>,
    pub force: Vec<String>,
    /// Keys that this command has run already, for another variant or seed. They are not forced again.
    pub fresh: BTreeSet<Digest>,
    /// Likewise those that failed, which are not tried again.
    pub failed: BTreeMap<Digest, ErrorKind>,
}

impl Selection {
    /// Fails if a step that it does not name would have to run.
    pub(crate) fn require_inputs(&self, plan: &[Planned]) -> Result<()> {
        let named = |name: &String| self.until.contains(name) || self.force.contains(name);
        let Some(missing) = plan
            .iter()
            .find(|planned| planned.state == State::Run && !named(&planned.step.name))
        else {
            return Ok(());
        };
        let why = missing
            .reasons
            .first()
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        Err(Error::usage(format!(
            "{} needs {}, which is not cached{why}",
            self.until.join(", "),
            missing.step.name
        ))
        .remedy("use --until in place of --only"))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Cached,
    /// It has a record, but no files, and nothing wants them.
    Collected,
    Run,
    /// Its key depends on a step that has yet to run.
    Waits,
}

#[derive(Clone)]
pub struct Planned<'a> {
    /// The step's place in the pipeline.
    pub index: usize,
    pub step: &'a Step,
    pub state: State,
    pub reasons: Vec<Reason>,
    /// Unset if the step runs or waits.
    pub record: Option<Record>,
    pub(crate) keyed: Option<Keyed>,
}

impl Planned<'_> {
    pub fn trace(&self) -> Option<StepTrace> {
        self.keyed.as_ref().map(|keyed| keyed.trace)
    }
}

pub struct Planner<'a> {
    pub(crate) pipeline: &'a Pipeline,
    pub(crate) store: &'a Store,
    /// As it was before this command.
    pub(crate) latest: Latest,
    /// The steps whose files are wanted for their own sake.
    targets: BTreeSet<usize>,
    selected: BTreeSet<usize>,
    pub(crate) forced: BTreeSet<usize>,
    fresh: BTreeSet<Digest>,
    pub(crate) user_files: BTreeMap<PathBuf, UserFile>,
}

impl<'a> Planner<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        store: &'a Store,
        selection: &Selection,
        lease: Option<&Lease>,
    ) -> Result<Self> {
        let positions = |names: &[String]| {
            names
                .iter()
                .map(|name| pipeline.position(name))
                .collect::<Result<BTreeSet<_>>>()
        };
        let (mut targets, forced, steps) = (
            positions(&selection.until)?,
            positions(&selection.force)?,
            &pipeline.steps,
        );
        if targets.is_empty() {
            let is_read = |index: &usize| {
                steps
                    .iter()
                    .flat_map(|step| &step.wires)
                    .any(|wire| wire.from == *index)
            };
            targets = (0..steps.len()).filter(|index| !is_read(index)).collect();
        }
        let mut selected: BTreeSet<_> = targets.union(&forced).copied().collect();
        for (index, step) in steps.iter().enumerate().rev() {
            if selected.contains(&index) {
                selected.extend(step.wires.iter().map(|wire| wire.from));
            }
        }
        let mut user_files = BTreeMap::new();
        for step in selected.iter().map(|index| &steps[*index]) {
            for (file, FoundFile { path, .. }) in &step.files {
                let placed = |error: Error| {
                    let remedy = file
                        .if_missing
                        .clone()
                        .filter(|_| !path.exists())
                        .or(error.remedy.clone());
                    pipeline.definition.place(
                        &format!("{}.{}", step.name, file.setting),
                        Error { remedy, ..error },
                    )
                };
                user_files.insert(path.clone(), store.user_file(path, lease).map_err(placed)?);
            }
        }
        let mut latest = store.latest(&pipeline.lineage())?;
        if latest.finished.is_empty() && !pipeline.identity.smoke {
            // A new variant or seed is explained against the base.
            let Latest {
                finished, timed, ..
            } = store.latest(&pipeline.identity.lineage)?;
            (latest.finished, latest.timed) = (finished, timed);
        }
        Ok(Self {
            pipeline,
            store,
            latest,
            targets,
            selected,
            forced,
            fresh: selection.fresh.clone(),
            user_files,
        })
    }

    /// The history's entry for this pipeline on these files, before any step.
    pub fn to_run(&self) -> Run {
        self.pipeline.to_run(
            self.store,
            self.user_files.values().map(|file| file.digest).collect(),
        )
    }

    /// The selected steps, in order.
    pub fn plan(&self) -> Result<Vec<Planned<'a>>> {
        self.plan_with_inputs_of(&[State::Run])
    }

    /// For work that is not planned again after each step: whatever a waiting step may read is rebuilt too.
    pub(crate) fn plan_ahead(&self) -> Result<Vec<Planned<'a>>> {
        self.plan_with_inputs_of(&[State::Run, State::Waits])
    }

    /// By place, a digest of each step's settings and of all that leads to it. Equal recipes come to equal keys.
    pub(crate) fn definition_hashes(&self) -> BTreeMap<usize, Digest> {
        let mut definition_hashes = BTreeMap::new();
        for (index, step) in self
            .selected
            .iter()
            .map(|index| (*index, &self.pipeline.steps[*index]))
        {
            let read = |Wire {
                            input,
                            from,
                            output,
                        }: &'a Wire| {
                (input, definition_hashes[from], &output.path, output.only)
            };
            let file = |(file, found): &'a (LocalFile, FoundFile)| {
                (
                    &file.setting,
                    &found.name,
                    self.user_files[&found.path].digest,
                )
            };
            let (inputs, files): (Vec<_>, Vec<_>) = (
                step.wires.iter().map(read).collect(),
                step.files.iter().map(file).collect(),
            );
            let recipe = (
                step.kind.name,
                step.kind.version,
                step.stage.keyed_settings(),
                inputs,
                files,
            );
            definition_hashes.insert(index, Digest::of_document(&recipe));
        }
        definition_hashes
    }

    fn plan_with_inputs_of(&self, readers: &[State]) -> Result<Vec<Planned<'a>>> {
        let mut plan = BTreeMap::new();
        for index in &self.selected {
            plan.insert(*index, self.plan_step(*index, &plan)?);
        }
        let mut wanted = self.targets.clone();
        for planned in plan.values_mut().rev() {
            if planned.state == State::Collected && wanted.contains(&planned.index) {
                (planned.state, planned.reasons, planned.record) =
                    (State::Run, vec![Reason::Collected], None);
            }
            if readers.contains(&planned.state) {
                wanted.extend(planned.step.wires.iter().map(|wire| wire.from));
            }
        }
        Ok(plan.into_values().collect())
    }

    fn plan_step(&self, index: usize, earlier: &BTreeMap<usize, Planned>) -> Result<Planned<'a>> {
        let step = &self.pipeline.steps[index];
        let mut planned = Planned {
            index,
            step,
            state: State::Run,
            reasons: Vec::new(),
            record: None,
            keyed: None,
        };
        planned
            .reasons
            .extend(self.forced.contains(&index).then_some(Reason::Forced));
        let sources: Option<Vec<_>> = step
            .wires
            .iter()
            .map(|wire| earlier[&wire.from].record.as_ref())
            .collect();
        let Some(sources) = sources else {
            if let Some(last) = self.last_record(&self.latest.finished, step)? {
                planned.reasons.extend(Reason::between_settings(
                    &last.document["settings"],
                    &step.stage.keyed_settings(),
                ));
            }
            let open: BTreeSet<_> = step
                .wires
                .iter()
                .map(|wire| wire.from)
                .filter(|from| earlier[from].record.is_none())
                .collect();
            planned.reasons.extend(
                open.iter()
                    .map(|from| Reason::Waits(earlier[from].step.name.clone())),
            );
            return Ok(Planned {
                state: State::Waits,
                ..planned
            });
        };
        let files: Vec<_> = step
            .files
            .iter()
            .map(|(_, found)| self.user_files[&found.path].digest)
            .collect();
        let keyed = planned
            .keyed
            .insert(Keyed::new(step, &sources, &files, self.store));
        let is_forced = self.forced.contains(&index) && !self.fresh.contains(&keyed.trace.key);
        planned.reasons.retain(|_| is_forced);
        match self.store.record(keyed.trace.key)? {
            Some(_) if is_forced => {}
            Some(record) => match self.store.presence(&record) {
                Presence::Whole => (planned.state, planned.record) = (State::Cached, Some(record)),
                Presence::Collected => {
                    (planned.state, planned.record) = (State::Collected, Some(record))
                }
                Presence::Damaged(damage) => planned.reasons.push(Reason::Damaged(damage)),
            },
            None => {
                planned
                    .reasons
                    .extend(match self.last_record(&self.latest.finished, step)? {
                        Some(last) => Reason::between(&last.document, &keyed.document),
                        None => vec![Reason::NeverRun],
                    })
            }
        }
        Ok(planned)
    }

    fn last_record(&self, keys: &BTreeMap<String, Digest>, step: &Step) -> Result<Option<Record>> {
        keys.get(&step.name)
            .map_or(Ok(None), |key| self.store.record(*key))
    }

    /// What a step that is to run would take from its shelf.
    pub fn forecast(&self, planned: &Planned) -> Result<Forecast> {
        let Some(keyed) = planned
            .keyed
            .as_ref()
            .filter(|_| planned.state == State::Run)
        else {
            return Ok(Forecast::default());
        };
        let starts_anew =
            self.forced.contains(&planned.index) && !self.store.is_being_forced(keyed.trace.key);
        // No shelf is filed under a step's own key, so that one is empty.
        let saved_state = self.store.saved_state(if starts_anew {
            keyed.trace.key
        } else {
            keyed.trace.saved_state
        });
        planned
            .step
            .stage
            .forecast(&saved_state, &keyed.document["inputs"])
    }

    /// The folder that shows an unfinished step's newest state.
    pub fn preview(&self, planned: &Planned) -> Result<Option<PathBuf>> {
        let saved_state = planned
            .trace()
            .map(|trace| self.store.saved_state(trace.saved_state));
        Ok(saved_state
            .zip(self.forecast(planned)?.preview)
            .and_then(|(saved_state, entry)| saved_state.peek(&entry)))
    }

    /// Returns the record of the last run in which the step did any work.
    pub(crate) fn last_timed(&self, step: &Step) -> Result<Option<Record>> {
        self.last_record(&self.latest.timed, step)
    }
}

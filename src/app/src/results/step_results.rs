//! Gathers what the store holds of every step of a pipeline, whether or not it has run.

use std::path::{Path, PathBuf};

use pipe_contract::{Metrics, StageKind};
use pipe_messages::Result;
use pipe_runner::{Pipeline, Planned, Planner, Reason, Selection, State, Step};
use pipe_stages::stage;
use pipe_store::{Presence, Record, Run, Store};
use serde::Serialize;

use super::locate::{is_of_model, is_table_or_json};

/// How far a step has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ResultStatus {
    /// It has finished, and its files are in the store.
    Done,
    /// It has finished, but `gc` has removed its files.
    Collected,
    /// It has finished, but some of its files are missing or have changed.
    Damaged,
    /// An earlier step has to run first.
    Waits,
    /// It has saved state to resume from.
    Unfinished,
    /// It could run now, and has not started.
    #[serde(rename = "not run")]
    NotRun,
}

/// What the store holds of one step.
pub struct StepResult<'a> {
    pub step: &'a Step,
    pub status: ResultStatus,
    /// A finished step's own summary. For any other step, where it would resume or why it has to
    /// run.
    pub summary: String,
    /// The record of a step that has finished.
    pub record: Option<Record>,
    /// The step's output, or an unfinished training's newest snapshot.
    pub folder: Option<PathBuf>,
}

impl<'a> StepResult<'a> {
    /// Returns the indices of the steps whose outputs this one reads.
    pub fn sources(&self) -> Vec<usize> {
        sources(self.step)
    }

    fn require_intact(&self, wanted: impl Fn(&str) -> bool) -> Result<()> {
        match (&self.record, &self.folder) {
            (Some(record), Some(folder)) => record.files.filter(wanted).require_intact(folder),
            _ => Ok(()),
        }
    }

    fn finished(step: &'a Step, record: Record, store: &Store) -> Self {
        let status = match store.presence(&record) {
            Presence::Whole => ResultStatus::Done,
            Presence::Collected => ResultStatus::Collected,
            Presence::Damaged(_) => ResultStatus::Damaged,
        };
        Self {
            step,
            status,
            summary: record.outcome.summary.clone(),
            folder: (status == ResultStatus::Done).then(|| store.object_path(record.output)),
            record: Some(record),
        }
    }

    fn planned(planned: &Planned<'a>, planner: &Planner, store: &Store) -> Result<Self> {
        if let Some(trace) = planned.trace()
            && let Some(record) = store.record(trace.key)?
        {
            return Ok(Self::finished(planned.step, record, store));
        }
        let resumes = planner.forecast(planned)?.resumes;
        let folder = planner.preview(planned)?;
        let status = if planned.state == State::Waits {
            ResultStatus::Waits
        } else if resumes.is_some() {
            ResultStatus::Unfinished
        } else {
            ResultStatus::NotRun
        };
        let reasons: Vec<String> = planned.reasons.iter().map(Reason::to_string).collect();
        Ok(Self {
            step: planned.step,
            status,
            summary: resumes.unwrap_or_else(|| reasons.join("; ")),
            record: None,
            folder,
        })
    }
}

/// The results of all steps of a pipeline, seen from one of them, the subject.
///
/// A pipeline may have several steps of one stage. The methods that take a stage mean the step of
/// that stage that is nearest to the subject, among the subject and all that it reads.
pub struct StepResults<'a> {
    /// An entry for each step, in the pipeline's order.
    results: Vec<StepResult<'a>>,
    /// The indices of the subject and of all steps that it reads, directly or not, nearest first.
    lineage: Vec<usize>,
}

impl<'a> StepResults<'a> {
    /// Looks up every step. The subject is by default the step that scores, or else the last one.
    pub fn of(pipeline: &'a Pipeline, store: &'a Store, subject: Option<&str>) -> Result<Self> {
        let subject = match subject {
            Some(name) => pipeline.position(name)?,
            None => default_subject(pipeline),
        };
        Ok(Self {
            results: look_up(pipeline, store)?,
            lineage: lineage(pipeline, subject),
        })
    }

    /// Returns the result of each step, in the pipeline's order.
    pub fn all(&self) -> &[StepResult<'a>] {
        &self.results
    }

    /// Returns the finished steps among the subject and all that it reads, in the pipeline's order.
    pub fn finished_lineage(&self) -> Vec<(&Step, &Record)> {
        let mut finished = Vec::new();
        for (index, result) in self.results.iter().enumerate() {
            if self.lineage.contains(&index)
                && let Some(record) = &result.record
            {
                finished.push((result.step, record));
            }
        }
        finished
    }

    /// Hashes again the tables of the subject and of all that it reads, and the model that the
    /// nearest `decode` step reads. It fails if one of those files has changed.
    pub fn require_intact(&self) -> Result<()> {
        for &index in &self.lineage {
            self.results[index].require_intact(is_table_or_json)?;
        }
        let decode = self.step(&stage::DECODE);
        if let Some((source, path)) = decode.and_then(|step| step.source_of("model")) {
            self.results[source].require_intact(|name| is_of_model(name, path))?;
        }
        Ok(())
    }

    /// Returns the nearest step of a stage.
    pub fn step(&self, stage: &StageKind) -> Option<&Step> {
        Some(self.nearest(stage)?.step)
    }

    /// Returns the record of the nearest step of a stage, if that step has finished.
    pub fn record(&self, stage: &StageKind) -> Option<&Record> {
        self.nearest(stage)?.record.as_ref()
    }

    /// Returns the folder of the nearest step of a stage, if the store has it.
    pub fn folder(&self, stage: &StageKind) -> Option<&Path> {
        self.nearest(stage)?.folder.as_deref()
    }

    /// Returns the path of an output of the nearest step of a stage, if the store has it.
    pub fn output(&self, stage: &StageKind, name: &str) -> Option<PathBuf> {
        let outputs = self.step(stage)?.stage.outputs();
        let output = outputs.iter().find(|output| output.name == name)?;
        Some(self.folder(stage)?.join(&output.path))
    }

    /// Returns the path of an input of the nearest step of a stage, if the store has it.
    pub fn input(&self, stage: &StageKind, input: &str) -> Option<PathBuf> {
        let (source, path) = self.step(stage)?.source_of(input)?;
        let folder = self.results[source].folder.as_ref()?;
        Some(folder.join(path))
    }

    /// Returns the metrics of the nearest training together with the nearest scores, as the store
    /// keeps them.
    pub fn training_and_score_metrics(&self) -> Metrics {
        let mut metrics = Metrics::new();
        for stage in [&stage::TRAIN, &stage::SCORE] {
            if let Some(record) = self.record(stage) {
                metrics.extend(record.outcome.metrics.clone());
            }
        }
        metrics
    }

    fn nearest(&self, stage: &StageKind) -> Option<&StepResult<'a>> {
        let mut nearest_first = self.lineage.iter().map(|index| &self.results[*index]);
        nearest_first.find(|result| result.step.is(stage))
    }
}

/// Returns the step of a stage that is nearest to the one that scores, among all that this reads.
pub fn nearest_step<'a>(pipeline: &'a Pipeline, stage: &StageKind) -> Option<&'a Step> {
    let nearest_first = lineage(pipeline, default_subject(pipeline)).into_iter();
    let mut steps = nearest_first.map(|index| &pipeline.steps[index]);
    steps.find(|step| step.is(stage))
}

/// Returns the index of the step named `score`, or else of the first that scores, or else of the
/// last.
fn default_subject(pipeline: &Pipeline) -> usize {
    if let Ok(index) = pipeline.position(stage::SCORE.name) {
        return index;
    }
    let steps = &pipeline.steps;
    let first_scoring = steps.iter().position(|step| step.stage.makes_scores());
    first_scoring.unwrap_or(steps.len() - 1)
}

/// Walks the graph breadth first, from `subject` towards the data.
fn lineage(pipeline: &Pipeline, subject: usize) -> Vec<usize> {
    let mut found = vec![subject];
    let mut visited = 0;
    while let Some(&index) = found.get(visited) {
        for source in sources(&pipeline.steps[index]) {
            if !found.contains(&source) {
                found.push(source);
            }
        }
        visited += 1;
    }
    found
}

fn sources(step: &Step) -> Vec<usize> {
    let mut indices = Vec::new();
    for input in step.stage.inputs() {
        if let Some((index, _)) = step.source_of(&input.name) {
            indices.push(index);
        }
    }
    indices.dedup();
    indices
}

fn look_up<'a>(pipeline: &'a Pipeline, store: &'a Store) -> Result<Vec<StepResult<'a>>> {
    if let Some(run) = pipeline.recorded()
        && let Some(results) = look_up_recorded(pipeline, run, store)?
    {
        return Ok(results);
    }
    let planner = Planner::new(pipeline, store, &Selection::default(), None)?;
    let plan = planner.plan()?;
    plan.iter()
        .map(|planned| StepResult::planned(planned, &planner, store))
        .collect()
}

/// Returns what an earlier run made, or `None` unless it finished every step.
fn look_up_recorded<'a>(
    pipeline: &'a Pipeline,
    run: &Run,
    store: &Store,
) -> Result<Option<Vec<StepResult<'a>>>> {
    let mut results = Vec::new();
    for step in &pipeline.steps {
        let Some(record) = store.result(run, &step.name)? else {
            return Ok(None);
        };
        results.push(StepResult::finished(step, record, store));
    }
    Ok(Some(results))
}

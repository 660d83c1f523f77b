//! What the store holds of each step of a pipeline.

use std::path::{Path, PathBuf};

use pipe_contract::Metrics;
use pipe_messages::Result;
use pipe_runner::{Pipeline, Planned, Planner, Reason, Selection, State, Step};
use pipe_stages::insight;
use pipe_store::{Presence, Record, Store};
use serde_json::{Value, json};

pub struct StepResults<'a> {
    pipeline: &'a Pipeline,
    /// For each step.
    held: Vec<Held>,
    /// The step that it is about, and then what it reads, nearest first.
    chain: Vec<usize>,
}

struct Held {
    status: &'static str,
    why: Vec<String>,
    record: Option<Record>,
    /// The output, or an unfinished training's newest snapshot.
    folder: Option<PathBuf>,
}

impl Held {
    fn finished(record: Record, store: &Store) -> Self {
        let (status, folder) = match store.presence(&record) {
            Presence::Whole => ("done", Some(store.object_path(record.output))),
            Presence::Collected => ("collected", None),
            Presence::Damaged(_) => ("damaged", None),
        };
        Self {
            status,
            why: Vec::new(),
            record: Some(record),
            folder,
        }
    }

    fn planned(planned: Planned, planner: &Planner, store: &Store) -> Result<Self> {
        let stored = planned
            .trace()
            .map(|trace| store.record(trace.key))
            .transpose()?
            .flatten();
        if let Some(record) = stored {
            return Ok(Self::finished(record, store));
        }
        let (saved, folder) = (
            planner.forecast(&planned)?.resumes,
            planner.preview(&planned)?,
        );
        let status = match planned.state {
            State::Waits => "waits",
            _ if saved.is_some() => "unfinished",
            _ => "not run",
        };
        let why = saved.map_or_else(
            || planned.reasons.iter().map(Reason::to_string).collect(),
            |saved| vec![saved],
        );
        Ok(Self {
            status,
            why,
            record: None,
            folder,
        })
    }
}

fn sources(step: &Step) -> Vec<usize> {
    let mut places: Vec<_> = step
        .stage
        .inputs()
        .iter()
        .filter_map(|input| Some(step.source_of(&input.name)?.0))
        .collect();
    places.dedup();
    places
}

impl<'a> StepResults<'a> {
    pub fn of(pipeline: &'a Pipeline, store: &Store, about: Option<&str>) -> Result<Self> {
        let scoring = || {
            pipeline
                .steps
                .iter()
                .position(|step| step.stage.makes_scores())
        };
        let usual = || {
            pipeline
                .position("score")
                .ok()
                .or_else(scoring)
                .unwrap_or(pipeline.steps.len() - 1)
        };
        let (mut chain, mut next) = (
            vec![about.map_or_else(|| Ok(usual()), |name| pipeline.position(name))?],
            0,
        );
        while let Some(place) = chain.get(next) {
            for source in sources(&pipeline.steps[*place]) {
                chain.extend((!chain.contains(&source)).then_some(source));
            }
            next += 1;
        }
        Ok(Self {
            pipeline,
            held: Self::held(pipeline, store)?,
            chain,
        })
    }

    fn held(pipeline: &Pipeline, store: &Store) -> Result<Vec<Held>> {
        if let Some(run) = pipeline.recorded() {
            let records = pipeline
                .steps
                .iter()
                .map(|step| store.result(run, &step.name));
            if let Some(records) = records.collect::<Result<Option<Vec<_>>>>()? {
                return Ok(records
                    .into_iter()
                    .map(|record| Held::finished(record, store))
                    .collect());
            }
        }
        let planner = Planner::new(pipeline, store, &Selection::default(), None)?;
        planner
            .plan()?
            .into_iter()
            .map(|planned| Held::planned(planned, &planner, store))
            .collect()
    }

    fn nearest(&self, stage: &str) -> Option<usize> {
        self.chain
            .iter()
            .copied()
            .find(|place| self.pipeline.steps[*place].kind.name == stage)
    }

    pub fn step(&self, stage: &str) -> Option<&Step> {
        Some(&self.pipeline.steps[self.nearest(stage)?])
    }

    pub fn record(&self, stage: &str) -> Option<&Record> {
        self.record_at(self.nearest(stage)?)
    }

    pub fn record_at(&self, place: usize) -> Option<&Record> {
        self.held[place].record.as_ref()
    }

    /// The step that it is about and all that it reads, in the pipeline's order.
    pub fn finished_chain(&self) -> impl Iterator<Item = (&str, &Record)> {
        let steps = self
            .pipeline
            .steps
            .iter()
            .enumerate()
            .filter(|(place, _)| self.chain.contains(place));
        steps.filter_map(|(place, step)| Some((step.name.as_str(), self.record_at(place)?)))
    }

    pub fn folder(&self, stage: &str) -> Option<&Path> {
        self.held[self.nearest(stage)?].folder.as_deref()
    }

    pub fn input(&self, stage: &str, input: &str) -> Option<PathBuf> {
        let (place, below) = self.step(stage)?.source_of(input)?;
        Some(self.held[place].folder.as_ref()?.join(below))
    }

    /// The training's metrics, and the scores.
    pub fn results(&self) -> Metrics {
        let records = ["train", "score"]
            .into_iter()
            .filter_map(|stage| self.record(stage));
        records
            .flat_map(|record| record.outcome.metrics.clone())
            .collect()
    }

    /// None until the training has finished, and once `gc` has taken its batches.
    pub fn flops(&self) -> Result<Option<f64>> {
        let count = || {
            let (train, model, batches) = (
                self.record("train")?,
                self.folder("train")?,
                self.folder("batch")?,
            );
            let (seed, updates) = (
                &train.document["settings"]["seed"],
                train.outcome.metrics.get("updates")?,
            );
            Some(insight::training_flops(
                model,
                batches,
                seed.as_u64()?,
                updates.as_u64()?,
            ))
        };
        count().transpose()
    }

    pub fn steps(&self) -> Vec<Value> {
        let describe = |(
            step,
            Held {
                status,
                why,
                record,
                ..
            },
        ): (&Step, &Held)| {
            let summary = record
                .as_ref()
                .map_or_else(|| why.join("; "), |record| record.outcome.summary.clone());
            json!({
                "name": step.name, "reads": sources(step), "status": status, "summary": summary,
                "seconds": record.as_ref().map(|record| record.seconds),
                "resumed": record.as_ref().map(|record| record.outcome.resumed),
                "bytes": record.as_ref().map(|record| record.files.bytes()),
            })
        };
        self.pipeline
            .steps
            .iter()
            .zip(&self.held)
            .map(describe)
            .collect()
    }
}

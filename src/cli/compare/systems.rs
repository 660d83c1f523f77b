use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use pipe_messages::{Error, Result};
use pipe_runner::{Family, Pipeline, is_pipeline_file};
use pipe_stages::Translated;
use pipe_store::Store;
use pipe_text::{Metric, Scorer};
use serde_json::Value;

use super::Compare;
use crate::cli::path::locate;
use crate::screen;
use pipe_app::CATALOGUE;

pub struct System {
    pub name: String,
    pub scorer: Scorer,
    /// Those that its pipeline scores by.
    pub metrics: Vec<Metric>,
    /// By dotted path. A file has none.
    pub settings: BTreeMap<String, Value>,
    pub published: BTreeMap<String, f64>,
    /// For each seed, which a file does not have.
    pub trainings: Vec<(Option<u64>, Translated)>,
}

impl Compare {
    pub(super) fn systems(&self, store: &Store) -> Result<Vec<System>> {
        let is_text = |name: &String| Path::new(name).is_file() && !is_pipeline_file(name);
        let describes_files = !self.scoring.is_default() || !self.references.is_empty();
        if describes_files && !self.systems.iter().any(is_text) {
            return Err(Error::usage(
                "--ref, --tokenize, --lowercase, --language and --evalb-params are for files",
            )
            .remedy(
                "a pipeline is scored by its own settings, which --set score.KEY=VALUE changes",
            ));
        }
        let mut systems = Vec::new();
        for name in &self.systems {
            if is_text(name) {
                systems.push(self.file(name)?);
                continue;
            }
            let split = name.rsplit_once(':').filter(|_| !Path::new(name).is_file());
            let pipeline = split.map_or(name.as_str(), |(pipeline, _)| pipeline);
            let mut family = CATALOGUE.load(pipeline, &self.overrides, store)?;
            family.smoke = self.smoke;
            let first = self.pipeline(
                name,
                (
                    pipeline,
                    split.map_or(family.first(), |(_, variant)| variant),
                ),
                &family,
                store,
            );
            let others = family
                .names()
                .skip(1)
                .filter(|_| self.systems.len() == 1 && split.is_none());
            let others = others.map(|variant| {
                self.pipeline(
                    &format!("{name}:{variant}"),
                    (pipeline, variant),
                    &family,
                    store,
                )
            });
            let found: Vec<_> = [first].into_iter().chain(others).collect();
            let has_results = found.iter().any(Result::is_ok);
            for system in found {
                match system {
                    Err(error) if has_results => screen::warning(format_args!("left out {error}")),
                    other => systems.push(other?),
                }
            }
        }
        Ok(systems)
    }

    fn file(&self, name: &str) -> Result<System> {
        if self.references.is_empty() {
            return Err(Error::usage(format!(
                "{name} is a file of translations, and there is no reference"
            ))
            .remedy("add --ref FILE"));
        }
        let hypotheses = self.scoring.read(Path::new(name))?;
        let mut references = vec![Vec::new(); hypotheses.len()];
        for path in &self.references {
            let lines = self.scoring.read(path)?;
            Scorer::check_counts(&hypotheses, &lines).map_err(|error| error.within(name))?;
            references
                .iter_mut()
                .zip(lines)
                .for_each(|(own, line)| own.push(line));
        }
        let trainings = vec![(
            None,
            Translated {
                sources: Vec::new(),
                hypotheses,
                references,
            },
        )];
        let (name, scorer) = (name.to_owned(), self.scoring.scorer()?);
        Ok(System {
            name,
            scorer,
            metrics: vec![Metric::Bleu],
            settings: BTreeMap::new(),
            published: BTreeMap::new(),
            trainings,
        })
    }

    fn pipeline(
        &self,
        name: &str,
        (given, variant): (&str, &str),
        family: &Family,
        store: &Store,
    ) -> Result<System> {
        let own = family.member(variant, None)?;
        let step = &own.steps[own.position(&self.step)?];
        let Some((scorer, metrics)) = pipe_stages::scoring_of(step.kind, &*step.stage) else {
            return Err(Error::usage(format!("{} is no `score` step", self.step))
                .remedy("name one with --step"));
        };
        let (mut trainings, mut failures) = (BTreeMap::new(), Vec::new());
        for seed in self.seeds_to_try(&own, store)? {
            let member = family.member(variant, seed)?;
            match self.translations(&member, store) {
                Ok(translated) => drop(trainings.insert(seed_of(&member), translated)),
                Err(error) => failures.push(
                    error
                        .within(name)
                        .remedy(self.command_for(given, variant, seed)),
                ),
            }
        }
        if let Some(error) = failures
            .into_iter()
            .next()
            .filter(|_| trainings.is_empty() || !self.seeds.is_empty())
        {
            return Err(error);
        }
        let trainings = trainings.into_iter().collect();
        Ok(System {
            name: name.to_owned(),
            scorer,
            metrics,
            settings: settings_of(&own),
            published: own.published().clone(),
            trainings,
        })
    }

    /// A run's id or a pin stands for one training.
    fn seeds_to_try(&self, pipeline: &Pipeline, store: &Store) -> Result<BTreeSet<Option<u64>>> {
        if !self.seeds.is_empty() {
            return Ok(self.seeds.iter().copied().map(Some).collect());
        }
        let tried = if pipeline.recorded().is_some() {
            BTreeSet::new()
        } else {
            pipeline.seeds_tried(store)?
        };
        Ok(tried.into_iter().map(Some).chain([None]).collect())
    }

    fn command_for(&self, pipeline: &str, variant: &str, seed: Option<u64>) -> String {
        let seed = seed
            .map(|seed| format!(" --seeds {seed}"))
            .unwrap_or_default();
        let alike = if self.smoke || !self.overrides.is_empty() {
            ", with the same --set and --smoke,"
        } else {
            ""
        };
        format!("`pipe run {pipeline} --variant {variant}{seed}`{alike} makes it")
    }

    fn translations(&self, pipeline: &Pipeline, store: &Store) -> Result<Translated> {
        let (place, below) = pipeline.steps[pipeline.position(&self.step)?]
            .source_of("translations")
            .expect("it scores");
        Translated::read(
            &locate(pipeline, store, &pipeline.steps[place].name)?
                .0
                .join(below),
        )
    }
}

fn seed_of(pipeline: &Pipeline) -> Option<u64> {
    pipeline
        .steps
        .iter()
        .rfind(|step| step.stage.is_seeded())?
        .stage
        .keyed_settings()["seed"]
        .as_u64()
}

/// Without the seeds, which have a column of their own.
fn settings_of(pipeline: &Pipeline) -> BTreeMap<String, Value> {
    let mut open: Vec<_> = pipeline
        .steps
        .iter()
        .map(|step| (step.name.clone(), step.stage.keyed_settings()))
        .collect();
    let mut leaves = BTreeMap::new();
    while let Some((path, value)) = open.pop() {
        match value {
            Value::Object(table) => open.extend(
                table
                    .into_iter()
                    .map(|(name, value)| (format!("{path}.{name}"), value)),
            ),
            leaf => drop(leaves.insert(path, leaf)),
        }
    }
    for step in &pipeline.steps {
        if step.stage.is_seeded() {
            leaves.remove(&format!("{}.seed", step.name));
        }
        for input in step.stage.inputs() {
            let (place, below) = step.source_of(&input.name).expect("every input is wired");
            let source = [pipeline.steps[place].name.as_str(), below].join("/");
            leaves.insert(
                format!("{}.inputs.{}", step.name, input.name),
                source.trim_end_matches('/').into(),
            );
        }
    }
    leaves
}

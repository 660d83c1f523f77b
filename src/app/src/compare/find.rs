//! Turns the names of pipelines, variants and files into systems, and reads their translations.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use pipe_messages::{Error, Result};
use pipe_runner::{Family, Pipeline, is_pipeline_file};
use pipe_stages::metrics::ScoreMetrics;
use pipe_stages::{Translated, scoring_of};
use pipe_store::Store;
use pipe_text::{Metric, Scorer};

use super::settings::flat_settings;
use super::system::{System, Training};
use crate::CATALOGUE;
use crate::results::{Located, locate};
use crate::score::{Content, drop_surplus_blank_lines};

/// Which systems to compare.
pub struct FindOptions {
    /// Each is a pipeline, `PIPELINE:VARIANT`, or a file of translations. The first is the
    /// baseline. If the only name is a pipeline, it stands for all its variants that have results.
    pub names: Vec<String>,
    /// Overrides of the form `STEP.KEY=VALUE`, which apply to every pipeline.
    pub overrides: Vec<String>,
    /// Whether to take the pipelines' smoke runs.
    pub smoke: bool,
    /// The seeds whose trainings to take. If it is empty, every seed that has results is taken.
    pub seeds: Vec<u64>,
    /// The name of the `score` step of each pipeline.
    pub score_step: String,
    /// The files of references that files of translations are scored against.
    pub references: Vec<PathBuf>,
    /// How files of translations are scored, if not in the default way.
    pub file_scorer: Option<Scorer>,
    /// What the files of translations and references hold.
    pub file_content: Content,
}

/// The systems that some names stand for.
#[derive(Default)]
pub struct FoundSystems {
    /// The baseline comes first.
    pub systems: Vec<System>,
    /// Why each variant that was not asked for by name, and has no results, was left out.
    pub left_out: Vec<Error>,
}

/// Reads the translations of the systems that `options` names.
pub fn find_systems(options: &FindOptions, store: &Store) -> Result<FoundSystems> {
    let has_file_options = options.file_scorer.is_some() || !options.references.is_empty();
    if has_file_options && !options.names.iter().any(|name| is_translation_file(name)) {
        return Err(Error::usage(
            "--ref, --tokenize, --lowercase, --language and --evalb-params are for files",
        )
        .remedy("a pipeline is scored by its own settings, which --set score.KEY=VALUE changes"));
    }
    // Each is read only once, since it may be a pipe.
    let mut reference_files = Vec::new();
    for path in &options.references {
        reference_files.push(options.file_content.read_reference(path)?);
    }
    let mut found = FoundSystems::default();
    for name in &options.names {
        if is_translation_file(name) {
            found
                .systems
                .push(system_of_file(name, reference_files.clone(), options)?);
            continue;
        }
        let variants = pipeline_systems(name, options, store)?;
        let any_has_results = variants.iter().any(Result::is_ok);
        for variant in variants {
            match variant {
                Ok(system) => found.systems.push(system),
                Err(error) if any_has_results => found.left_out.push(error),
                Err(error) => return Err(error),
            }
        }
    }
    Ok(found)
}

fn is_translation_file(name: &str) -> bool {
    // A pipe, such as the shell's `<(command)`, counts as a file.
    let path = Path::new(name);
    path.exists() && !path.is_dir() && !is_pipeline_file(name)
}

/// Reads a file of translations. `reference_files` has the lines of each reference.
fn system_of_file(
    name: &str,
    mut reference_files: Vec<Vec<String>>,
    options: &FindOptions,
) -> Result<System> {
    if reference_files.is_empty() {
        return Err(Error::usage(format!(
            "{name} is a file of translations, and there is no reference"
        ))
        .remedy("add --ref FILE"));
    }
    let mut hypotheses = options.file_content.read_file(Path::new(name))?;
    drop_surplus_blank_lines(reference_files.iter_mut().chain([&mut hypotheses]));
    let mut references = vec![Vec::new(); hypotheses.len()];
    for lines in reference_files {
        Scorer::check_counts(&hypotheses, &lines).map_err(|error| error.within(name))?;
        for (of_sentence, line) in references.iter_mut().zip(lines) {
            of_sentence.push(line);
        }
    }
    let text = Translated {
        sources: Vec::new(),
        hypotheses,
        references,
    };
    Ok(System {
        name: name.to_owned(),
        scorer: options.file_scorer.clone().unwrap_or_default(),
        metrics: vec![Metric::Bleu],
        settings: BTreeMap::new(),
        published: BTreeMap::new(),
        trainings: vec![Training {
            seed: None,
            text,
            extra: BTreeMap::new(),
        }],
    })
}

/// Returns, for each variant that `name` stands for, its system or why it has none.
fn pipeline_systems(
    name: &str,
    options: &FindOptions,
    store: &Store,
) -> Result<Vec<Result<System>>> {
    let mut family = CATALOGUE.load(name, &options.overrides, store)?;
    store.require_existing()?;
    family.smoke = options.smoke;
    let variant = family.chosen();
    let suffix = variant.map(|variant| format!(":{variant}"));
    let reader = VariantReader {
        pipeline: name
            .strip_suffix(&suffix.unwrap_or_default())
            .unwrap_or(name),
        family: &family,
        options,
        store,
    };
    let mut systems = vec![reader.system(name, variant.unwrap_or(family.first()))];
    if variant.is_none() && options.names.len() == 1 {
        for other in &family.names_with_points(store)?[1..] {
            systems.push(reader.system(&format!("{name}:{other}"), other));
        }
    }
    Ok(systems)
}

/// Reads the results of the variants of one pipeline.
struct VariantReader<'a> {
    /// The pipeline as the user named it.
    pipeline: &'a str,
    family: &'a Family,
    options: &'a FindOptions,
    store: &'a Store,
}

impl VariantReader<'_> {
    /// Returns one variant as the system `name`.
    fn system(&self, name: &str, variant: &str) -> Result<System> {
        let pipeline = self.family.member(variant, None)?;
        let step = &pipeline.steps[pipeline.position(&self.options.score_step)?];
        let Some(scoring) = scoring_of(step.kind, &*step.stage) else {
            return Err(Error::usage(format!("{} is not a `score` step", step.name))
                .remedy("name one with --step"));
        };
        Ok(System {
            name: name.to_owned(),
            scorer: scoring.scorer,
            metrics: scoring.metrics,
            trainings: self.trainings(name, variant, &pipeline)?,
            settings: flat_settings(&pipeline),
            published: pipeline.published().clone(),
        })
    }

    /// Returns the trainings that have results. It fails if there are none, or if a seed that was
    /// asked for has none.
    fn trainings(&self, name: &str, variant: &str, pipeline: &Pipeline) -> Result<Vec<Training>> {
        // The pipeline's own seed may also have been given by number, and should count once.
        let mut by_seed = BTreeMap::new();
        let mut first_failure = None;
        for seed in self.seeds_to_try(pipeline)? {
            let member = self.family.member(variant, seed)?;
            match self.locate_translations(&member) {
                Ok((located, table)) => {
                    located.require_intact(|name| name == table, self.store)?;
                    let text = Translated::read(&located.path.join(table))?;
                    let seed = training_seed(&member);
                    let extra = self.extra_scores(&member);
                    by_seed.insert(seed, Training { seed, text, extra });
                }
                Err(error) => {
                    let remedy = self.how_to_run(variant, seed);
                    first_failure.get_or_insert(error.within(name).remedy(remedy));
                }
            }
        }
        let needs_every_seed = !self.options.seeds.is_empty();
        if let Some(error) = first_failure
            && (by_seed.is_empty() || needs_every_seed)
        {
            return Err(error);
        }
        Ok(by_seed.into_values().collect())
    }

    /// Returns the user's own metrics that the `score` step recorded, if it has run.
    fn extra_scores(&self, pipeline: &Pipeline) -> BTreeMap<String, f64> {
        let located = locate(pipeline, self.store, &self.options.score_step).ok();
        match located.and_then(|located| located.record) {
            Some(record) => ScoreMetrics::of(&record.outcome).extra().0,
            None => BTreeMap::new(),
        }
    }

    /// Returns the seeds to look for results of. `None` stands for the pipeline's own seed.
    fn seeds_to_try(&self, pipeline: &Pipeline) -> Result<BTreeSet<Option<u64>>> {
        if !self.options.seeds.is_empty() {
            return Ok(self.options.seeds.iter().copied().map(Some).collect());
        }
        let mut seeds = BTreeSet::from([None]);
        // A run's id or a pin stands for one training.
        if pipeline.recorded().is_none() {
            seeds.extend(pipeline.seeds_tried(self.store)?.into_iter().map(Some));
        }
        Ok(seeds)
    }

    /// Returns the output that the pipeline's `score` step scores, and the name of its table.
    fn locate_translations<'p>(&self, pipeline: &'p Pipeline) -> Result<(Located, &'p str)> {
        let score_step = &pipeline.steps[pipeline.position(&self.options.score_step)?];
        let (source, table) = score_step
            .source_of("translations")
            .expect("a score step reads translations");
        let located = locate(pipeline, self.store, &pipeline.steps[source].name)?;
        Ok((located, table))
    }

    /// Returns the remedy for a training that has no results.
    fn how_to_run(&self, variant: &str, seed: Option<u64>) -> String {
        let mut command = format!("pipe run {} --variant {variant}", self.pipeline);
        if let Some(seed) = seed {
            command += &format!(" --seeds {seed}");
        }
        if self.options.smoke || !self.options.overrides.is_empty() {
            format!("`{command}`, with the same --set and --smoke, makes it")
        } else {
            format!("`{command}` makes it")
        }
    }
}

/// Returns the seed of the pipeline's last seeded step.
fn training_seed(pipeline: &Pipeline) -> Option<u64> {
    let step = pipeline.steps.iter().rfind(|step| step.stage.is_seeded())?;
    step.stage.keyed_settings()["seed"].as_u64()
}

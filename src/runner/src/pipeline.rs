use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use pipe_contract::{Settings, StageKind};
use pipe_hash::Digest;
use pipe_messages::{Error, Result, SettingError, words};
use pipe_store::{Run, RunStatus, Store};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::definition::Definition;
use crate::{Family, Step, graph};

/// What the file says of itself.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Header {
    /// One line, for `pipe list`.
    pub description: String,
    /// A pipeline whose tables these are merged into. Arrays replace, and `false` removes a table.
    pub extends: Option<String>,
    /// Shown before every run, such as a word on where the data comes from.
    pub notice: Option<String>,
    /// How many translations a run ends with.
    pub examples: usize,
    /// What a paper reports for these very settings, by metric. It is not inherited.
    pub published: BTreeMap<String, f64>,
}

impl Header {
    pub fn read(definition: &Definition) -> Result<Self> {
        match definition.tables.get("pipeline") {
            None => Ok(Self::default()),
            Some(Value::Object(table)) => Settings::new(table.clone())
                .finish()
                .map_err(|error| setting_error(definition, "pipeline", error)),
            Some(_) => Err(definition.error("pipeline", "expected a table")),
        }
    }

    pub fn forget(definition: &mut Definition, setting: &str) {
        definition
            .tables
            .get_mut("pipeline")
            .and_then(Value::as_object_mut)
            .map(|table| table.remove(setting));
    }
}

pub(crate) fn setting_error(definition: &Definition, table: &str, error: SettingError) -> Error {
    let parts = [table]
        .into_iter()
        .chain(error.path.iter().map(String::as_str))
        .filter(|part| !part.is_empty());
    let found = definition.error(
        &parts.collect::<Vec<_>>().join("."),
        words::printable(&error.problem),
    );
    Error {
        remedy: error.remedy,
        ..found
    }
}

#[derive(Clone)]
pub(crate) struct Identity {
    pub name: String,
    /// Tells apart pipelines of one name.
    pub lineage: String,
    pub overrides: Vec<String>,
    pub variant: Option<String>,
    /// If `--seeds` set it.
    pub seed: Option<u64>,
    pub smoke: bool,
    /// Set if an id or a pin named it, and nothing was overridden since.
    pub recorded: Option<Run>,
}

/// A [`Run::definition`].
#[derive(Serialize, Deserialize)]
struct Stored {
    lineage: String,
    #[serde(flatten)]
    definition: Definition,
}

/// A checked pipeline.
pub struct Pipeline {
    pub(crate) identity: Identity,
    header: Header,
    pub(crate) definition: Definition,
    /// Every step comes after those that it reads.
    pub steps: Vec<Step>,
}

impl Pipeline {
    pub(crate) fn new(
        identity: Identity,
        definition: Definition,
        stages: &'static [StageKind],
    ) -> Result<Self> {
        let header = Header::read(&definition)?;
        if header.extends.is_some() {
            return Err(definition.error("pipeline.extends", "only a pipeline file can set this"));
        }
        let steps = graph::build(&definition, stages)?;
        if steps.is_empty() {
            return Err(
                Error::usage(format!("the pipeline {} has no steps", identity.name)).remedy(
                    "add a table for each step, or `extends = \"multi30k\"` under [pipeline]",
                ),
            );
        }
        Ok(Self {
            identity,
            header,
            definition,
            steps,
        })
    }

    pub fn name(&self) -> &str {
        &self.identity.name
    }

    /// Unset for the base.
    pub fn variant(&self) -> Option<&str> {
        self.identity.variant.as_deref()
    }

    pub fn seed(&self) -> Option<u64> {
        self.identity.seed
    }

    /// Those that any run of this name has set, by `--seeds` or as a setting.
    pub fn seeds_tried(&self, store: &Store) -> Result<BTreeSet<u64>> {
        let runs = store
            .runs()?
            .into_iter()
            .filter(|run| run.pipeline == self.name());
        let seeded = || self.steps.iter().filter(|step| step.stage.is_seeded());
        Ok(runs
            .flat_map(|run| {
                seeded()
                    .filter_map(move |step| run.definition["tables"][&step.name]["seed"].as_u64())
            })
            .collect())
    }

    /// Which of its family it is: `one_head, seed 2`.
    pub fn label(&self) -> String {
        let seed = self
            .seed()
            .map(|seed| format!(", seed {seed}"))
            .unwrap_or_default();
        format!("{}{seed}", self.variant().unwrap_or(Family::BASE))
    }

    /// Differs between variants, seeds and overrides: `multi30k-base-seed-2`.
    pub(crate) fn folder_name(&self) -> String {
        let parts = [self.name().to_owned(), self.label()]
            .into_iter()
            .chain(self.changes())
            .collect::<Vec<_>>()
            .join(" ");
        let words = parts
            .split(|mark: char| !mark.is_alphanumeric() && !"_=.".contains(mark))
            .filter(|word| !["", "set"].contains(word));
        let name = words.collect::<Vec<_>>().join("-");
        if name.len() <= 200 {
            name
        } else {
            Digest::of(name).short()
        }
    }

    /// Each has its own latest run, which `gc` keeps and reruns are explained against.
    pub(crate) fn lineage(&self) -> String {
        match &self.identity {
            Identity {
                lineage,
                variant: None,
                seed: None,
                smoke: false,
                ..
            } => lineage.clone(),
            Identity { lineage, smoke, .. } => {
                format!("{lineage}\n{}\nsmoke {smoke}", self.label())
            }
        }
    }

    /// The run that an id or a pin stands for. Its results hold whatever has become of the user's files.
    pub fn recorded(&self) -> Option<&Run> {
        self.identity.recorded.as_ref()
    }

    pub fn description(&self) -> &str {
        &self.header.description
    }

    /// The flags that make it differ from its file.
    pub fn changes(&self) -> Vec<String> {
        let overrides = self
            .identity
            .overrides
            .iter()
            .map(|setting| format!("--set {setting}"));
        overrides
            .chain(self.identity.smoke.then(|| "--smoke".to_owned()))
            .collect()
    }

    pub fn notice(&self) -> Option<&str> {
        self.header.notice.as_deref()
    }

    pub fn published(&self) -> &BTreeMap<String, f64> {
        &self.header.published
    }

    pub fn examples(&self) -> usize {
        self.header.examples
    }

    pub fn position(&self, step: &str) -> Result<usize> {
        self.steps
            .iter()
            .position(|known| known.name == step)
            .ok_or_else(|| {
                Error::usage(format!(
                    "{} has no step `{}`",
                    self.name(),
                    words::printable(step)
                ))
                .remedy(words::suggest(
                    step,
                    self.steps.iter().map(|step| &step.name),
                ))
            })
    }

    /// A run that has not started. Its id follows from the settings and the digests of the user's files.
    pub(crate) fn to_run(&self, store: &Store, files: BTreeSet<Digest>) -> Run {
        let mut definition = self.definition.clone();
        let project = project_folder(store);
        definition.change_folders(|folder| portable(folder, &project));
        let Identity {
            name,
            lineage,
            overrides,
            variant,
            seed,
            smoke,
            ..
        } = &self.identity;
        Run {
            id: Digest::of_document(&(name, &definition.tables, files)).short(),
            pipeline: name.clone(),
            overrides: overrides.clone(),
            variant: variant.clone(),
            seed: *seed,
            smoke: *smoke,
            started: Store::now(),
            status: RunStatus::Running,
            steps: BTreeMap::new(),
            outputs: BTreeMap::new(),
            scores: BTreeMap::new(),
            // Only a folder whose name is not UTF-8 fails here, and then the id cannot stand for the pipeline.
            definition: serde_json::to_value(Stored {
                lineage: lineage.clone(),
                definition,
            })
            .unwrap_or_default(),
        }
    }

    pub(crate) fn restore(run: Run, store: &Store) -> Result<(Identity, Definition)> {
        let Stored {
            lineage,
            mut definition,
        } = serde_json::from_value(run.definition.clone()).map_err(|cause| {
            Error::usage(format!(
                "the stored pipeline of run {} is damaged: {cause}",
                run.id
            ))
        })?;
        let project = project_folder(store);
        definition.change_folders(|folder| project.join(folder));
        let Run {
            pipeline: name,
            overrides,
            variant,
            seed,
            smoke,
            ..
        } = run.clone();
        Ok((
            Identity {
                name,
                lineage,
                overrides,
                variant,
                seed,
                smoke,
                recorded: Some(run),
            },
            definition,
        ))
    }
}

/// Relative to the project's folder where it can be, so that the project and its store can move together.
pub(crate) fn portable(path: &Path, project: &Path) -> PathBuf {
    path.strip_prefix(project).unwrap_or(path).to_owned()
}

/// The folder that holds the store.
pub(crate) fn project_folder(store: &Store) -> PathBuf {
    let folder = store.root().parent().unwrap_or(store.root());
    fs::canonicalize(folder).unwrap_or_else(|_| folder.to_owned())
}

//! A pipeline whose settings and graph have been checked.

use std::collections::BTreeMap;

use pipe_contract::StageKind;
use pipe_messages::{Error, Result, words};
use pipe_store::Run;
use serde_json::{Map, Value};

use super::identity::{Identity, Unchecked};
use crate::definition::{Definition, HEADER_TABLE, Header};
use crate::graph::{self, Step};

/// One variant of a pipeline, with one seed, ready to be planned and run.
///
/// [`Catalogue::load`](crate::Catalogue::load) gives a [`Family`](crate::Family), whose members
/// these are.
pub struct Pipeline {
    pub(crate) identity: Identity,
    pub(crate) definition: Definition,
    header: Header,
    /// The steps. Each comes after those that it reads.
    pub steps: Vec<Step>,
}

impl Pipeline {
    /// Checks the settings, and connects the steps. The variants must have been removed.
    pub(crate) fn check(unchecked: &Unchecked, stages: &'static [StageKind]) -> Result<Self> {
        let Unchecked {
            identity,
            definition,
        } = unchecked;
        let header = Header::read(definition)?;
        // Reading a file removes its `extends`, so this one came from `--set` or a variant.
        if header.extends.is_some() {
            return Err(definition.error("pipeline.extends", "only a pipeline file can set this"));
        }
        let steps = graph::build(definition, stages)?;
        if steps.is_empty() {
            let message = format!("the pipeline {} has no steps", identity.name);
            let remedy = "add a table for each step, or `extends = \"multi30k\"` under [pipeline]";
            return Err(Error::usage(message).remedy(remedy));
        }
        Ok(Self {
            identity: identity.clone(),
            definition: definition.clone(),
            header,
            steps,
        })
    }

    /// Returns the name of the built-in pipeline, or the stem of the file's name.
    pub fn name(&self) -> &str {
        &self.identity.name
    }

    /// Returns the variant's name, unless this is the base.
    pub fn variant(&self) -> Option<&str> {
        self.identity.variant.as_deref()
    }

    /// Returns the seed, if `--seeds` set it.
    pub fn seed(&self) -> Option<u64> {
        self.identity.seed
    }

    /// Returns which member of its family this is, as in `one_head, seed 2`.
    pub fn label(&self) -> String {
        self.identity.label()
    }

    /// Returns a name for a file or a folder that differs between variants, seeds and overrides.
    pub fn folder_name(&self) -> String {
        self.identity.folder_name()
    }

    /// Returns the `--set` and `--smoke` flags that make the pipeline differ from its file.
    pub fn changes(&self) -> Vec<String> {
        self.identity.flags()
    }

    /// Returns the earlier run that this pipeline stands for, if an id or a pin named it. That
    /// run's results hold whatever has since become of the user's files.
    pub fn recorded(&self) -> Option<&Run> {
        self.identity.recorded.as_ref()
    }

    /// Returns the line that says what the pipeline does.
    pub fn description(&self) -> &str {
        &self.header.description
    }

    /// Returns whether a setting of the `[pipeline]` table was written in a pipeline that this one
    /// extends.
    pub fn inherits(&self, setting: &str) -> bool {
        let source_of = |path: &str| self.definition.origin(path).map(|origin| &origin.source);
        source_of(&format!("{HEADER_TABLE}.{setting}")) != source_of(HEADER_TABLE)
    }

    /// Returns a step's settings, with the defaults of all those that decide its output.
    pub fn settings_of(&self, step: &Step) -> Value {
        let table_of = |settings| Map::from_iter([(step.name.clone(), settings)]);
        let mut resolved = Definition {
            tables: table_of(self.definition.tables[&step.name].clone()),
            ..Definition::default()
        };
        resolved.merge_tables(table_of(step.stage.keyed_settings()));
        resolved.tables.remove(&step.name).unwrap_or_default()
    }

    /// Returns the message to show before every run.
    pub fn notice(&self) -> Option<&str> {
        self.header.notice.as_deref()
    }

    /// Returns the scores that a paper reports for exactly these settings, by metric.
    pub fn published(&self) -> &BTreeMap<String, f64> {
        &self.header.published
    }

    /// Returns how many example translations to print at the end of a run.
    pub fn examples(&self) -> usize {
        self.header.examples
    }

    /// Returns the index of the step of this name, or an error that suggests another name.
    pub fn position(&self, name: &str) -> Result<usize> {
        if let Some(index) = self.steps.iter().position(|step| step.name == name) {
            return Ok(index);
        }
        let message = format!("{} has no step `{}`", self.name(), words::printable(name));
        let known = self.steps.iter().map(|step| &step.name);
        Err(Error::usage(message).remedy(words::suggest(name, known)))
    }
}

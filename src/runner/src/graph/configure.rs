//! Makes a step from its table: finds its stage, and lets the stage check the settings.

use std::collections::BTreeMap;

use pipe_contract::{Settings, Stage, StageKind};
use pipe_messages::{Result, words};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::files::{Hidden, find_files};
use super::step::{Step, StepFile};
use crate::cluster::Resources;
use crate::definition::Definition;

/// The setting by which a step is imported from another pipeline. The catalogue has removed it
/// from every step that it imported.
pub const IMPORT_SETTING: &str = "pipeline";

/// Settings that every step accepts, whichever stage it runs.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CommonSettings {
    /// The stage that the step runs. If it is unset, the step's own name must be that of a stage.
    stage: Option<String>,
    /// Where the step's inputs come from, each as `STEP` or `STEP:OUTPUT`, for example
    /// `{ model = "train:best" }`. An input that is not listed reads the step that usually makes
    /// it.
    inputs: BTreeMap<String, String>,
    /// What the step's job asks Slurm for under `--executor slurm`. Changing it reruns nothing.
    resources: Resources,
}

/// Returns the step that a table describes. It has no edges yet.
pub fn configure_step(
    definition: &Definition,
    stages: &'static [StageKind],
    name: &str,
    table: &Value,
) -> Result<Step> {
    if !words::is_name(name) {
        return Err(definition.error(name, "a step's name has only letters, digits, `_` and `-`"));
    }
    let Value::Object(table) = table else {
        let error = definition.error(name, "expected a table");
        return Err(error.remedy("a setting belongs under a step, such as [train]"));
    };
    if table.contains_key(IMPORT_SETTING) {
        let problem = "expected a string, in a file and outside its variants";
        return Err(definition.error(&format!("{name}.{IMPORT_SETTING}"), problem));
    }

    let locate = |mistake| definition.setting_error(name, mistake);
    let mut settings = Settings::new(table.clone());
    let common: CommonSettings = settings.take().map_err(locate)?;
    settings.input_names = common.inputs.keys().cloned().collect();
    let kind = find_stage(definition, stages, name, common.stage.as_deref())?;
    let stage = (kind.configure)(settings).map_err(locate)?;

    Ok(Step {
        name: name.to_owned(),
        kind,
        files: find_step_files(definition, name, stage.as_ref()),
        stage,
        resources: common.resources,
        written_inputs: common.inputs,
        edges: Vec::new(),
        inherited: Map::new(),
    })
}

/// Returns the stage that a step's `stage` setting names, or else the one that it is named after.
fn find_stage(
    definition: &Definition,
    stages: &'static [StageKind],
    step: &str,
    stage_setting: Option<&str>,
) -> Result<&'static StageKind> {
    let wanted = stage_setting.unwrap_or(step);
    if let Some(kind) = stages.iter().find(|kind| kind.name == wanted) {
        return Ok(kind);
    }
    let suggestion = words::suggest(wanted, stages.iter().map(|kind| kind.name));
    if stage_setting.is_some() {
        let problem = format!("unknown stage {wanted:?}");
        let error = definition.error(&format!("{step}.stage"), problem);
        Err(error.remedy(suggestion))
    } else {
        let error = definition.error(step, "no stage has this name");
        Err(error.remedy(format!("{suggestion} Or set `stage`")))
    }
}

/// Expands the folders and patterns among a stage's local files.
fn find_step_files(definition: &Definition, step: &str, stage: &dyn Stage) -> Vec<StepFile> {
    let hidden = if stage.runs_programs() {
        Hidden::Included
    } else {
        Hidden::Skipped
    };
    let mut files = Vec::new();
    for declared in stage.local_files() {
        let folder = definition.folder_of(&format!("{step}.{}", declared.setting));
        for found in find_files(&folder, &declared.written, hidden) {
            if declared.is_optional && !found.path.exists() {
                continue;
            }
            files.push(StepFile {
                declared: declared.clone(),
                found,
            });
        }
    }
    files
}

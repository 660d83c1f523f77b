//! Finds the step that each input reads, from the `inputs` table or the stage's defaults.

use std::collections::BTreeSet;

use pipe_contract::Input;
use pipe_messages::{Error, Result, words};

use super::step::Step;
use crate::definition::Definition;

/// An input, with the name of the step that it reads.
pub struct Reference {
    /// The stage's declaration of the input.
    pub input: Input,
    /// The name of the step that it reads, which exists.
    pub source: String,
    /// The name of the output that it reads, if the `inputs` table gives one.
    pub written_output: Option<String>,
}

/// Returns a reference for each input of `step`, to one of the `steps`.
pub fn resolve(definition: &Definition, steps: &[Step], step: &Step) -> Result<Vec<Reference>> {
    let inputs = step.stage.inputs();
    check_inputs_table(definition, step, &inputs)?;

    let mut references = Vec::new();
    for input in inputs {
        let (source, output) = match step.written_inputs.get(&input.slot) {
            Some(written) => Input::split_reference(written),
            None if input.is_optional && !has_default_source(steps, &input) => continue,
            None => (default_source(steps, &input), None),
        };
        if !steps.iter().any(|step| step.name == source) {
            return Err(missing_source(definition, steps, step, &input, source));
        }
        references.push(Reference {
            source: source.to_owned(),
            written_output: output.map(str::to_owned),
            input,
        });
    }
    Ok(references)
}

/// Returns the dotted path of the setting that says where an input comes from.
pub fn setting_path(step: &Step, input: &Input) -> String {
    match &input.setting {
        Some(setting) => format!("{}.{setting}", step.name),
        None => slot_path(step, &input.slot),
    }
}

fn slot_path(step: &Step, slot: &str) -> String {
    format!("{}.inputs.{slot}", step.name)
}

/// Checks a step's `inputs` table against the inputs that its stage declares.
fn check_inputs_table(definition: &Definition, step: &Step, inputs: &[Input]) -> Result<()> {
    let known_slots: BTreeSet<&String> = inputs.iter().map(|input| &input.slot).collect();
    for slot in step.written_inputs.keys() {
        if !known_slots.contains(slot) {
            let error = definition.error(&slot_path(step, slot), "unknown input");
            return Err(error.remedy(words::suggest(slot, known_slots)));
        }
    }
    for (slot, written) in &step.written_inputs {
        let inputs_in_slot = inputs.iter().filter(|input| input.slot == *slot).count();
        let (_, output) = Input::split_reference(written);
        if inputs_in_slot > 1 && output.is_some() {
            let problem = "this input reads several outputs of a step";
            let error = definition.error(&slot_path(step, slot), problem);
            return Err(error.remedy("name only the step"));
        }
    }
    Ok(())
}

/// Returns whether any step is of a stage that the input reads by default.
fn has_default_source(steps: &[Step], input: &Input) -> bool {
    let is_default = |step: &Step| {
        input
            .default_steps
            .iter()
            .any(|name| step.kind.name == name)
    };
    steps.iter().any(is_default)
}

/// Returns the name of the step that an input reads if the user names none.
///
/// That is a step with one of the default names, or else the only step of such a stage. If there
/// is neither, it is the first default name, for the caller to report as missing.
fn default_source<'a>(steps: &'a [Step], input: &'a Input) -> &'a str {
    for name in &input.default_steps {
        if steps.iter().any(|step| step.name == *name) {
            return name;
        }
    }
    for name in &input.default_steps {
        let of_stage: Vec<&Step> = steps.iter().filter(|step| step.kind.name == name).collect();
        match of_stage[..] {
            [] => continue,
            [only] => return &only.name,
            // The user has to choose among several.
            _ => break,
        }
    }
    &input.default_steps[0]
}

fn missing_source(
    definition: &Definition,
    steps: &[Step],
    step: &Step,
    input: &Input,
    source: &str,
) -> Error {
    let is_named_by_user = step.written_inputs.contains_key(&input.slot) || input.setting.is_some();
    let remedy = if is_named_by_user {
        words::suggest(source, steps.iter().map(|step| &step.name))
    } else {
        let slot = &input.slot;
        format!("add that step, or name another with `inputs = {{ {slot} = \"STEP\" }}`")
    };
    let problem = format!("there is no step `{}`", words::printable(source));
    let error = definition.error(&setting_path(step, input), problem);
    error.remedy(remedy)
}

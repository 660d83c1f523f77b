//! Chooses the output that an input reads, and checks that the two fit.

use pipe_contract::{Input, Output};
use pipe_messages::{Error, Result, words};

use super::references::{Reference, setting_path};
use super::step::{Edge, Step};
use crate::definition::Definition;

/// Returns the edge for one input of `step`. The `steps` must be in their final order.
pub fn connect(
    definition: &Definition,
    steps: &[Step],
    step: &Step,
    reference: &Reference,
) -> Result<Edge> {
    let input = &reference.input;
    let source = steps.iter().position(|step| step.name == reference.source);
    let source = source.expect("a reference names a step that exists");
    let mut output = choose_output(&steps[source], reference)
        .map_err(|error| definition.locate(&setting_path(step, input), error))?;
    check_capacity(definition, step, reference, &output)?;
    if input.kind == Input::ANY {
        // Nothing says which files such a step needs, so it may read the whole folder.
        output.only = &[];
    }
    Ok(Edge {
        input: input.name.clone(),
        source,
        output,
    })
}

/// Returns the output that the user or the stage has named, or else the first of the right kind.
fn choose_output(source: &Step, reference: &Reference) -> Result<Output> {
    let input = &reference.input;
    let candidates = outputs_of_kind(source, input.kind);
    let source = &source.name;
    if candidates.is_empty() {
        let error = Error::usage(format!("`{source}` makes no {}", input.kind));
        if input.setting.is_some() {
            return Err(error);
        }
        let stages = input.default_steps.join("` or `");
        let remedy = format!("that comes from a `{stages}` step that is set up for it");
        return Err(error.remedy(remedy));
    }

    let written = reference.written_output.as_ref();
    if let Some(name) = written.or(input.default_output.as_ref()) {
        if let Some(output) = candidates.iter().find(|output| output.name == *name) {
            return Ok(output.clone());
        }
        let shown = words::printable(name);
        let message = format!("`{source}` has no {} named `{shown}`", input.kind);
        let known = candidates.iter().map(|output| &output.name);
        return Err(Error::usage(message).remedy(words::suggest(name, known)));
    }

    if let Some(output) = candidates.iter().find(|output| !output.needs_naming) {
        return Ok(output.clone());
    }
    let remedy = format!("name one, as in {source}:{}", candidates[0].name);
    Err(Error::usage(format!("`{source}` has several outputs")).remedy(remedy))
}

/// Returns those outputs of a step that an input of the given kind can read.
fn outputs_of_kind(step: &Step, kind: &str) -> Vec<Output> {
    let mut outputs = step.stage.outputs();
    if kind != Input::ANY {
        outputs.retain(|output| output.kind == kind);
    } else if outputs.is_empty() {
        let whole_folder = Output::new("", Input::ANY, "");
        outputs.push(whole_folder);
    }
    outputs
}

/// Fails if the input wants more items, such as checkpoints, than the output keeps.
fn check_capacity(
    definition: &Definition,
    step: &Step,
    reference: &Reference,
    output: &Output,
) -> Result<()> {
    let Reference { input, source, .. } = reference;
    if let Some(wants) = input.wants
        && let Some(keeps) = output.keeps
        && wants.count > keeps.count
    {
        let problem = format!(
            "wants {} {}, and `{source}` keeps {}",
            wants.count, input.kind, keeps.count
        );
        let error = definition.error(&format!("{}.{}", step.name, wants.setting), problem);
        return Err(error.remedy(format!("lower it, or raise {source}.{}", keeps.setting)));
    }
    Ok(())
}

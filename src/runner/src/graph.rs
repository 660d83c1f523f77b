//! Turns a definition into ordered steps, and finds every mistake that can be found without running one.

use std::collections::BTreeMap;

use pipe_contract::{Input, LocalFile, Output, Settings, Stage, StageKind};
use pipe_messages::{Result, words};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::Resources;
use crate::definition::Definition;
use crate::pipeline::setting_error;
use crate::{FoundFile, find_files};

pub struct Step {
    pub name: String,
    pub kind: &'static StageKind,
    pub stage: Box<dyn Stage>,
    pub(crate) resources: Resources,
    pub(crate) wires: Vec<Wire>,
    pub(crate) files: Vec<(LocalFile, FoundFile)>,
}

/// One input, and the output that feeds it.
pub(crate) struct Wire {
    pub input: String,
    /// The feeding step's place in the pipeline.
    pub from: usize,
    pub output: Output,
}

impl Step {
    /// Returns whether the step runs the given stage.
    pub fn is(&self, stage: &StageKind) -> bool {
        self.kind.name == stage.name
    }

    /// The place of the step that feeds an input, and the path of that output below its folder.
    pub fn source_of(&self, input: &str) -> Option<(usize, &str)> {
        self.wires
            .iter()
            .find(|wire| wire.input == input)
            .map(|wire| (wire.from, wire.output.path.as_str()))
    }
}

/// What any step takes, whatever its stage.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Reserved {
    /// The step's own name if unset.
    stage: Option<String>,
    /// By input, STEP or STEP:OUTPUT.
    inputs: BTreeMap<String, String>,
    /// What it asks of a cluster. Not keyed.
    resources: Resources,
}

/// An input, the name of its step, and the name of its output if `inputs` gives one.
type Reference = (Input, String, Option<String>);

pub fn build(definition: &Definition, stages: &'static [StageKind]) -> Result<Vec<Step>> {
    let tables = definition
        .tables
        .iter()
        .filter(|(name, _)| *name != "pipeline");
    let mut drafts: Vec<_> = tables
        .map(|(name, table)| configure(definition, stages, name, table))
        .collect::<Result<_>>()?;
    let rank = |step: &Step| stages.iter().position(|kind| kind.name == step.kind.name);
    drafts.sort_by_key(|(step, _)| (rank(step), step.name.clone()));
    let (mut steps, written): (Vec<_>, Vec<_>) = drafts.into_iter().unzip();
    let mut references = BTreeMap::new();
    for (step, written) in steps.iter().zip(written) {
        references.insert(
            step.name.clone(),
            resolve(definition, &steps, step, &written)?,
        );
    }

    let mut order = Vec::new();
    steps.iter().try_for_each(|step| {
        visit(
            definition,
            &references,
            &step.name,
            &mut Vec::new(),
            &mut order,
        )
    })?;
    steps.sort_by_key(|step| order.iter().position(|name| *name == step.name));
    for index in 0..steps.len() {
        let wires = references[&steps[index].name]
            .iter()
            .map(|input| connect(definition, &steps, &steps[index], input));
        steps[index].wires = wires.collect::<Result<_>>()?;
    }
    Ok(steps)
}

fn configure(
    definition: &Definition,
    stages: &'static [StageKind],
    name: &str,
    table: &Value,
) -> Result<(Step, BTreeMap<String, String>)> {
    if !words::is_name(name) {
        return Err(definition.error(name, "a step's name has only letters, digits, `_` and `-`"));
    }
    let Value::Object(table) = table else {
        return Err(definition
            .error(name, "expected a table")
            .remedy("a setting belongs under a step, such as [train]"));
    };
    if table.contains_key("pipeline") {
        return Err(definition.error(
            &format!("{name}.pipeline"),
            "expected a string, in a file and outside its variants",
        ));
    }
    let mut settings = Settings::new(table.clone());
    let reserved: Reserved = settings
        .take()
        .map_err(|error| setting_error(definition, name, error))?;
    settings.input_names = reserved.inputs.keys().cloned().collect();
    let wanted = reserved.stage.as_deref().unwrap_or(name);
    let kind = stages
        .iter()
        .find(|kind| kind.name == wanted)
        .ok_or_else(|| {
            let nearest = words::suggest(wanted, stages.iter().map(|kind| kind.name));
            match reserved.stage {
                Some(_) => definition
                    .error(
                        &format!("{name}.stage"),
                        format!("unknown stage {wanted:?}"),
                    )
                    .remedy(nearest),
                None => definition
                    .error(name, "no stage has this name")
                    .remedy(format!("{nearest} Or set `stage`")),
            }
        })?;
    let stage =
        (kind.configure)(settings).map_err(|error| setting_error(definition, name, error))?;
    let locate = |file: LocalFile| {
        let origin = definition.origin(&format!("{name}.{}", file.setting));
        let found = find_files(
            &origin
                .map(|origin| origin.folder.clone())
                .unwrap_or_default(),
            &file.written,
        );
        found.into_iter().map(move |found| (file.clone(), found))
    };
    let files = stage.local_files().into_iter().flat_map(locate).collect();
    Ok((
        Step {
            name: name.to_owned(),
            kind,
            stage,
            resources: reserved.resources,
            wires: Vec::new(),
            files,
        },
        reserved.inputs,
    ))
}

/// Finds the step that each input reads.
fn resolve(
    definition: &Definition,
    steps: &[Step],
    step: &Step,
    written: &BTreeMap<String, String>,
) -> Result<Vec<Reference>> {
    let inputs = step.stage.inputs();
    let error = |slot: &str, problem: String| {
        definition.error(&format!("{}.inputs.{slot}", step.name), problem)
    };
    if let Some(slot) = written
        .keys()
        .find(|slot| inputs.iter().all(|input| input.slot != **slot))
    {
        let slots: std::collections::BTreeSet<_> = inputs.iter().map(|input| &input.slot).collect();
        return Err(error(slot, "unknown input".to_owned()).remedy(words::suggest(slot, slots)));
    }
    let is_shared = |slot: &str| inputs.iter().filter(|input| input.slot == slot).count() > 1;
    if let Some((slot, _)) = written
        .iter()
        .find(|(slot, text)| text.contains(':') && is_shared(slot))
    {
        return Err(error(
            slot,
            "this input reads several outputs of a step".to_owned(),
        )
        .remedy("name only the step"));
    }
    let resolve = |input: Input| {
        let (from, output) = match written.get(&input.slot) {
            Some(text) => text
                .split_once(':')
                .map_or((text.as_str(), None), |(from, output)| (from, Some(output))),
            None => (
                default_step(steps, &input).unwrap_or(&input.default_steps[0]),
                None,
            ),
        };
        if steps.iter().all(|step| step.name != from) {
            let remedy = match written.contains_key(&input.slot) || input.setting.is_some() {
                true => words::suggest(from, steps.iter().map(|step| &step.name)),
                false => format!(
                    "add that step, or name another with `inputs = {{ {} = \"STEP\" }}`",
                    input.slot
                ),
            };
            let problem = format!("there is no step `{}`", words::printable(from));
            return Err(definition
                .error(&setting_of(step, &input), problem)
                .remedy(remedy));
        }
        let (from, output) = (from.to_owned(), output.map(str::to_owned));
        Ok((input, from, output))
    };
    inputs.into_iter().map(resolve).collect()
}

/// The dotted path of what says where an input comes from.
fn setting_of(step: &Step, input: &Input) -> String {
    format!(
        "{}.{}",
        step.name,
        input
            .setting
            .clone()
            .unwrap_or_else(|| format!("inputs.{}", input.slot))
    )
}

/// The step of the default name, or else the only step of that stage.
fn default_step<'a>(steps: &'a [Step], input: &Input) -> Option<&'a str> {
    let by_name = input
        .default_steps
        .iter()
        .find_map(|name| steps.iter().find(|step| step.name == *name));
    let by_stage = || {
        let of_stage = |name: &String| {
            steps
                .iter()
                .filter(|step| step.kind.name == *name)
                .collect::<Vec<_>>()
        };
        input
            .default_steps
            .iter()
            .map(of_stage)
            .find(|found| !found.is_empty())
            .filter(|found| found.len() == 1)
    };
    by_name
        .or_else(|| by_stage().map(|found| found[0]))
        .map(|step| step.name.as_str())
}

fn visit(
    definition: &Definition,
    references: &BTreeMap<String, Vec<Reference>>,
    name: &str,
    trail: &mut Vec<String>,
    order: &mut Vec<String>,
) -> Result<()> {
    if let Some(start) = trail.iter().position(|earlier| earlier == name) {
        let cycle = format!("a cycle: {} -> {name}", trail[start..].join(" -> "));
        return Err(definition
            .error(&format!("{name}.inputs"), cycle)
            .remedy("no step can read what depends on it"));
    }
    if order.iter().all(|done| done != name) {
        trail.push(name.to_owned());
        references[name]
            .iter()
            .try_for_each(|(_, from, _)| visit(definition, references, from, trail, order))?;
        order.extend(trail.pop());
    }
    Ok(())
}

fn connect(
    definition: &Definition,
    steps: &[Step],
    step: &Step,
    (input, source, written): &Reference,
) -> Result<Wire> {
    let from = steps
        .iter()
        .position(|step| step.name == *source)
        .expect("references were resolved");
    let mut outputs = steps[from].stage.outputs();
    outputs.retain(|output| [output.kind, Input::ANY].contains(&input.kind));
    if outputs.is_empty() && input.kind == Input::ANY {
        outputs.push(Output::new("", Input::ANY, ""));
    }
    let wanted = written.as_ref().or(input.default_output.as_ref());
    let Some(output) = outputs
        .iter()
        .find(|output| wanted.map_or(!output.needs_naming, |name| output.name == *name))
    else {
        let error = |problem| definition.error(&setting_of(step, input), problem);
        return Err(match wanted.filter(|_| !outputs.is_empty()) {
            Some(name) => error(format!(
                "`{source}` has no {} named `{}`",
                input.kind,
                words::printable(name)
            ))
            .remedy(words::suggest(
                name,
                outputs.iter().map(|output| &output.name),
            )),
            None if !outputs.is_empty() => error(format!("`{source}` has several outputs"))
                .remedy(format!("name one, as in {source}:{}", outputs[0].name)),
            None if input.setting.is_some() => error(format!("`{source}` makes no {}", input.kind)),
            None => error(format!("`{source}` makes no {}", input.kind)).remedy(format!(
                "that comes from a `{}` step that is set up for it",
                input.default_steps.join("` or `")
            )),
        });
    };
    if let Some((wants, keeps)) = input
        .wants
        .zip(output.keeps)
        .filter(|(wants, keeps)| wants.count > keeps.count)
    {
        let problem = format!(
            "wants {} {}, and `{source}` keeps {}",
            wants.count, input.kind, keeps.count
        );
        return Err(definition
            .error(&format!("{}.{}", step.name, wants.setting), problem)
            .remedy(format!("lower it, or raise {source}.{}", keeps.setting)));
    }
    // What reads anything may look at all of a folder.
    let only = if input.kind == Input::ANY {
        &[]
    } else {
        output.only
    };
    Ok(Wire {
        input: input.name.clone(),
        from,
        output: Output {
            only,
            ..output.clone()
        },
    })
}

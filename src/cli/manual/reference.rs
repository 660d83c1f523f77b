//! `docs/reference.md`: the commands from their parser, and the settings from their schema.

use clap::{Arg, Command};
use pipe_runner::Catalogue;
use serde_json::Value;

pub fn write(command: &Command, catalogue: &Catalogue) -> String {
    let mut parts = vec![
        "# Reference\n\n`pipe manual` writes this page from the code.\n\n## Commands\n\nEvery command takes:"
            .to_owned(),
        arguments(command),
    ];
    for own in command.get_subcommands().filter(|own| !own.is_hide_set()) {
        let about = own.get_about().map(ToString::to_string).unwrap_or_default();
        parts.push(format!(
            "### `pipe {}`\n\n{about}.\n\n{}",
            own.get_name(),
            arguments(own)
        ));
    }
    parts.push("## Settings".to_owned());
    let schema = catalogue.schema();
    for name in ["pipeline", "every-step"]
        .into_iter()
        .chain(catalogue.stages.iter().map(|kind| kind.name))
    {
        let own = &schema["definitions"][name];
        let title = if name == "every-step" {
            "Every step".to_owned()
        } else {
            format!("`[{name}]`")
        };
        let rows = settings("", own).concat();
        parts.push(format!(
            "### {title}\n\n{}\n\n| setting | default | |\n| --- | --- | --- |\n{}",
            description(own),
            rows.trim_end()
        ));
    }
    parts.join("\n\n")
}

fn row(name: &str, default: Option<String>, meaning: &str, choices: &[String]) -> String {
    let choices = choices
        .iter()
        .map(|choice| format!("`{choice}`"))
        .collect::<Vec<_>>()
        .join(", ");
    let choices = if choices.is_empty() {
        choices
    } else {
        format!(" ({choices})")
    };
    let meaning = format!("{}{choices}", meaning.trim_end_matches('.')).replace('|', "\\|");
    format!(
        "| `{name}` | {} | {} |\n",
        default
            .map(|value| format!("`{value}`"))
            .unwrap_or_default(),
        meaning.trim()
    )
}

fn arguments(command: &Command) -> String {
    let describe = |argument: &Arg| {
        let takes_value = argument.get_action().takes_values();
        let value = argument
            .get_value_names()
            .map(|names| names[0].to_string())
            .filter(|_| takes_value);
        let name = [argument.get_long().map(|long| format!("--{long}")), value]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>();
        let default = argument
            .get_default_values()
            .first()
            .map(|value| value.display().to_string());
        let choices = argument
            .get_possible_values()
            .into_iter()
            .filter(|_| takes_value);
        let choices: Vec<_> = choices.map(|choice| choice.get_name().to_owned()).collect();
        row(
            &name.join(" "),
            default,
            &argument
                .get_help()
                .map(ToString::to_string)
                .unwrap_or_default(),
            &choices,
        )
    };
    let rows: String = command
        .get_arguments()
        .filter(|argument| !argument.is_hide_set())
        .map(describe)
        .collect();
    format!("| argument | default | |\n| --- | --- | --- |\n{rows}")
        .trim_end()
        .to_owned()
}

fn description(schema: &Value) -> String {
    schema["description"]
        .as_str()
        .unwrap_or_default()
        .replace('\n', " ")
}

/// The schema itself, and those that it offers or holds as items.
fn alternatives(schema: &Value) -> Vec<&Value> {
    let offered = ["anyOf", "oneOf"]
        .into_iter()
        .filter_map(|name| schema[name].as_array())
        .flatten();
    [schema]
        .into_iter()
        .chain(offered.chain(schema.get("items")).flat_map(alternatives))
        .collect()
}

fn settings(prefix: &str, table: &Value) -> Vec<String> {
    let mut rows = Vec::new();
    for (name, own) in alternatives(table)
        .into_iter()
        .filter_map(|own| own["properties"].as_object())
        .flatten()
    {
        let values = alternatives(own).into_iter().flat_map(|own| {
            own["enum"]
                .as_array()
                .into_iter()
                .flatten()
                .chain(own.get("const"))
        });
        let choices: Vec<_> = values
            .filter_map(|value| Some(value.as_str()?.to_owned()))
            .collect();
        let default = own
            .get("default")
            .filter(|value| !value.is_object())
            .map(Value::to_string);
        rows.push(row(
            &format!("{prefix}{name}"),
            default,
            &description(own),
            &choices,
        ));
        rows.extend(settings(&format!("{prefix}{name}."), own));
        // A corpus's dev and test sets have the settings of its training sets.
        if !["dev", "test"].contains(&name.as_str()) {
            rows.extend(settings(
                &format!("{prefix}{name}.NAME."),
                &own["additionalProperties"],
            ));
        }
    }
    rows
}

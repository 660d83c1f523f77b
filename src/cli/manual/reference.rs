//! Writes `docs/reference.md`: the commands from their parser, and the settings from their schema.

use clap::{Arg, Command};
use pipe_runner::Catalogue;
use serde_json::Value;

/// A corpus's dev and test sets have the same settings as its training sets, so the reference lists
/// those only once.
const TABLES_LISTED_ELSEWHERE: [&str; 2] = ["dev", "test"];

/// One argument or setting.
struct Row {
    name: String,
    default: Option<String>,
    meaning: String,
    /// The values that it can take, if they are few.
    choices: Vec<String>,
}

/// Returns the whole page.
pub fn markdown(program: &Command, catalogue: &Catalogue) -> String {
    let mut blocks = vec![
        "# Reference".to_owned(),
        "`pipe manual` writes this page from the code.".to_owned(),
        "## Commands".to_owned(),
        "Every command takes:".to_owned(),
        arguments_table(program),
    ];
    for command in program.get_subcommands() {
        if !command.is_hide_set() {
            blocks.push(command_section(command));
        }
    }

    blocks.push("## Settings".to_owned());
    let schema = catalogue.schema();
    let definitions = &schema["definitions"];
    blocks.push(settings_section("`[pipeline]`", &definitions["pipeline"]));
    blocks.push(settings_section("Every step", &definitions["every-step"]));
    for stage in catalogue.stages {
        let title = format!("`[{}]`", stage.name);
        blocks.push(settings_section(&title, &definitions[stage.name]));
    }
    blocks.join("\n\n")
}

fn command_section(command: &Command) -> String {
    let name = command.get_name();
    let about = command.get_about().cloned().unwrap_or_default();
    format!(
        "### `pipe {name}`\n\n{about}.\n\n{}",
        arguments_table(command)
    )
}

fn arguments_table(command: &Command) -> String {
    let shown = command.get_arguments().filter(|one| !one.is_hide_set());
    let rows: Vec<Row> = shown.map(argument_row).collect();
    table("argument", &rows)
}

fn argument_row(argument: &Arg) -> Row {
    let mut name_parts = Vec::new();
    let mut choices = Vec::new();
    if let Some(flag) = argument.get_long() {
        name_parts.push(format!("--{flag}"));
    }
    if argument.get_action().takes_values() {
        if let Some([value_name, ..]) = argument.get_value_names() {
            name_parts.push(value_name.to_string());
        }
        for choice in argument.get_possible_values() {
            choices.push(choice.get_name().to_owned());
        }
    }
    let default = argument.get_default_values().first();
    Row {
        name: name_parts.join(" "),
        default: default.map(|value| value.display().to_string()),
        meaning: argument.get_help().cloned().unwrap_or_default().to_string(),
        choices,
    }
}

fn settings_section(title: &str, schema: &Value) -> String {
    let table = table("setting", &setting_rows("", schema));
    format!("### {title}\n\n{}\n\n{table}", description(schema))
}

/// Lists the settings of a table, and of the tables within it. Each name starts with `prefix`.
fn setting_rows(prefix: &str, table: &Value) -> Vec<Row> {
    let mut rows = Vec::new();
    for alternative in alternatives(table) {
        let Some(settings) = alternative["properties"].as_object() else {
            continue;
        };
        for (name, schema) in settings {
            let path = format!("{prefix}{name}");
            rows.push(setting_row(&path, schema));
            rows.extend(setting_rows(&format!("{path}."), schema));
            if !TABLES_LISTED_ELSEWHERE.contains(&name.as_str()) {
                // This is the schema of the entries whose names the user chooses.
                let entry = &schema["additionalProperties"];
                rows.extend(setting_rows(&format!("{path}.NAME."), entry));
            }
        }
    }
    rows
}

fn setting_row(name: &str, schema: &Value) -> Row {
    let mut values = Vec::new();
    for alternative in alternatives(schema) {
        if let Some(listed) = alternative["enum"].as_array() {
            values.extend(listed);
        }
        values.extend(alternative.get("const"));
    }
    let choices = values.into_iter().filter_map(Value::as_str);
    // The default of a table is spelled out in the rows of its settings.
    let default = schema.get("default").filter(|value| !value.is_object());
    Row {
        name: name.to_owned(),
        default: default.map(Value::to_string),
        meaning: description(schema),
        choices: choices.map(str::to_owned).collect(),
    }
}

fn description(schema: &Value) -> String {
    let text = schema["description"].as_str().unwrap_or_default();
    text.replace('\n', " ")
}

/// Returns a schema, and at any depth the schemas that it offers as options or holds as items.
fn alternatives(schema: &Value) -> Vec<&Value> {
    let mut found = vec![schema];
    for keyword in ["anyOf", "oneOf"] {
        if let Some(options) = schema[keyword].as_array() {
            found.extend(options.iter().flat_map(alternatives));
        }
    }
    if let Some(items) = schema.get("items") {
        found.extend(alternatives(items));
    }
    found
}

fn table(first_heading: &str, rows: &[Row]) -> String {
    let mut lines = vec![
        format!("| {first_heading} | default | |"),
        "| --- | --- | --- |".to_owned(),
    ];
    lines.extend(rows.iter().map(Row::markdown));
    lines.join("\n")
}

impl Row {
    fn markdown(&self) -> String {
        let name = code(&self.name);
        let default = self.default.as_deref().map(code).unwrap_or_default();
        let mut meaning = self.meaning.trim_end_matches('.').to_owned();
        if !self.choices.is_empty() {
            let choices: Vec<String> = self.choices.iter().map(|choice| code(choice)).collect();
            meaning += &format!(" ({})", choices.join(", "));
        }
        let meaning = meaning.trim().replace('|', "\\|");
        format!("| {name} | {default} | {meaning} |")
    }
}

fn code(text: &str) -> String {
    format!("`{text}`")
}

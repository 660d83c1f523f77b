//! The settings of a `command` step.

use std::collections::BTreeMap;
use std::ffi::OsString;

use pipe_contract::Settings;
use pipe_messages::{SettingError, words};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::template;

/// The file in the step's folder that holds what the program printed.
pub const LOG: &str = "log.txt";

/// Runs a program of your own, and keeps the files that it writes.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Command {
    /// The program and its arguments, which no shell reads. In each, `{NAME}` stands for the path
    /// of the input, file or output of that name. Write `{{` for a literal `{`.
    pub run: Vec<String>,
    /// The paths of the scripts, data and folders that the program reads, each under a name that
    /// you choose. The step reruns when their contents change.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// The names of the files that the program writes, each under the name of the output by which
    /// other steps read it.
    pub outputs: BTreeMap<String, String>,
    /// The name of the input or file that the program gets as its standard input. If unset, that is
    /// empty.
    pub stdin: Option<String>,
    /// The name of the output that the program's standard output is written to. If unset, it goes
    /// to the step's `log.txt`.
    pub stdout: Option<String>,
    /// The names in the step's `inputs` table.
    #[serde(skip)]
    pub inputs: Vec<String>,
}

impl Command {
    /// Reads and checks a step's settings.
    pub fn new(settings: Settings) -> Result<Self, SettingError> {
        let inputs = settings.input_names.clone();
        let mut command: Self = settings.finish()?;
        command.inputs = inputs;

        SettingError::unless(!command.run.is_empty(), "run", "names no program")?;
        SettingError::unless(!command.outputs.is_empty(), "outputs", "names no output")?;
        let names = command.checked_names()?;
        command.check_output_files()?;
        for argument in &command.run {
            check_argument(argument, &names)?;
        }
        command.check_streams()?;
        Ok(command)
    }

    /// Returns the names of the inputs, files and outputs. It fails unless all are valid and
    /// differ.
    fn checked_names(&self) -> Result<Vec<&String>, SettingError> {
        let mut names = Vec::new();
        add_names(&mut names, "inputs", &self.inputs)?;
        add_names(&mut names, "files", self.files.keys())?;
        add_names(&mut names, "outputs", self.outputs.keys())?;
        Ok(names)
    }

    fn check_output_files(&self) -> Result<(), SettingError> {
        for (name, file) in &self.outputs {
            let is_plain = file.split('.').all(words::is_name);
            let uses = self.outputs.values().filter(|other| *other == file).count();
            if !is_plain || uses > 1 || file == LOG {
                let problem =
                    format!("must be a plain file name that no other output has, and not {LOG}");
                return Err(SettingError::new(&format!("outputs.{name}"), problem));
            }
        }
        Ok(())
    }

    fn check_streams(&self) -> Result<(), SettingError> {
        if let Some(name) = &self.stdin {
            let is_known = self.inputs.contains(name) || self.files.contains_key(name);
            SettingError::unless(is_known, "stdin", "is none of the inputs and files")?;
        }
        if let Some(name) = &self.stdout {
            let is_known = self.outputs.contains_key(name);
            SettingError::unless(is_known, "stdout", "is none of the outputs")?;
        }
        Ok(())
    }
}

/// Checks the names in the setting `table`, and adds them to `names`.
fn add_names<'a>(
    names: &mut Vec<&'a String>,
    table: &str,
    new_names: impl IntoIterator<Item = &'a String>,
) -> Result<(), SettingError> {
    for name in new_names {
        let setting = format!("{table}.{name}");
        let problem = "a name has only letters, digits, `_` and `-`";
        SettingError::unless(words::is_name(name), &setting, problem)?;
        SettingError::unless(!names.contains(&name), &setting, "this name is used twice")?;
        names.push(name);
    }
    Ok(())
}

/// Checks that each `{NAME}` in `argument` is one of `names`.
fn check_argument(argument: &str, names: &[&String]) -> Result<(), SettingError> {
    // The paths are not known yet, so an empty one stands in for each.
    let placeholder = |name: &str| names.iter().any(|known| *known == name).then(OsString::new);
    let Err(unknown) = template::fill(argument, placeholder) else {
        return Ok(());
    };
    let problem = format!("`{{{unknown}}}` is no input, file or output");
    let suggestion = words::suggest(unknown, names);
    let remedy = format!("{suggestion} Or write `{{{{` for a brace");
    Err(SettingError::new("run", problem).remedy(remedy))
}

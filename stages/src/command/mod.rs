//! `command`: the user's own program. No shell reads its arguments, and only what it declares is kept.

mod process;
mod template;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use pipe_contract::{Input, Job, LocalFile, Outcome, Output, Settings, Stage, StageKind, schema};
use pipe_hash::keyed;
use pipe_messages::{Error, OnPath, Result, SettingError, words};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kind;

pub const KIND: StageKind = StageKind {
    name: "command",
    version: 1,
    configure,
    schema: schema::of::<Command>,
};

const LOG: &str = "log.txt";

/// Runs a program of your own.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Command {
    /// The program and its arguments. `{NAME}` stands for the path of an input, a file or an output, and `{{` for `{`.
    run: Vec<String>,
    /// Your scripts, data and folders, by name. Their contents are in the key.
    #[serde(default)]
    files: BTreeMap<String, String>,
    /// The file that the program writes for each output, by name.
    outputs: BTreeMap<String, String>,
    /// The input or file that it reads as standard input.
    stdin: Option<String>,
    /// The output that takes its standard output, which otherwise goes to the log.
    stdout: Option<String>,
    #[serde(skip)]
    inputs: Vec<String>,
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let command = Command {
        inputs: settings.input_names.clone(),
        ..settings.finish()?
    };
    let Command {
        run,
        files,
        outputs,
        stdin,
        stdout,
        inputs,
    } = &command;
    SettingError::unless(!run.is_empty(), "run", "names no program")?;
    SettingError::unless(!outputs.is_empty(), "outputs", "names no output")?;
    let mut names = Vec::new();
    let tables = [
        ("inputs", inputs.iter().collect::<Vec<_>>()),
        ("files", files.keys().collect()),
        ("outputs", outputs.keys().collect()),
    ];
    for (table, name) in tables
        .into_iter()
        .flat_map(|(table, own)| own.into_iter().map(move |name| (table, name)))
    {
        SettingError::unless(
            words::is_name(name),
            &format!("{table}.{name}"),
            "a name has only letters, digits, `_` and `-`",
        )?;
        SettingError::unless(
            !names.contains(&name),
            &format!("{table}.{name}"),
            "this name is used twice",
        )?;
        names.push(name);
    }
    for (name, file) in outputs {
        let is_own = file != LOG && outputs.values().filter(|other| *other == file).count() == 1;
        let problem = format!("must be a plain file name that no other output has, and not {LOG}");
        SettingError::unless(
            file.split('.').all(words::is_name) && is_own,
            &format!("outputs.{name}"),
            problem,
        )?;
    }
    for argument in run {
        let known = |name: &str| names.iter().any(|known| *known == name).then(OsString::new);
        template::fill(argument, known).map_err(|name| {
            SettingError::new("run", format!("`{{{name}}}` is no input, file or output")).remedy(
                format!(
                    "{} Or write `{{{{` for a brace",
                    words::suggest(name, &names)
                ),
            )
        })?;
    }
    let is_readable = |name: &String| inputs.contains(name) || files.contains_key(name);
    SettingError::unless(
        stdin.as_ref().is_none_or(is_readable),
        "stdin",
        "is none of the inputs and files",
    )?;
    SettingError::unless(
        stdout
            .as_ref()
            .is_none_or(|name| outputs.contains_key(name)),
        "stdout",
        "is none of the outputs",
    )?;
    Ok(Box::new(command))
}

/// The file or folder that is `written`, given the files that it stands for.
fn root(files: &BTreeMap<String, PathBuf>, written: &str) -> Option<PathBuf> {
    let (name, path) = files.first_key_value()?;
    let depth = Path::new(name)
        .strip_prefix(written)
        .ok()?
        .components()
        .count();
    path.ancestors().nth(depth).map(Path::to_owned)
}

impl Command {
    /// Absolute, since the program runs in a `folder` of its own. A pattern under `files` has none.
    fn paths(&self, job: &Job, folder: &Path) -> Result<BTreeMap<&str, PathBuf>> {
        let inputs = self
            .inputs
            .iter()
            .map(|name| (name, job.input(name).to_owned()));
        let files = (self.files.iter()).filter_map(|(name, written)| {
            Some((
                name,
                root(job.local_files(&format!("files.{name}"), written), written)?,
            ))
        });
        let outputs = self
            .outputs
            .iter()
            .map(|(name, file)| (name, folder.join(file)));
        let absolute = |(name, path): (_, PathBuf)| {
            Ok((
                String::as_str(name),
                std::path::absolute(&path).reading(&path)?,
            ))
        };
        inputs.chain(files).chain(outputs).map(absolute).collect()
    }

    fn program(&self, job: &Job, folder: &Path, log: &File) -> Result<std::process::Command> {
        let paths = self.paths(job, folder)?;
        let several =
            |name: &str| Error::usage(format!("`{name}` is a pattern, so it has no one path"));
        let fill = |argument| {
            template::fill(argument, |name| paths.get(name).map(OsString::from)).map_err(several)
        };
        let arguments: Vec<_> = self
            .run
            .iter()
            .map(String::as_str)
            .map(fill)
            .collect::<Result<_>>()?;
        let path = |name: &String| paths.get(name.as_str()).ok_or_else(|| several(name));
        let stdin = self
            .stdin
            .as_ref()
            .map(|name| path(name).and_then(|path| File::open(path).reading(path)));
        let stdout = self
            .stdout
            .as_ref()
            .map(|name| path(name).and_then(|path| File::create(path).writing(path)));
        let to_log = || log.try_clone().writing(folder);
        let mut program = std::process::Command::new(&arguments[0]);
        program
            .args(&arguments[1..])
            .current_dir(folder)
            .stdin(stdin.transpose()?.map_or_else(Stdio::null, Stdio::from));
        program
            .stdout(stdout.unwrap_or_else(to_log)?)
            .stderr(to_log()?);
        Ok(program)
    }
}

impl Stage for Command {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn inputs(&self) -> Vec<Input> {
        self.inputs
            .iter()
            .map(|name| Input::new(name, Input::ANY, &[]))
            .collect()
    }

    fn outputs(&self) -> Vec<Output> {
        self.outputs
            .iter()
            .map(|(name, file)| Output {
                needs_naming: self.outputs.len() > 1,
                ..Output::new(name, kind::FILE, file)
            })
            .collect()
    }

    fn runs_programs(&self) -> bool {
        true
    }

    fn local_files(&self) -> Vec<LocalFile> {
        let file = |(name, written): (_, &String)| LocalFile {
            setting: format!("files.{name}"),
            written: written.clone(),
            if_missing: None,
        };
        self.files.iter().map(file).collect()
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let (folder, log, mut bytes) = (job.saved_state.draft()?, job.output.join(LOG), 0);
        process::run(
            self.program(job, &folder, &File::create(&log).writing(&log)?)?,
            &log,
            job,
        )?;
        for (name, file) in &self.outputs {
            let (made, kept) = (folder.join(file), job.output.join(file));
            if !made.is_file() {
                return Err(
                    Error::usage(format!("the program wrote no file {file}")).remedy(format!(
                        "pass it `{{{name}}}`, or set `stdout = \"{name}\"`"
                    )),
                );
            }
            // A link would let the store's file change with the user's.
            let is_alone = fs::symlink_metadata(&made)
                .is_ok_and(|found| found.is_file() && found.nlink() == 1);
            if is_alone {
                fs::rename(&made, &kept)
            } else {
                fs::copy(&made, &kept).map(drop)
            }
            .writing(&kept)?;
            bytes += fs::metadata(&kept).reading(&kept)?.len();
        }
        let summary = format!(
            "{}, {}",
            words::count(self.outputs.len(), "file"),
            words::size(bytes)
        );
        Ok(Outcome::new(summary).metric("bytes", bytes))
    }
}

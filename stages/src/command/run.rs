//! Runs a `command` step: fills in the arguments, runs the program, and collects its outputs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::process::Stdio;

use pipe_contract::{Job, Outcome};
use pipe_messages::{Error, OnPath, Result, words};

use super::settings::{Command, LOG};
use super::{process, template};

/// Runs the step.
pub fn run(settings: &Command, job: &Job) -> Result<Outcome> {
    let working_folder = job.saved_state.draft()?;
    let log_path = job.output.join(LOG);
    let log = File::create(&log_path).writing(&log_path)?;
    let program = prepare_program(settings, job, &working_folder, &log)?;
    process::run(program, &log_path, job)?;

    let mut bytes = 0;
    for (name, file) in &settings.outputs {
        let written = working_folder.join(file);
        if !written.is_file() {
            let remedy = format!("pass it `{{{name}}}`, or set `stdout = \"{name}\"`");
            return Err(Error::usage(format!("the program wrote no file {file}")).remedy(remedy));
        }
        let kept = job.output.join(file);
        move_or_copy(&written, &kept)?;
        bytes += fs::metadata(&kept).reading(&kept)?.len();
    }
    let files = words::count(settings.outputs.len(), "file");
    let summary = format!("{files}, {}", words::size(bytes));
    Ok(Outcome::new(summary).metric("bytes", bytes))
}

/// Returns the program with its arguments and standard streams, ready to be started.
fn prepare_program(
    settings: &Command,
    job: &Job,
    working_folder: &Path,
    log: &File,
) -> Result<std::process::Command> {
    let paths = NamedPaths::new(settings, job, working_folder)?;
    let mut arguments = Vec::new();
    for argument in &settings.run {
        arguments.push(paths.fill(argument)?);
    }
    let stdin = match &settings.stdin {
        Some(name) => {
            let path = paths.get(name)?;
            Stdio::from(File::open(path).reading(path)?)
        }
        None => Stdio::null(),
    };
    let stdout = match &settings.stdout {
        Some(name) => {
            let path = paths.get(name)?;
            File::create(path).writing(path)?
        }
        None => log.try_clone().writing(working_folder)?,
    };
    let stderr = log.try_clone().writing(working_folder)?;

    let mut program = std::process::Command::new(&arguments[0]);
    program
        .args(&arguments[1..])
        .current_dir(working_folder)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr);
    Ok(program)
}

/// The path of each input, file and output, by its name. A pattern under `files` has none.
struct NamedPaths<'a>(BTreeMap<&'a str, PathBuf>);

impl<'a> NamedPaths<'a> {
    fn new(settings: &'a Command, job: &Job, working_folder: &Path) -> Result<Self> {
        let mut paths = Self(BTreeMap::new());
        for name in &settings.inputs {
            paths.insert(name, job.input(name))?;
        }
        for (name, written) in &settings.files {
            let found = job.local_files(&format!("files.{name}"), written);
            if let Some(path) = locate(written, found) {
                paths.insert(name, path)?;
            }
        }
        for (name, file) in &settings.outputs {
            paths.insert(name, &working_folder.join(file))?;
        }
        Ok(paths)
    }

    /// Adds `path` as an absolute path, since the program runs in another folder.
    fn insert(&mut self, name: &'a str, path: &Path) -> Result<()> {
        self.0.insert(name, path::absolute(path).reading(path)?);
        Ok(())
    }

    fn get(&self, name: &str) -> Result<&PathBuf> {
        self.0.get(name).ok_or_else(|| pattern_error(name))
    }

    /// Replaces each `{NAME}` in `argument` by its path.
    fn fill(&self, argument: &str) -> Result<OsString> {
        let path_of = |name: &str| self.0.get(name).map(OsString::from);
        template::fill(argument, path_of).map_err(pattern_error)
    }
}

fn pattern_error(name: &str) -> Error {
    Error::usage(format!("`{name}` is a pattern, so it has no one path"))
}

/// Returns where the file or folder lies that the pipeline calls `written`, or `None` if that is a
/// pattern. `found` has the paths of the files that it stands for, by names that start with it.
fn locate<'a>(written: &str, found: &'a BTreeMap<String, PathBuf>) -> Option<&'a Path> {
    let (name, path) = found.first_key_value()?;
    let below_folder = Path::new(name).strip_prefix(written).ok()?;
    path.ancestors().nth(below_folder.components().count())
}

/// Moves a file into the step's output. A symbolic or hard link is copied instead, since the stored
/// file would otherwise change whenever the user's does.
fn move_or_copy(from: &Path, to: &Path) -> Result<()> {
    let is_only_name =
        fs::symlink_metadata(from).is_ok_and(|entry| entry.is_file() && entry.nlink() == 1);
    if is_only_name {
        fs::rename(from, to).writing(to)?;
    } else {
        fs::copy(from, to).writing(to)?;
    }
    Ok(())
}

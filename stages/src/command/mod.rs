//! The `command` stage runs a user's program.
//!
//! No shell reads the arguments. The program runs in a folder of its own, from which only the
//! declared outputs are kept.

mod process;
mod run;
mod settings;
mod template;

use pipe_contract::{Input, Job, LocalFile, Outcome, Output, Settings, Stage, StageKind, schema};
use pipe_hash::keyed;
use pipe_messages::{Result, SettingError};
use serde_json::Value;

use crate::kind;
use settings::Command;

/// Registers the stage under its name.
pub const KIND: StageKind = StageKind {
    name: "command",
    version: 1,
    configure,
    schema: schema::of::<Command>,
};

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    Ok(Box::new(Command::new(settings)?))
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
        let outputs = self.outputs.iter().map(|(name, file)| Output {
            needs_naming: self.outputs.len() > 1,
            ..Output::new(name, kind::FILE, file)
        });
        outputs.collect()
    }

    fn runs_programs(&self) -> bool {
        true
    }

    fn local_files(&self) -> Vec<LocalFile> {
        let files = self.files.iter().map(|(name, written)| LocalFile {
            setting: format!("files.{name}"),
            written: written.clone(),
            if_missing: None,
            is_optional: false,
        });
        files.collect()
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        run::run(self, job)
    }
}

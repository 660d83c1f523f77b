//! The commands. Each has a module, which declares its arguments, calls `pipe_app` and prints the
//! result. `options` and `hardware` hold the arguments that several commands share.
//!
//! The doc comments of the arguments are the text of `--help` and of `docs/reference.md`.

mod cancel;
mod compare;
mod doctor;
mod export;
mod gc;
mod hardware;
mod init;
mod inspect;
mod job;
mod list;
mod manual;
mod options;
mod path;
mod pin;
mod plan;
mod pull;
mod push;
mod report;
mod rescore;
mod run;
mod runs;
mod score;
mod search;
mod serve;
mod show;
mod status;
mod translate;
mod verify;

use clap::{CommandFactory, Parser, Subcommand};
use pipe_messages::Result;

use options::Places;

/// Train translation models as a pipeline of cached steps. Try `pipe run demo`.
#[derive(Parser)]
#[command(name = "pipe", version)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    places: Places,
}

/// The commands, in the order in which `--help` lists them.
#[derive(Subcommand)]
enum Action {
    Run(run::Run),
    Plan(plan::Plan),
    Status(status::Status),
    Cancel(cancel::Cancel),
    Init(init::Init),
    List(list::List),
    Runs(runs::Runs),
    Show(show::Show),
    Path(path::Path),
    Inspect(inspect::Inspect),
    Translate(translate::Translate),
    Serve(serve::Serve),
    Rescore(rescore::Rescore),
    Score(score::Score),
    Compare(compare::Compare),
    Report(report::Report),
    Export(export::Export),
    Push(push::Push),
    Pull(pull::Pull),
    Gc(gc::Gc),
    Pin(pin::Pin),
    Verify(verify::Verify),
    Doctor(doctor::Doctor),
    Manual(manual::Manual),
    #[command(hide = true)]
    Job(job::Job),
}

impl Command {
    /// Carries out the command.
    pub fn run(self) -> Result<()> {
        let places = &self.places;
        match self.action {
            Action::Run(command) => command.run(places),
            Action::Plan(command) => command.run(places),
            Action::Status(command) => command.run(places),
            Action::Cancel(command) => command.run(places),
            Action::Job(command) => command.run(places),
            Action::Init(command) => command.run(),
            Action::List(command) => command.run(),
            Action::Runs(command) => command.run(places),
            Action::Show(command) => command.run(places),
            Action::Push(command) => command.run(places),
            Action::Pull(command) => command.run(places),
            Action::Path(command) => command.run(places),
            Action::Inspect(command) => command.run(places),
            Action::Translate(command) => command.run(places),
            Action::Serve(command) => command.run(places),
            Action::Rescore(command) => command.run(places),
            Action::Score(command) => command.run(),
            Action::Compare(command) => command.run(places),
            Action::Report(command) => command.run(places),
            Action::Export(command) => command.run(places),
            Action::Manual(command) => command.run(Self::command()),
            Action::Gc(command) => command.run(places),
            Action::Pin(command) => command.run(places),
            Action::Verify(command) => command.run(places),
            Action::Doctor(command) => command.run(places),
        }
    }
}

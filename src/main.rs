//! The `pipe` command.

mod cli;
mod screen;
mod signals;

use std::process::ExitCode;

use clap::Parser;
use pipe_contract::ErrorKind;

fn main() -> ExitCode {
    let Err(error) = cli::Command::parse().run() else { return ExitCode::SUCCESS };
    screen::error(&error);
    ExitCode::from(match error.kind {
        ErrorKind::Usage => 2,
        ErrorKind::Interrupted => signals::INTERRUPTED,
        ErrorKind::OutOfMemory | ErrorKind::Failure => 1,
    })
}

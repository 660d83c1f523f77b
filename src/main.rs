//! The `pipe` command.

mod cli;
mod screen;
mod signals;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let Err(error) = cli::Command::parse().run() else {
        return ExitCode::SUCCESS;
    };
    screen::error(&error);
    ExitCode::from(error.exit_code())
}

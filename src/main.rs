//! The `pipe` command. It parses its arguments, calls `pipe_app`, and shows what comes back.

mod cli;
mod screen;
mod signals;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    screen::hide_caught_panics();
    match cli::Command::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            screen::error(&error);
            ExitCode::from(error.exit_code())
        }
    }
}

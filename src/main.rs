//! The `pipe` command. It parses its arguments, calls `pipe_app`, and shows what comes back.

mod cli;
mod screen;
mod signals;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use pipe_messages::Error;
use pipe_ranks::Launcher;

fn main() -> ExitCode {
    screen::hide_caught_panics();
    let command = match cli::Command::try_parse() {
        Ok(command) => command,
        Err(refusal) => exit_without_command(&refusal),
    };
    let Err(error) = command.run() else {
        return ExitCode::SUCCESS;
    };
    screen::error(&error);
    if owes_json() {
        screen::error_json(&error);
    }
    ExitCode::from(error.exit_code())
}

/// Prints the help, the version, or what is wrong with the arguments.
fn exit_without_command(refusal: &clap::Error) -> ! {
    if refusal.use_stderr() && owes_json() {
        let text = refusal.to_string();
        let first_paragraph = text.split("\n\n").next().unwrap_or_default();
        screen::error_json(&Error::usage(first_paragraph.trim_start_matches("error: ")));
    }
    refusal.exit()
}

/// Returns whether this process has to print a JSON document. The raw arguments are searched, since
/// they may not have parsed.
fn owes_json() -> bool {
    let arguments: Vec<OsString> = env::args_os().collect();
    let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
    let has_format = arguments
        .windows(2)
        .any(|pair| pair == ["--format", "json"]);
    let is_first_rank = Launcher::find().is_none_or(|launcher| launcher.rank == 0);
    is_first_rank && (has("--json") || has("--format=json") || has_format)
}

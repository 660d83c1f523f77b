//! Data goes to stdout. Progress and messages go to stderr.

mod budget;
mod progress;
mod table;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use console::style;
use pipe_messages::{Error, Progress, Result, words};

pub use budget::{budget_table, budget_warnings};
pub use progress::Steps;
pub use table::{csv, table};

/// Starts an item of a list in an error's message. It is the only line break there that is not escaped, so a user's
/// text cannot pass for a message of its own.
const LIST_ITEM: &str = "\n  - ";

/// Prints a line of data. If its reader has gone, as `head` does, the command is over.
pub fn data(text: impl Display) -> Result<()> {
    let (mut stdout, mut text) = (io::stdout().lock(), text.to_string());
    if stdout.is_terminal() {
        text = text
            .split('\n')
            .map(words::printable)
            .collect::<Vec<_>>()
            .join("\n");
    }
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        other => other.map_err(|cause| Error::failure(format!("cannot write to stdout: {cause}"))),
    }
}

pub fn json(value: &serde_json::Value) -> Result<()> {
    // JSON demands escapes only below the space, and terminals also obey the controls above `~`.
    let is_high_control = |mark: char| mark > '~' && mark.is_control();
    let escaped = |mark: char| {
        if is_high_control(mark) {
            format!("\\u{:04x}", u32::from(mark))
        } else {
            mark.into()
        }
    };
    let text = format!("{value:#}");
    data(if text.contains(is_high_control) {
        text.chars().map(escaped).collect()
    } else {
        text
    })
}

/// A log that cannot be written is no reason to stop a training.
pub fn message(text: impl Display) {
    drop(io::stderr().write_all(format!("{text}\n").as_bytes()));
}

pub fn warning(text: impl Display) {
    message(format_args!(
        "{}: {}",
        style("warning").for_stderr().yellow().bold(),
        words::printable(&text.to_string())
    ));
}

/// For work outside a pipeline.
pub struct Warnings;

impl Progress for Warnings {
    fn begin(&self, _: u64, _: Option<u64>, _: &str) {}
    fn advance(&self, _: u64, _: &str) {}
    fn note(&self, _: &str) {}

    fn warn(&self, message: &str) {
        warning(message);
    }
}

pub fn error(error: &Error) {
    let label = match error.kind {
        pipe_messages::ErrorKind::Interrupted => style("stopped").yellow(),
        _ => style("error").red(),
    };
    let parts: Vec<_> = error
        .message
        .split(LIST_ITEM)
        .map(words::printable)
        .collect();
    message(format_args!(
        "{}: {}",
        label.for_stderr().bold(),
        parts.join(LIST_ITEM)
    ));
    if let Some(remedy) = &error.remedy {
        message(format_args!(
            "  {}: {}",
            style("hint").for_stderr().cyan(),
            words::printable(remedy)
        ));
    }
}

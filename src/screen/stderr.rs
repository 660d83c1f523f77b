//! Prints messages, warnings and errors.

use std::fmt::Display;
use std::io::{self, Write};
use std::panic;

use console::style;
use pipe_messages::{Error, ErrorKind, is_panic_caught, words};

/// Starts an item of a list in an error's message. It is the only line break there that is not
/// escaped, so a user's text cannot pass for a message of its own.
const LIST_ITEM: &str = "\n  - ";

/// Prints a line in one write, so that the lines of several ranks do not mix.
pub fn message(text: impl Display) {
    // A log that cannot be written is no reason to stop a training.
    drop(io::stderr().write_all(format!("{text}\n").as_bytes()));
}

/// Prints `warning: TEXT`.
pub fn warning(text: impl Display) {
    let label = style("warning").for_stderr().yellow().bold();
    let text = words::printable(&text.to_string());
    message(format_args!("{label}: {text}"));
}

/// Prints an error, and below it the remedy if one is known.
pub fn error(error: &Error) {
    let label = match error.kind {
        ErrorKind::Interrupted => style("stopped").yellow(),
        _ => style("error").red(),
    };
    let label = label.for_stderr().bold();
    let parts = error.message.split(LIST_ITEM);
    let printable_parts: Vec<String> = parts.map(words::printable).collect();
    message(format_args!("{label}: {}", printable_parts.join(LIST_ITEM)));

    if let Some(remedy) = &error.remedy {
        let label = style("hint").for_stderr().cyan();
        message(format_args!("  {label}: {}", words::printable(remedy)));
    }
}

/// Keeps a panic from being printed if its message is about to be shown as an error. Any other
/// panic is printed as usual.
pub fn hide_caught_panics() {
    let default_hook = panic::take_hook();
    panic::set_hook(Box::new(move |details| {
        if !is_panic_caught() {
            default_hook(details);
        }
    }));
}

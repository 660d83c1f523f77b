//! Prints a command's data.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use pipe_messages::{Error, Result, words};
use serde_json::Value;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);
static HAS_DOCUMENT: AtomicBool = AtomicBool::new(false);

/// Prints `text` and a line break, as [`exact_data`] does.
pub fn data(text: impl Display) -> Result<()> {
    exact_data(format!("{text}\n"))
}

/// Prints `text`. If the reader has gone, as `head` does, the text is dropped. The
/// command goes on, so that its work is done and its exit code is true.
///
/// On a terminal, control characters are escaped, since a corpus could otherwise command it.
pub fn exact_data(mut text: String) -> Result<()> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        let lines: Vec<String> = text.split('\n').map(words::printable).collect();
        text = lines.join("\n");
    }
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Ok(()) => Ok(()),
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {
            IS_CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        Err(cause) => Err(Error::failure(format!("cannot write to stdout: {cause}"))),
    }
}

/// Returns whether the reader has gone. A command whose only work is its output can then stop.
pub fn is_stdout_closed() -> bool {
    IS_CLOSED.load(Ordering::Relaxed)
}

/// Prints the document of a `--json` command that failed, unless it has printed its own.
pub fn error_json(error: &Error) {
    if HAS_DOCUMENT.load(Ordering::Relaxed) {
        return;
    }
    let document = serde_json::json!({
        "error": error.message,
        "hint": error.remedy,
        "exit_code": error.exit_code(),
    });
    // The error is on stderr too, and says more than a failure to print it here.
    drop(json(&document));
}

/// Prints an indented JSON document.
pub fn json(value: &Value) -> Result<()> {
    HAS_DOCUMENT.store(true, Ordering::Relaxed);
    let mut text = String::new();
    for character in format!("{value:#}").chars() {
        // JSON demands escapes only below the space, but terminals also obey controls above `~`.
        if character > '~' && character.is_control() {
            text += &format!("\\u{:04x}", u32::from(character));
        } else {
            text.push(character);
        }
    }
    data(text)
}

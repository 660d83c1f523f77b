//! Prints a command's data.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process;

use pipe_messages::{Error, Result, words};
use serde_json::Value;

/// Prints `text` and a line break. If the reader has gone, as `head` does, the process ends.
///
/// On a terminal, control characters are escaped, since a corpus could otherwise command it.
pub fn data(text: impl Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    let mut text = text.to_string();
    if stdout.is_terminal() {
        let lines: Vec<String> = text.split('\n').map(words::printable).collect();
        text = lines.join("\n");
    }
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Ok(()) => Ok(()),
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => process::exit(0),
        Err(cause) => Err(Error::failure(format!("cannot write to stdout: {cause}"))),
    }
}

/// Prints an indented JSON document.
pub fn json(value: &Value) -> Result<()> {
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

//! The exit code and the output of a command that has ended.

use std::process::{Command, Output};

use serde_json::Value;

use super::report::Report;

/// What a finished command printed, and how it ended.
#[derive(Debug)]
pub struct Answer {
    pub command: String,
    /// The exit code, or `None` if a signal killed the command.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Answer {
    /// Runs `command` to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self::new(&format!("{command:?}"), output)
    }

    /// Takes a command's output, and fails the test if the command panicked.
    pub fn new(command: &str, output: Output) -> Self {
        let stdout = String::from_utf8(output.stdout).unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(!stderr.contains("panicked"), "{command}: {stderr}");
        Self {
            command: command.to_owned(),
            code: output.status.code(),
            stdout,
            stderr,
        }
    }

    /// Checks that the command succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0, &[])
    }

    /// Checks the exit code, and that stderr has each of the `words`.
    #[track_caller]
    pub fn exits(self, code: i32, words: &[&str]) -> Self {
        let has_words = words.iter().all(|word| self.stderr.contains(word));
        assert!(
            self.code == Some(code) && has_words,
            "{}\nwanted {code} and {words:?}, got {:?}\n{}\n{}",
            self.command,
            self.code,
            self.stderr,
            self.stdout
        );
        self
    }

    /// Parses stdout as one JSON document.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Parses stdout as the JSON of `run`, `plan` or `status`.
    pub fn report(self) -> Report {
        Report {
            json: self.json(),
            stderr: self.stderr,
        }
    }
}

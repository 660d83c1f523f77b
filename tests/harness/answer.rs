use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

use super::contents;

/// What a finished command said.
#[derive(Debug)]
pub struct Answer {
    pub command: String,
    /// Unset if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Answer {
    pub fn of(command: &mut Command) -> Self {
        Self::new(&format!("{command:?}"), command.output().unwrap())
    }

    pub fn new(command: &str, output: Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{command}: {stderr}");
        Self {
            command: command.to_owned(),
            code: output.status.code(),
            stdout,
            stderr,
        }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0, &[])
    }

    /// Checks the exit code, and that stderr has each of the `words`.
    #[track_caller]
    pub fn exits(self, code: i32, words: &[&str]) -> Self {
        let said = words.iter().all(|word| self.stderr.contains(word));
        let Self {
            command,
            stdout,
            stderr,
            ..
        } = &self;
        assert!(
            self.code == Some(code) && said,
            "{command}\nwanted {code} and {words:?}, got {:?}\n{stderr}\n{stdout}",
            self.code
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn report(self) -> Report {
        Report {
            json: self.json(),
            stderr: self.stderr,
        }
    }
}

/// The JSON of `run` or `plan`.
pub struct Report {
    pub json: Value,
    pub stderr: String,
}

impl Report {
    pub fn steps(&self) -> &[Value] {
        self.json["steps"].as_array().unwrap()
    }

    #[track_caller]
    pub fn step(&self, name: &str) -> &Value {
        self.steps()
            .iter()
            .find(|step| step["name"] == name)
            .unwrap()
    }

    /// The steps that were not cached.
    pub fn ran(&self) -> Vec<&str> {
        self.steps()
            .iter()
            .filter(|step| step["status"] != "cached")
            .map(|step| step["name"].as_str().unwrap())
            .collect()
    }

    pub fn folder(&self, step: &str) -> PathBuf {
        self.step(step)["path"].as_str().unwrap().into()
    }

    pub fn metric(&self, step: &str, name: &str) -> f64 {
        self.step(step)["metrics"][name].as_f64().unwrap()
    }

    pub fn updates_run(&self) -> u64 {
        self.metric("train", "updates_run") as u64
    }

    pub fn reasons(&self, step: &str) -> String {
        self.step(step)["reasons"]
            .as_array()
            .unwrap()
            .iter()
            .map(|reason| reason.as_str().unwrap())
            .collect::<Vec<_>>()
            .join("; ")
    }

    /// Every step of `other` has the same key and the same bytes here.
    #[track_caller]
    pub fn assert_same_as(&self, other: &Self) {
        for name in other
            .steps()
            .iter()
            .map(|step| step["name"].as_str().unwrap())
        {
            assert_eq!(self.step(name)["key"], other.step(name)["key"], "{name}");
            assert_eq!(
                contents(&self.folder(name)),
                contents(&other.folder(name)),
                "{name}"
            );
        }
    }
}

//! Reads the JSON that `run`, `plan` and `status` print.

use std::path::PathBuf;

use serde_json::Value;

use super::files::contents;

/// The JSON of `run`, `plan` or `status`, with what the command printed on stderr.
pub struct Report {
    pub json: Value,
    pub stderr: String,
}

impl Report {
    pub fn steps(&self) -> &[Value] {
        self.json["steps"].as_array().unwrap()
    }

    /// Returns the first step of that name.
    #[track_caller]
    pub fn step(&self, name: &str) -> &Value {
        let step = self.steps().iter().find(|step| step["name"] == name);
        step.unwrap()
    }

    /// Returns the names of the steps that were not cached.
    pub fn ran(&self) -> Vec<&str> {
        self.steps()
            .iter()
            .filter(|step| step["status"] != "cached")
            .map(|step| step["name"].as_str().unwrap())
            .collect()
    }

    /// Returns the folder of a step's artifact.
    pub fn folder(&self, step: &str) -> PathBuf {
        self.step(step)["path"].as_str().unwrap().into()
    }

    pub fn metric(&self, step: &str, name: &str) -> f64 {
        self.step(step)["metrics"][name].as_f64().unwrap()
    }

    /// Returns how many updates the step `train` computed, without those that it resumed from.
    pub fn updates_run(&self) -> u64 {
        self.metric("train", "updates_run") as u64
    }

    /// Returns the reasons why a step runs, as one text.
    pub fn reasons(&self, step: &str) -> String {
        let mut reasons = Vec::new();
        for reason in self.step(step)["reasons"].as_array().unwrap() {
            reasons.push(reason.as_str().unwrap());
        }
        reasons.join("; ")
    }

    /// Checks that the only warnings are of the poor translations that a tiny model makes.
    #[track_caller]
    pub fn assert_no_real_warning(&self) {
        for line in self.stderr.lines().filter(|line| line.contains("warning")) {
            let is_expected = line.contains("the length cap cut") || line.contains("broken UTF-8");
            assert!(is_expected, "{}", self.stderr);
        }
    }

    /// Checks that every step of `other` has the same key and the same bytes here.
    #[track_caller]
    pub fn assert_same_as(&self, other: &Self) {
        for step in other.steps() {
            let name = step["name"].as_str().unwrap();
            assert_eq!(self.step(name)["key"], other.step(name)["key"], "{name}");
            let found = contents(&self.folder(name));
            let expected = contents(&other.folder(name));
            assert_eq!(found, expected, "{name}");
        }
    }
}

/// Returns one column of some rows.
pub fn column(rows: &[Value], name: &str) -> Vec<Value> {
    rows.iter().map(|row| row[name].clone()).collect()
}

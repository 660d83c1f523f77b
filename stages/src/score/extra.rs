//! Reads the user's own metrics, which `command` steps have computed.

use std::path::Path;

use pipe_contract::Job;
use pipe_messages::{Error, Result, words};

/// The values of one of the user's own metrics.
pub struct ExtraMetric {
    pub name: String,
    /// Either one number, or one for each sentence.
    pub values: Vec<f64>,
}

/// Returns the name of the setting that defines an extra metric, which is also the name of its
/// input.
pub fn setting_name(metric: &str) -> String {
    format!("extra.{metric}")
}

impl ExtraMetric {
    /// Reads the metric `name` of a test set that has `sentences` rows.
    pub fn read(job: &Job, name: &str, sentences: usize) -> Result<Self> {
        let setting = setting_name(name);
        let values = read_numbers(job.input(&setting), sentences).map_err(|error| {
            error
                .within(&setting)
                .remedy("the program must write one number, or one on a line for each sentence")
        })?;
        Ok(Self {
            name: name.to_owned(),
            values,
        })
    }

    /// Returns the metric's value for the whole test set.
    pub fn mean(&self) -> f64 {
        self.values.iter().sum::<f64>() / self.values.len() as f64
    }
}

fn read_numbers(path: &Path, sentences: usize) -> Result<Vec<f64>> {
    let mut numbers = Vec::new();
    for (line, text) in (1..).zip(pipe_formats::read_all(path)?) {
        match text.trim().parse::<f64>() {
            Ok(number) if number.is_finite() => numbers.push(number),
            _ => return Err(Error::usage(format!("line {line} is no number"))),
        }
    }
    if numbers.len() != 1 && numbers.len() != sentences {
        let found = words::count(numbers.len(), "number");
        return Err(Error::usage(format!("{found} for {sentences} sentences")));
    }
    Ok(numbers)
}

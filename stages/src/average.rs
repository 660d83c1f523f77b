//! `average`: the mean of a training's last checkpoints.

use std::fs;

use pipe_contract::{
    Capacity, Estimate, EstimateRequest, Input, Job, Outcome, Output, Settings, Stage, StageKind,
    schema,
};
use pipe_hash::keyed;
use pipe_messages::{OnPath, Result, SettingError, words};
use pipe_model::ModelFolder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::estimate::{DISK_BYTES_PER_SECOND, Vocabulary, host_cost, measure_model, weights_bytes};
use crate::{at_least, kind};

pub const KIND: StageKind = StageKind {
    name: "average",
    version: 1,
    configure,
    schema: schema::of::<Average>,
};

/// The mean of a training's last checkpoints.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Average {
    /// This many, or all if the training made fewer.
    last: u64,
}

impl Default for Average {
    fn default() -> Self {
        Self { last: 5 }
    }
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let average: Average = settings.finish()?;
    at_least(1, average.last, "last")?;
    Ok(Box::new(average))
}

impl Stage for Average {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn inputs(&self) -> Vec<Input> {
        let wants = Some(Capacity {
            count: self.last,
            setting: "last",
        });
        vec![Input {
            wants,
            ..Input::new("checkpoints", kind::CHECKPOINTS, &["train"])
        }]
    }

    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new("model", kind::MODEL, ""),
            crate::tokenizer_output(),
        ]
    }

    fn makes_model(&self) -> bool {
        true
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        // The checkpoints lie in a folder of the training's model folder.
        let config = request.input("checkpoints", |folder| measure_model(&folder.join("..")));
        let Some(config) = config else {
            return Ok(Estimate::default());
        };
        let bytes = weights_bytes(&config);
        // It holds one checkpoint, and the sums in f64.
        let cost = host_cost(
            (self.last as f64 + 1.0) * bytes / DISK_BYTES_PER_SECOND,
            bytes,
            3.0 * bytes,
        );
        Ok(Estimate::new(cost)
            .with_output("tokenizer", Vocabulary(config.vocab_size))
            .with_output("model", config))
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let folder = job.input("checkpoints");
        let numbered = |entry: fs::DirEntry| {
            Some((
                entry.file_name().to_str()?.parse::<u64>().ok()?,
                entry.path(),
            ))
        };
        let mut checkpoints: Vec<_> = fs::read_dir(folder)
            .reading(folder)?
            .flatten()
            .filter_map(numbered)
            .collect();
        checkpoints.sort();
        checkpoints.drain(..checkpoints.len().saturating_sub(self.last as usize));
        let (updates, folders): (Vec<_>, Vec<_>) = checkpoints.into_iter().unzip();
        let weights = folders[0].join(ModelFolder::WEIGHTS);
        job.require_space(fs::metadata(&weights).reading(&weights)?.len(), "")?;
        ModelFolder::average(&folders, job.output)?;
        let (first, last) = (
            words::number(updates[0]),
            words::number(updates[updates.len() - 1]),
        );
        let span = if updates.len() == 1 {
            format!("update {last}")
        } else {
            format!("updates {first} to {last}")
        };
        let mut summary = format!("{}, {span}", words::count(updates.len(), "checkpoint"));
        if (updates.len() as u64) < self.last {
            summary += &format!(
                ": all of them, since the training made fewer than {}",
                self.last
            );
        }
        Ok(Outcome::new(summary)
            .metric("checkpoints", updates.len())
            .metric("updates", updates))
    }
}

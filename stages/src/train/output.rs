//! The checkpoints that a training has in hand, and the folder that it makes of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use pipe_contract::link_or_copy;
use pipe_messages::{OnPath, Result};
use pipe_model::ModelFolder;
use serde_json::json;

use super::route::Chain;
use super::settings::Horizon;
use super::snapshot::FORMAT_VERSION;

pub const BEST: &str = "best";
pub const CHECKPOINTS: &str = "checkpoints";

pub fn link_model(from: &Path, to: &Path) -> Result<()> {
    ModelFolder::FILES
        .iter()
        .try_for_each(|file| link_or_copy(&from.join(file), &to.join(file)))
}

/// Model folders of the run's own, by update. Nothing that happens to the shelf can take them away.
#[derive(Clone, Default)]
pub struct Held(pub BTreeMap<u64, PathBuf>);

impl Held {
    pub fn release_unneeded(&mut self, chain: &Chain, horizon: &Horizon) -> Result<()> {
        let needed: Vec<_> = chain.needed(horizon).map(|mark| mark.update).collect();
        let unneeded = self.0.extract_if(.., |update, _| !needed.contains(update));
        unneeded
            .into_iter()
            .try_for_each(|(_, folder)| fs::remove_dir_all(&folder).writing(&folder))
    }

    pub fn assemble(&self, chain: &Chain, horizon: &Horizon, output: &Path) -> Result<()> {
        let (last, best) = chain
            .marks
            .last()
            .zip(chain.best())
            .expect("a finished training has a checkpoint");
        link_model(&self.0[&last.update], output)?;
        link_model(&self.0[&best.update], &output.join(BEST))?;
        for (place, mark) in chain
            .marks
            .iter()
            .enumerate()
            .filter(|(_, mark)| horizon.keeps(mark.update, last.update))
        {
            let folder = output.join(CHECKPOINTS).join(format!("{:08}", mark.update));
            link_model(&self.0[&mark.update], &folder)?;
            let mut label = json!({
                "format_version": FORMAT_VERSION,
                "update": mark.update,
                "weights_sha256": mark.weights_sha256,
                "previous_sha256": place.checked_sub(1).map(|before| chain.marks[before].weights_sha256),
            });
            label.sort_all_objects();
            fs::write(folder.join("checkpoint.json"), format!("{label:#}\n")).writing(&folder)?;
        }
        Ok(())
    }
}

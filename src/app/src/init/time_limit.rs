//! Fits a new model's shape and updates to the time that the user has.

use pipe_machine::{Device, Engine};
use pipe_messages::{Error, Result, Silent, words};
use pipe_model::{Config, Optimiser, Positions, Processor, Runtime, Update};

use super::preset::{FEWEST_UPDATES, FittedPreset, Recipe};
use super::size::CorpusSize;
use crate::hardware::{DeviceChoice, HardwareOptions};

/// The rest of the time goes to the other steps, to validation, and to the error of the estimate.
const SHARE_FOR_UPDATES: f64 = 0.85;
/// A model that gets fewer updates than this has not caught up with the next smaller one.
const UPDATES_TO_PAY_OFF: u64 = 4000;

/// How long a whole run may take, and on what.
pub struct TimeLimit {
    hours: f64,
    processor: Processor,
}

impl TimeLimit {
    /// Returns a limit for the hardware that `pipe run` takes by default.
    pub fn on_this_machine(hours: f64) -> Result<Self> {
        let hardware = HardwareOptions {
            device: DeviceChoice::Auto,
            threads: None,
            engine: Engine::Fused,
            offline: true,
        };
        let runtime = Runtime::new(&hardware.machine(Device::Auto)?, None, &Silent)?;
        Ok(Self {
            hours,
            processor: Processor::Timed(runtime),
        })
    }

    /// Returns the largest preset for the corpus that gets enough updates in the time.
    pub(super) fn fit(&self, corpus: CorpusSize) -> Result<FittedPreset> {
        let mut candidates = FittedPreset::candidates(corpus);
        while let Some(mut fitted) = candidates.pop() {
            let update_seconds = self.update_seconds(&fitted, corpus)?;
            let affordable = (SHARE_FOR_UPDATES * 3600.0 * self.hours / update_seconds) as u64;
            let is_smallest = candidates.is_empty();
            let needed = if is_smallest {
                FEWEST_UPDATES
            } else {
                fitted.updates.min(UPDATES_TO_PAY_OFF)
            };
            if affordable >= needed {
                fitted.fit_to_time(affordable);
                return Ok(fitted);
            }
        }
        let time = words::duration(3600.0 * self.hours);
        Err(Error::usage(format!("no model can be trained in {time} here")).remedy("raise --hours"))
    }

    /// Returns the time of an update without R-Drop.
    fn update_seconds(&self, fitted: &FittedPreset, corpus: CorpusSize) -> Result<f64> {
        let preset = fitted.preset;
        let mut config = Config {
            vocab_size: fitted.vocab_size as usize,
            layers: preset.layers as usize,
            decoder_layers: Some(preset.decoder_layers as usize),
            d_model: preset.d_model as usize,
            d_ff: preset.d_ff as usize,
            heads: preset.heads as usize,
            ..Config::base()
        };
        let mut update = Update {
            tokens: corpus.tokens_per_side().min(preset.tokens as f64),
            sentence_length: corpus.tokens_per_side() / corpus.pairs.max(1) as f64,
            micro_batch_tokens: None,
            rounds_small_gradients: true,
            optimiser: Optimiser::Adam,
        };
        if let Recipe::Muon { .. } = preset.recipe {
            config.positions = Some(Positions::Relative);
            update.optimiser = Optimiser::Muon;
        }
        self.processor.update_seconds(&config, &update)
    }
}

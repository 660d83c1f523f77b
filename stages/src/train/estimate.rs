//! Estimates a training's time, memory and disk from a count of its work.

use pipe_contract::{Estimate, EstimateRequest};
use pipe_machine::Assumptions;
use pipe_messages::{Result, words};
use pipe_model::{Config, Decoding, Processor, Update};

use super::schedule::CheckpointSchedule;
use super::settings::Train;
use crate::batching::Batching;
use crate::estimate::{
    BatchesSize, DISK_BYTES_PER_SECOND, Vocabulary, cost, measure_model, weights_bytes,
};

/// A training on the CPU that takes longer than this gets a warning.
const DAY_SECONDS: f64 = 86_400.0;

/// The share of one rank's speed that each further rank adds.
const RANK_EFFICIENCY: f64 = 0.85;

/// What is assumed of a corpus that a program has yet to write.
const UNKNOWN_CORPUS: BatchesSize = BatchesSize {
    pairs: 1e6,
    sentence_length: 30.0,
};

pub fn estimate(train: &Train, request: &EstimateRequest) -> Result<Estimate> {
    let config = match train.parent {
        Some(_) => request.input("parent", measure_model),
        None => request
            .input("tokenizer", Vocabulary::measure)
            .map(|size| train.hyperparameters.model.config(size.0)),
    };
    let (Some(config), Some(batching)) = (config, request.input("batching", Batching::read)) else {
        return Ok(Estimate::default());
    };
    let corpus = request
        .input("train", BatchesSize::measure)
        .unwrap_or(UNKNOWN_CORPUS);
    let tokens = batching.usual_real_tokens().min(corpus.tokens()).max(1.0);
    let ranks = request.assumptions.ranks as f64;
    let work = Work {
        schedule: &train.schedule,
        config: &config,
        updates: request.work_left.unwrap_or(train.schedule.updates),
        update: Update {
            tokens,
            sentence_length: corpus.sentence_length,
            micro_batch_tokens: train.options.micro_batch_tokens,
        },
        dev: request.input("dev", BatchesSize::measure),
        speed_up: 1.0 + (ranks - 1.0) * RANK_EFFICIENCY,
    };

    let processor = Processor::new(request.assumptions, train.hyperparameters.precision())?;
    let seconds = work.seconds(&processor)?;
    let mut memory = processor.training_memory(
        &config,
        &Update {
            tokens: tokens / ranks,
            ..work.update
        },
    );
    memory.host_bytes += data_loader_bytes(corpus, work.updates as f64 * tokens);
    let mut estimate = Estimate::new(cost(seconds, work.disk_bytes(), memory));
    estimate.basis = Some(work.describe(&processor));
    if !processor.is_gpu() && seconds > DAY_SECONDS {
        let on_gpu = Processor::new(
            Assumptions {
                gpu: Some("h100"),
                ..request.assumptions
            },
            None,
        )?;
        estimate.warning = Some(format!(
            "this training would take about {} on the CPU, and an estimated {} on an H100; \
             use a machine with a GPU and pipe's CUDA build, or try it first with --smoke",
            words::duration(seconds),
            words::duration(
                Work {
                    speed_up: 1.0,
                    ..work
                }
                .seconds(&on_gpu)?
            ),
        ));
    }
    for output in ["model", "best", "checkpoints"] {
        estimate = estimate.with_output(output, config.clone());
    }
    Ok(estimate.with_output("tokenizer", Vocabulary(config.vocab_size)))
}

/// What is left of a training.
#[derive(Clone, Copy)]
struct Work<'a> {
    schedule: &'a CheckpointSchedule,
    config: &'a Config,
    updates: u64,
    update: Update,
    dev: Option<BatchesSize>,
    /// How many times as fast as one rank all of them are.
    speed_up: f64,
}

impl Work<'_> {
    fn checkpoints(&self) -> u64 {
        self.updates.div_ceil(self.schedule.checkpoint_every)
    }

    fn seconds(&self, processor: &Processor) -> Result<f64> {
        if self.updates == 0 {
            return Ok(0.0);
        }
        let update = processor.update_seconds(self.config, &self.update)?;
        // A state is the weights and Adam's two moments. A GPU keeps training while the files are written.
        let saving_rate = if processor.is_gpu() {
            5.0 * DISK_BYTES_PER_SECOND
        } else {
            DISK_BYTES_PER_SECOND
        };
        let mut checkpoint = 3.0 * weights_bytes(self.config) / saving_rate;
        if let Some(dev) = self.dev {
            // Validation is a forward pass, which has a third of an update's work.
            checkpoint += update / 3.0 * dev.tokens() / self.update.tokens;
            if self.schedule.dev_bleu {
                let greedy = Decoding {
                    sentences: dev.pairs,
                    sentence_length: dev.sentence_length,
                    beam: 1,
                };
                checkpoint += processor.decoding_seconds(self.config, &greedy)?;
            }
        }
        Ok(self.updates as f64 * update / self.speed_up + self.checkpoints() as f64 * checkpoint)
    }

    /// Counts the checkpoints that are kept, and the two moments of each of the last two states.
    fn disk_bytes(&self) -> f64 {
        let kept = self.checkpoints().min(self.schedule.keep.saturating_add(1));
        let states = self.checkpoints().min(2);
        (kept as f64 + 2.0 * states as f64) * weights_bytes(self.config)
    }

    fn describe(&self, processor: &Processor) -> String {
        let at_most = if self.schedule.patience.is_some() {
            "at most "
        } else {
            ""
        };
        format!(
            "{at_most}{} of {} and {}, {:.1e} FLOPs, on {}",
            words::count(self.updates, "update"),
            words::count(self.update.tokens.round(), "token"),
            words::count(self.config.parameters(), "parameter"),
            self.updates as f64 * self.update.flops(self.config),
            processor.describe(),
        )
    }
}

/// Returns the memory of the index of all rows, and of the two windows of ids that the data loader holds.
fn data_loader_bytes(corpus: BatchesSize, trained_tokens: f64) -> f64 {
    let window_ids = (2.0 * corpus.tokens()).min(super::data_loader::WINDOW_IDS as f64);
    let ids = (2.0 * window_ids).min(2.0 * trained_tokens);
    // Each id takes four bytes, and each sentence eight more.
    8.0 * corpus.pairs + ids * (4.0 + 8.0 / corpus.sentence_length)
}

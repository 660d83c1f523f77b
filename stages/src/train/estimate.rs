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

/// Estimates the updates that the training still has to run.
pub fn estimate(train: &Train, request: &EstimateRequest) -> Result<Estimate> {
    let Some(config) = model_config(train, request) else {
        return Ok(Estimate::default());
    };
    let Some(batching) = request.input("batching", Batching::read) else {
        return Ok(Estimate::default());
    };
    let corpus = request.input("train", BatchesSize::measure);
    let corpus = corpus.unwrap_or(UNKNOWN_CORPUS);
    let tokens = batching.usual_real_tokens().min(corpus.tokens()).max(1.0);
    let ranks = request.assumptions.ranks as f64;
    // A wrong `freeze` is left for the run to report.
    let trained_parameters = config.trained_parameters(&train.hyperparameters.freeze);
    let trained_parameters = trained_parameters.unwrap_or(config.parameters());
    let update = train.hyperparameters.update_size(
        tokens,
        corpus.sentence_length,
        train.options.micro_batch_tokens,
    );
    let work = Work {
        schedule: &train.schedule,
        config: &config,
        moments_bytes: 2.0 * 4.0 * trained_parameters as f64,
        updates: request.work_left.unwrap_or(train.schedule.updates),
        update,
        dev: request.input("dev", BatchesSize::measure),
        speed_up: 1.0 + (ranks - 1.0) * RANK_EFFICIENCY,
    };

    let processor = Processor::new(request.assumptions, train.hyperparameters.precision())?;
    let seconds = work.seconds(&processor)?;
    let share_of_one_rank = Update {
        tokens: work.update.tokens / ranks,
        ..work.update
    };
    let mut memory = processor.training_memory(&config, trained_parameters, &share_of_one_rank);
    memory.host_bytes += data_loader_bytes(corpus, work.updates as f64 * tokens);
    if let Some(dev) = work.dev {
        memory.host_bytes += processor.validation_memory(&config, dev.tokens());
    }

    let mut estimate = Estimate::new(cost(seconds, work.disk_bytes(), memory));
    estimate.basis = Some(work.describe(&processor));
    estimate.kernels = processor.kernel_costs(&config, &share_of_one_rank)?;
    if !processor.is_gpu() && seconds > DAY_SECONDS {
        estimate.warning = Some(slow_cpu_warning(work, seconds, request.assumptions)?);
    }
    for output in ["model", "best", "checkpoints"] {
        estimate = estimate.with_output(output, config.clone());
    }
    Ok(estimate.with_output("tokenizer", Vocabulary(config.vocab_size)))
}

/// Returns the shape of the model, if the steps before the training can say what it will be.
fn model_config(train: &Train, request: &EstimateRequest) -> Option<Config> {
    if train.parent.is_some() {
        return request.input("parent", measure_model);
    }
    let Vocabulary(size) = request.input("tokenizer", Vocabulary::measure)?;
    Some(train.hyperparameters.model.config(size))
}

/// Sets the time on the CPU beside that on one H100.
fn slow_cpu_warning(work: Work, cpu_seconds: f64, assumptions: Assumptions) -> Result<String> {
    let with_gpu = Assumptions {
        gpu: Some("h100"),
        ..assumptions
    };
    let on_one_rank = Work {
        speed_up: 1.0,
        ..work
    };
    let gpu_seconds = on_one_rank.seconds(&Processor::new(with_gpu, None)?)?;
    Ok(format!(
        "this training would take about {} on the CPU, and an estimated {} on an H100; \
         use a machine with a GPU and pipe's CUDA build, or try it first with --smoke",
        words::duration(cpu_seconds),
        words::duration(gpu_seconds),
    ))
}

/// What is left of a training.
#[derive(Clone, Copy)]
struct Work<'a> {
    schedule: &'a CheckpointSchedule,
    config: &'a Config,
    /// The size of Adam's two moments together.
    moments_bytes: f64,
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
        let update_seconds = processor.update_seconds(self.config, &self.update)?;
        let training = self.updates as f64 * update_seconds / self.speed_up;
        let each_checkpoint =
            self.saving_seconds(processor) + self.validation_seconds(processor, update_seconds)?;
        Ok(training + self.checkpoints() as f64 * each_checkpoint)
    }

    /// Returns how long the training waits for a snapshot: the weights and Adam's two moments.
    fn saving_seconds(&self, processor: &Processor) -> f64 {
        let seconds = (weights_bytes(self.config) + self.moments_bytes) / DISK_BYTES_PER_SECOND;
        // A GPU waits only for the copy to the host, and trains on while the files are written.
        if processor.is_gpu() {
            seconds / 5.0
        } else {
            seconds
        }
    }

    fn validation_seconds(&self, processor: &Processor, update_seconds: f64) -> Result<f64> {
        let Some(dev) = self.dev else {
            return Ok(0.0);
        };
        // The loss needs a forward pass, which is a third of an update's work.
        let mut seconds = update_seconds / 3.0 * dev.tokens() / self.update.tokens;
        if self.schedule.dev_bleu {
            let greedy = Decoding {
                sentences: dev.pairs,
                sentence_length: dev.sentence_length,
                beam: 1,
            };
            seconds += processor.decoding_seconds(self.config, &greedy)?;
        }
        Ok(seconds)
    }

    /// Counts the checkpoints that are kept, and the two moments of each of the last two snapshots.
    fn disk_bytes(&self) -> f64 {
        let kept = self.checkpoints().min(self.schedule.keep.saturating_add(1));
        let snapshots = self.checkpoints().min(2);
        kept as f64 * weights_bytes(self.config) + snapshots as f64 * self.moments_bytes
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

/// Returns the data loader's memory: an index of all rows, and two windows of ids.
fn data_loader_bytes(corpus: BatchesSize, trained_tokens: f64) -> f64 {
    let window_ids = (2.0 * corpus.tokens()).min(super::data_loader::WINDOW_IDS as f64);
    let ids = (2.0 * window_ids).min(2.0 * trained_tokens);
    // Each id takes four bytes, and each sentence eight more.
    8.0 * corpus.pairs + ids * (4.0 + 8.0 / corpus.sentence_length)
}

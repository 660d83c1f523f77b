//! The state of a training in progress, which resuming, the training loop and the output share.

use pipe_contract::Job;
use pipe_machine::Machine;
use pipe_messages::{Error, OnPath, Result};
use pipe_model::{Config, Network, Runtime};

use super::data::Data;
use super::history::History;
use super::saving::SavedProgress;
use super::settings::Train;
use super::tensorboard::TensorBoardWriter;
use super::throughput::Throughput;
use super::validation::Validation;

/// Everything about a training in progress, except the weights and the optimiser.
pub struct Training<'a> {
    pub settings: &'a Train,
    pub job: &'a Job<'a>,
    pub data: &'a Data,
    pub config: Config,
    pub runtime: Runtime,
    pub history: History,
    pub saved: SavedProgress,
    /// The size of a micro-batch. It shrinks if a GPU runs out of memory.
    pub micro_batch_tokens: usize,
    pub throughput: Throughput,
    /// The name of what sums the gradients, if several ranks train.
    pub collective: Option<&'static str>,
    tensorboard: Option<TensorBoardWriter>,
}

impl<'a> Training<'a> {
    /// Chooses the device and the precision, and returns a training before its first update.
    pub fn new(
        settings: &'a Train,
        job: &'a Job<'a>,
        data: &'a Data,
        config: Config,
    ) -> Result<Self> {
        let runtime = create_runtime(settings, job)?;
        let tensorboard = create_tensorboard_writer(job)?;
        let passes = settings.hyperparameters.passes();
        let micro_batch_tokens = match settings.options.micro_batch_tokens {
            Some(tokens) => tokens,
            None => runtime.micro_batch_tokens(&config).div_ceil(passes),
        };
        Ok(Self {
            settings,
            job,
            data,
            config,
            runtime,
            history: History::default(),
            saved: SavedProgress::default(),
            micro_batch_tokens,
            throughput: Throughput::default(),
            collective: None,
            tensorboard,
        })
    }

    /// Returns how many parameters are not frozen.
    pub fn trained_parameters(&self) -> Result<usize> {
        let frozen = &self.settings.hyperparameters.freeze;
        self.config.trained_parameters(frozen)
    }

    /// Returns how many ranks share each update.
    pub fn rank_count(&self) -> usize {
        match &self.job.machine.rank_group {
            Some(rank_group) => rank_group.ranks.count(),
            None => 1,
        }
    }

    /// Returns whether the saved checkpoints reach the final update or exhaust `patience`.
    pub fn is_finished(&self) -> bool {
        self.saved.chain.is_finished(&self.settings.schedule)
    }

    /// Returns the name under which checkpoints record their validation on this step's dev set.
    pub fn validation_key(&self) -> String {
        self.settings.schedule.validation_key(&self.job.key_inputs)
    }

    /// Returns the dev metrics after `update`. They are empty unless it has a checkpoint.
    pub fn validation_at(&self, update: u64) -> Validation {
        let schedule = &self.settings.schedule;
        self.saved
            .chain
            .validation_at(update, &self.validation_key(), schedule)
    }

    /// Returns the dev metrics of the newest checkpoint.
    pub fn last_validation(&self) -> Validation {
        self.validation_at(self.saved.chain.last_update())
    }

    /// Measures `network`, which has the weights of `update`, on the dev set.
    pub fn validate(&self, network: &dyn Network, update: u64) -> Result<Validation> {
        let validation = Validation::measure(network, self.data, &self.settings.schedule)?;
        if let Some(perplexity) = validation.perplexity
            && !perplexity.is_finite()
        {
            return Err(self.divergence_error("dev perplexity", update));
        }
        Ok(validation)
    }

    /// Returns the error for a `quantity` that has become NaN or infinite.
    pub fn divergence_error(&self, quantity: &str, update: u64) -> Error {
        let mut problem = format!("{quantity} became NaN or infinite at update {update}");
        let saved_update = self.saved.snapshot_update;
        if saved_update > 0 {
            problem += &format!("; the checkpoint of update {saved_update} is kept");
        }
        Error::failure(problem)
            .remedy("lower `peak_learning_rate`, raise `warmup`, or set `clip_norm`")
    }

    /// Appends the new metrics to TensorBoard's file. A failure only gives a warning and closes the
    /// file, since a chart is no reason to stop a training.
    pub fn write_tensorboard(&mut self) {
        let Some(mut writer) = self.tensorboard.take() else {
            return;
        };
        let checkpoints = self.saved.chain.checkpoints.iter();
        let validations = checkpoints
            .map(|checkpoint| (checkpoint.update, self.validation_at(checkpoint.update)));
        match writer.append_new(self.settings.learning_rates(), &self.history, validations) {
            Ok(()) => self.tensorboard = Some(writer),
            Err(cause) => {
                let warning = format!("stopped writing for TensorBoard: {cause}");
                self.job.progress.warn(&warning);
            }
        }
    }
}

fn create_tensorboard_writer(job: &Job) -> Result<Option<TensorBoardWriter>> {
    let Some(folder) = &job.machine.tensorboard else {
        return Ok(None);
    };
    Ok(Some(TensorBoardWriter::create(folder).writing(folder)?))
}

fn create_runtime(settings: &Train, job: &Job) -> Result<Runtime> {
    // Ranks share the machine's cores, so this one computes with its own part of them.
    let threads = match &job.machine.rank_group {
        Some(rank_group) => rank_group.threads,
        None => job.machine.threads,
    };
    let machine = Machine {
        threads,
        ..job.machine.clone()
    };
    Runtime::for_step(&machine, settings.hyperparameters.precision(), job.progress)
}

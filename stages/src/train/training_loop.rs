//! The training loop. After each update it logs, saves and stops, if any of those is due.
//!
//! On the CPU these happen in turn. A GPU must not be left idle, which brings two differences:
//!
//! - Its metrics are read only every few updates, so the history lags behind the updates.
//! - Its snapshots are written by a background thread. That checkpoint may turn out to end the
//!   training, and then the updates that ran meanwhile are discarded.

use std::panic::resume_unwind;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Instant;

use pipe_messages::{Error, Result, words};
use pipe_model::{Batch, Measured, Pair, Trainer};

use super::bidirectional::reverse_every_second;
use super::data_loader::{Batches, DataLoader};
use super::saving::{PendingSave, SavedProgress};
use super::training::Training;
use super::update_progress;

/// Reading the metrics waits for the GPU, and leaves it idle until the next update is queued.
const GPU_UPDATES_PER_LOG: u64 = 25;

/// Trains from the update after the last snapshot until the training is finished or interrupted.
pub fn run(training: &mut Training, trainer: &mut dyn Trainer) -> Result<()> {
    let job = training.job;
    let seed = training.settings.hyperparameters.seed;
    let loader = DataLoader::open(job.input("train"), &training.data.batching, seed)?;
    let introduction = format!(
        "{} parameters; an epoch is {}",
        words::number(training.config.parameters()),
        words::count(loader.updates_per_epoch(), "update")
    );

    let config = training.config.clone();
    let micro_batch_tokens = training.micro_batch_tokens;
    let rank_count = training.rank_count();
    let bidirectional_updates = training.settings.hyperparameters.bidirectional_updates;
    let collate = |update, pairs: &[Pair]| {
        if update > bidirectional_updates {
            return Batch::shared(pairs, &config, micro_batch_tokens, rank_count);
        }
        let mixed = reverse_every_second(pairs);
        Batch::shared(&mixed, &config, micro_batch_tokens, rank_count)
    };

    let updates_done = training.saved.snapshot_update;
    let last_update = training.settings.schedule.updates;
    job.progress
        .begin(updates_done, Some(last_update), "updates");
    loader.load(updates_done + 1..=last_update, collate, |mut batches| {
        // The wait for the first batch is start-up, so it comes before the loop starts its clocks.
        batches.peek();
        job.progress.note(&introduction);
        thread::scope(|scope| TrainingLoop::new(training, trainer).run(scope, batches))
    })
}

/// The state of the loop. `'scope` is that of the threads which write snapshots in the background.
struct TrainingLoop<'scope, 'job> {
    training: &'scope mut Training<'job>,
    trainer: &'scope mut dyn Trainer,
    on_gpu: bool,
    /// How many updates were done before this run.
    resumed_at: u64,
    last_snapshot: Instant,
    /// When the bookkeeping of the previous update ended. Training time is counted from here.
    update_start: Instant,
    /// The thread that is writing a GPU's snapshot.
    background_save: Option<ScopedJoinHandle<'scope, Result<SavedProgress>>>,
}

/// What has to be done after an update.
#[derive(Clone, Copy)]
struct Due {
    /// Whether to read the metrics and show the progress.
    log: bool,
    /// Whether to write a snapshot, which at some updates is also a checkpoint.
    save: bool,
    /// Whether a signal has asked the training to stop.
    stop: bool,
}

impl<'scope, 'job> TrainingLoop<'scope, 'job> {
    fn new(training: &'scope mut Training<'job>, trainer: &'scope mut dyn Trainer) -> Self {
        Self {
            on_gpu: training.runtime.is_gpu(),
            resumed_at: training.saved.snapshot_update,
            training,
            trainer,
            last_snapshot: Instant::now(),
            update_start: Instant::now(),
            background_save: None,
        }
    }

    fn run(mut self, scope: &'scope Scope<'scope, '_>, batches: Batches<Batch>) -> Result<()> {
        for loaded in batches {
            let (update, batch) = loaded?;
            self.exclude_gpu_start_up_from_timing();
            self.train_on(update, &batch)?;

            let due = self.due_after(update);
            let metrics = if due.log {
                self.trainer.measurements()?
            } else {
                Vec::new()
            };
            self.training.throughput.training_time += self.update_start.elapsed();

            if self.should_join_background_save(due, &metrics) {
                self.join_background_save()?;
            }
            // That checkpoint may have exhausted `patience`, and then later updates are discarded.
            if self.training.is_finished() {
                break;
            }
            self.record(metrics)?;

            if due.save {
                self.save(scope, update, due)?;
            }
            // A save on this thread may have been the last one.
            if self.training.is_finished() {
                break;
            }
            self.stop_if_saved_and_requested(update)?;

            if due.log {
                let detail = self.progress_detail();
                self.training.job.progress.advance(update, &detail);
                self.training.write_tensorboard();
            }
            self.update_start = Instant::now();
        }
        self.join_background_save()
    }

    /// Restarts the clock after a GPU's first metrics have been read. Until then the GPU loads
    /// cuBLAS's kernels and allocates its buffers, which says nothing about its speed.
    fn exclude_gpu_start_up_from_timing(&mut self) {
        let has_logged = self.training.history.last_update() > self.resumed_at;
        if self.on_gpu && has_logged {
            self.training.throughput.end_start_up();
        }
    }

    /// Runs one update. On a GPU, this only queues the work.
    fn train_on(&mut self, update: u64, batch: &Batch) -> Result<()> {
        let hyperparameters = &self.training.settings.hyperparameters;
        let regularisation = hyperparameters.regularisation(update);
        let learning_rate = self.training.settings.learning_rates().at(update);
        let step = hyperparameters.optimiser_step(update, learning_rate);
        let slow_update_detail = self.slow_update_detail();
        let mut run_update = || self.trainer.update(batch, regularisation, step);
        match slow_update_detail {
            Some(detail) => {
                let progress = self.training.job.progress;
                update_progress::show_during(progress, update, batch, &detail, run_update)?;
            }
            None => run_update()?,
        }
        self.note_smaller_micro_batches();
        self.training.throughput.updates += 1;
        self.training.throughput.tokens += batch.target_tokens();
        Ok(())
    }

    /// Returns the text to show while the next update runs, or `None` if updates are too quick to
    /// need a display of their own.
    fn slow_update_detail(&self) -> Option<String> {
        let Some(seconds) = self.training.throughput.seconds_per_update() else {
            // The first update may be slow, and there are no metrics to show yet.
            return Some(String::new());
        };
        let is_slow = seconds > update_progress::INTERVAL.as_secs_f64();
        is_slow.then(|| self.progress_detail())
    }

    /// Tells the user if the trainer has run out of memory and has split its micro-batches.
    fn note_smaller_micro_batches(&mut self) {
        if let Some(tokens) = self.trainer.split_tokens()
            && tokens < self.training.micro_batch_tokens
        {
            self.training.micro_batch_tokens = tokens;
            self.training.job.progress.note(&format!(
                "memory ran out, so the same rows go through in micro-batches of {}",
                words::count(tokens, "token")
            ));
        }
    }

    /// Decides what has to be done after `update`.
    fn due_after(&self, update: u64) -> Due {
        let settings = self.training.settings;
        let stop = self.training.job.stop_requested();
        let snapshot_seconds = 60.0 * settings.options.snapshot_minutes;
        let snapshot_is_due = self.last_snapshot.elapsed().as_secs_f64() >= snapshot_seconds;
        let cools_down_next = settings.learning_rates().cools_down_after(update);
        let save =
            stop || snapshot_is_due || cools_down_next || settings.schedule.is_checkpoint(update);
        let log = save || !self.on_gpu || update.is_multiple_of(GPU_UPDATES_PER_LOG);
        Due { log, save, stop }
    }

    /// Returns whether to take the result of the background save at this point.
    ///
    /// That checkpoint may end the training, and then nothing after it counts. So it is waited for
    /// before another save, and before a divergence is reported. Otherwise it is only collected
    /// once it is ready.
    fn should_join_background_save(&self, due: Due, metrics: &[Measured]) -> bool {
        let Some(thread) = &self.background_save else {
            return false;
        };
        let has_diverged = !metrics.iter().all(Measured::is_finite);
        due.save || has_diverged || (due.log && thread.is_finished())
    }

    fn join_background_save(&mut self) -> Result<()> {
        let Some(thread) = self.background_save.take() else {
            return Ok(());
        };
        let joined = self.training.throughput.time_saving(|| thread.join());
        self.training.saved = joined.unwrap_or_else(|panic| resume_unwind(panic))?;
        Ok(())
    }

    /// Appends the metrics of the latest updates to the history. It fails if training has diverged.
    fn record(&mut self, metrics: Vec<Measured>) -> Result<()> {
        let training = &mut *self.training;
        for measured in metrics {
            if !measured.is_finite() {
                let update = training.history.last_update() + 1;
                return Err(training.divergence_error("the loss or its gradient", update));
            }
            training.history.push(measured);
        }
        Ok(())
    }

    /// Saves a snapshot, after validating it if the schedule has a checkpoint at `update`.
    fn save(&mut self, scope: &'scope Scope<'scope, '_>, update: u64, due: Due) -> Result<()> {
        let training = &mut *self.training;
        let state = training.throughput.time_saving(|| self.trainer.state())?;
        let is_finite = training.throughput.time_saving(|| state.is_finite());
        if !is_finite {
            return Err(training.divergence_error("a weight", update));
        }
        let validation = if training.settings.schedule.is_checkpoint(update) {
            Some(training.validate(self.trainer.network(), update)?)
        } else {
            None
        };
        let pending = PendingSave {
            settings: training.settings,
            job: training.job,
            tokenizer: &training.data.tokenizer,
            vocabulary_digest: training.data.vocabulary_digest,
            saved: training.saved.clone(),
            history: training.history.clone(),
            validation,
        };
        // A GPU keeps training while a copy of its state is written. The CPU waits, since a copy
        // would nearly double its memory.
        if self.on_gpu && !due.stop {
            let state = state.detached();
            self.background_save = Some(scope.spawn(move || pending.write(&state)));
        } else {
            training.saved = training.throughput.time_saving(|| pending.write(&state))?;
        }
        self.last_snapshot = Instant::now();
        Ok(())
    }

    /// Ends the loop if a signal has asked for that and no update would be lost.
    fn stop_if_saved_and_requested(&self, update: u64) -> Result<()> {
        let is_saved = self.training.saved.snapshot_update == update;
        if is_saved && self.training.job.stop_requested() {
            let message = format!("interrupted; saved at update {}", words::number(update));
            return Err(Error::interrupted(message));
        }
        Ok(())
    }

    /// Returns the loss, the dev perplexity and the speed, as the progress line shows them.
    fn progress_detail(&self) -> String {
        let training = &*self.training;
        let mut detail = format!("loss {:.3}", training.history.recent_loss());
        if let Some(perplexity) = training.last_validation().perplexity {
            detail += &format!(", dev perplexity {perplexity:.2}");
        }
        let speed = words::number(training.throughput.tokens_per_second().round());
        format!("{detail}, {speed} tokens/s")
    }
}

//! The loop of a training: an update, and then whatever is due of logging, saving and stopping.

use std::panic::resume_unwind;
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use pipe_messages::{Error, Result, words};
use pipe_model::{Batch, Measured, State, Trainer};

use super::feed::Feed;
use super::heartbeat;
use super::saving::{Saved, Saving};
use super::session::Session;
use super::settings::Train;

/// Reading a loss waits for the GPU, and leaves it idle until the next update is queued.
const GPU_UPDATES_PER_LOG: u64 = 25;

impl<'a> Session<'a> {
    pub fn train_on(&mut self, trainer: &mut dyn Trainer) -> Result<()> {
        let (
            Train {
                recipe, horizon, ..
            },
            job,
        ) = (self.train, self.job);
        let (config, micro_batch_tokens, ranks) =
            (self.config.clone(), self.micro_batch_tokens, self.ranks());
        let feed = Feed::open(job.input("train"), &self.data.batching, recipe.seed)?;
        let epoch = words::count(feed.updates_per_epoch(), "update");
        job.progress
            .begin(self.saved.update, Some(horizon.updates), "updates");
        feed.serve(
            self.saved.update + 1..=horizon.updates,
            |pairs| Batch::shared(pairs, &config, micro_batch_tokens, ranks),
            |batches| {
                // The wait for the first window is start-up.
                let mut batches = batches.peekable();
                batches.peek();
                job.progress.note(&format!(
                    "{} parameters; an epoch is {epoch}",
                    words::number(config.parameters())
                ));
                self.run_updates(trainer, batches)
            },
        )
    }

    /// A GPU goes on while its state is written. The CPU waits, since a copy would nearly double its memory.
    fn run_updates(
        &mut self,
        trainer: &mut dyn Trainer,
        batches: impl Iterator<Item = Result<(u64, Batch)>>,
    ) -> Result<()> {
        let (Train { horizon, pace, .. }, job, on_gpu) =
            (self.train, self.job, self.runtime.is_gpu());
        let (start, mut last_snapshot, mut idle_until) =
            (self.saved.update, Instant::now(), Instant::now());
        thread::scope(|scope| {
            let mut writer: Option<ScopedJoinHandle<Result<Saved>>> = None;
            for next in batches {
                let (update, batch) = next?;
                if on_gpu
                    && self.throughput.untimed_tokens == 0
                    && self.history.0.len() as u64 > start
                {
                    // Until its first log a GPU loads cuBLAS's kernels and allocates, which is start-up.
                    (self.throughput.untimed_tokens, self.throughput.training) =
                        (self.throughput.tokens, Duration::ZERO);
                }
                self.update(trainer, update, &batch)?;
                let (stop, due) = (
                    job.stop_requested(),
                    last_snapshot.elapsed().as_secs_f64() >= 60.0 * pace.snapshot_minutes,
                );
                let saves = stop || due || horizon.is_checkpoint(update);
                let logs = saves || !on_gpu || update.is_multiple_of(GPU_UPDATES_PER_LOG);
                let measured = if logs {
                    trainer.measurements()?
                } else {
                    Vec::new()
                };
                self.throughput.training += idle_until.elapsed();
                // The checkpoint that is being written may be the last, and then what came after it does not count.
                let must_know = saves || !measured.iter().all(Measured::is_finite);
                self.take_back(writer.take_if(|writer| must_know || logs && writer.is_finished()))?;
                if self.saved.chain.is_finished(horizon) {
                    break;
                }
                self.log(measured)?;
                if saves {
                    let (state, saving) = self.prepare_saving(trainer, update)?;
                    if on_gpu && !stop {
                        let state = state.detached();
                        writer = Some(scope.spawn(move || saving.write(&state)));
                    } else {
                        self.saved = self.throughput.while_saving(|| saving.write(&state))?;
                    }
                    last_snapshot = Instant::now();
                }
                if self.saved.chain.is_finished(horizon) {
                    break;
                } else if self.saved.update == update && job.stop_requested() {
                    return Err(Error::interrupted(format!(
                        "interrupted; saved at update {}",
                        words::number(update)
                    )));
                } else if logs {
                    job.progress.advance(update, &self.progress_detail());
                    self.update_board();
                }
                idle_until = Instant::now();
            }
            self.take_back(writer)
        })
    }

    fn update(&mut self, trainer: &mut dyn Trainer, update: u64, batch: &Batch) -> Result<()> {
        let recipe = &self.train.recipe;
        let mut train =
            || trainer.update(batch, recipe.regularisation(update), recipe.step(update));
        let seconds_per_update =
            self.throughput.training.as_secs_f64() / self.throughput.updates as f64;
        // Until one update is done, nobody knows how long it takes.
        if self.throughput.updates == 0 {
            heartbeat::during(self.job.progress, update, batch, "", train)?;
        } else if seconds_per_update > heartbeat::INTERVAL.as_secs_f64() {
            heartbeat::during(
                self.job.progress,
                update,
                batch,
                &self.progress_detail(),
                train,
            )?;
        } else {
            train()?;
        }
        if let Some(tokens) = trainer
            .split_tokens()
            .filter(|tokens| *tokens < self.micro_batch_tokens)
        {
            self.micro_batch_tokens = tokens;
            let tokens = words::count(tokens, "token");
            self.job.progress.note(&format!(
                "memory ran out, so the same rows go through in pieces of {tokens}"
            ));
        }
        self.throughput.updates += 1;
        self.throughput.tokens += batch.target_tokens();
        Ok(())
    }

    fn log(&mut self, updates: Vec<Measured>) -> Result<()> {
        for measured in updates {
            if !measured.is_finite() {
                return Err(
                    self.diverged("the loss or its gradient", self.history.0.len() as u64 + 1)
                );
            }
            self.history.0.push(measured);
        }
        Ok(())
    }

    fn prepare_saving<'l>(
        &mut self,
        trainer: &'l dyn Trainer,
        update: u64,
    ) -> Result<(State<'l>, Saving<'a>)> {
        let state = self.throughput.while_saving(|| {
            trainer
                .state()
                .map(|state| state.is_finite().then_some(state))
        })?;
        let state = state.ok_or_else(|| self.diverged("a weight", update))?;
        let validation = self
            .train
            .horizon
            .is_checkpoint(update)
            .then(|| self.validate(trainer.network(), update))
            .transpose()?;
        let (before, history) = (self.saved.clone(), self.history.clone());
        Ok((
            state,
            Saving {
                train: self.train,
                job: self.job,
                tokenizer: &self.data.tokenizer,
                vocabulary: self.data.vocabulary,
                before,
                history,
                validation,
            },
        ))
    }

    fn take_back(&mut self, writer: Option<ScopedJoinHandle<Result<Saved>>>) -> Result<()> {
        if let Some(writer) = writer {
            self.saved = self
                .throughput
                .while_saving(|| writer.join())
                .unwrap_or_else(|panic| resume_unwind(panic))?;
        }
        Ok(())
    }

    fn progress_detail(&self) -> String {
        let validation =
            self.validation_at(self.saved.chain.marks.last().map_or(0, |mark| mark.update));
        let dev = validation
            .perplexity
            .map(|perplexity| format!(", dev perplexity {perplexity:.2}"))
            .unwrap_or_default();
        let speed = words::number(self.throughput.tokens_per_second().round());
        format!(
            "loss {:.3}{dev}, {speed} tokens/s",
            self.history.recent_loss()
        )
    }
}

//! One process's share of a training: take up what is saved, run the updates, save as it goes.

use std::fs;
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use pipe_contract::{Error, Job, OnPath, Outcome, Result, words};
use pipe_model::{Batch, Config, Learner, Measured, ModelFolder, Network, Origin, Runtime, State};

use super::board::Board;
use super::data::Data;
use super::effort::Effort;
use super::feed::Feed;
use super::history::History;
use super::output::Held;
use super::route::Route;
use super::saving::{Saved, Saving};
use super::settings::Train;
use super::validation::Validation;

/// Reading a loss waits for the card, and leaves it idle until the next update is queued.
const CARD_UPDATES_PER_LOG: u64 = 25;

struct Session<'a> {
    train: &'a Train,
    job: &'a Job<'a>,
    data: &'a Data,
    config: Config,
    runtime: Runtime,
    history: History,
    saved: Saved,
    micro_batch_tokens: usize,
    effort: Effort,
    board: Option<Board>,
}

pub fn run(train: &Train, job: &Job) -> Result<Outcome> {
    let parent = job.inputs.get("parent");
    let inherited = parent.map(|folder| ModelFolder::open(folder).map(|model| model.config)).transpose()?;
    let train = &inherited.as_ref().map_or_else(|| Ok(train.clone()), |config| train.inheriting(config))?;
    let (data, horizon) = (&Data::read(job)?, &train.horizon);
    if data.dev.is_empty() && (horizon.patience.is_some() || horizon.dev_bleu) {
        return Err(Error::usage("`patience` and dev BLEU need a dev set").remedy("add one to the corpus"));
    }
    let config = inherited.unwrap_or_else(|| train.recipe.model.config(data.subwords.size()));
    let board = job.machine.tensorboard.as_ref().map(|folder| Board::create(folder).writing(folder));
    let runtime = Runtime::for_step(job.machine, train.recipe.precision(), job.progress)?;
    let mut session = Session {
        train,
        job,
        data,
        micro_batch_tokens: train.pace.micro_batch_tokens.unwrap_or_else(|| runtime.micro_batch_tokens(&config)),
        config,
        runtime,
        history: History::default(),
        saved: Saved::default(),
        effort: Effort::default(),
        board: board.transpose()?,
    };
    let state = session.take_up_saved_work()?;
    if !session.saved.chain.is_finished(horizon) {
        session.require_room()?;
        let fresh = Origin::Fresh { config: session.config.clone(), seed: train.recipe.seed };
        let start = parent.map_or(fresh, |folder| Origin::Parent(folder));
        let mut learner = session.runtime.learner(state.as_deref().map_or(start, Origin::Saved))?;
        learner.freeze(&train.recipe.freeze)?;
        state.iter().try_for_each(|folder| fs::remove_dir_all(folder).writing(folder))?;
        session.train_on(&mut *learner)?;
    }
    session.saved.held.assemble(&session.saved.chain, horizon, job.output)?;
    let end = session.saved.chain.marks.last().map_or(0, |mark| mark.update);
    session.history.0.truncate(end as usize);
    session.update_board();
    session.history.write(job.output, &train.recipe, |update| session.validation_at(update))?;
    Ok(Outcome { resumed: state.is_some(), ..session.outcome(end) })
}

impl<'a> Session<'a> {
    fn dev(&self) -> &str {
        super::dev_digest(&self.job.key_inputs)
    }

    fn validation_at(&self, update: u64) -> Validation {
        self.saved.chain.validation_at(update, self.dev(), &self.train.horizon)
    }

    /// Returns the folder of the state to go on from.
    fn take_up_saved_work(&mut self) -> Result<Option<PathBuf>> {
        let (shelf, horizon) = (self.job.shelf, &self.train.horizon);
        // Opening a damaged entry names it and sets it aside, so each round has fewer to choose from.
        for name in shelf.names()?.iter().filter(|name| shelf.peek(name).is_none()) {
            shelf.open(name)?;
        }
        let (route, state) = loop {
            let route = Route::choose(horizon, self.dev(), shelf)?;
            let Some((entry, _)) = &route.state else {
                route.describe_restart(horizon).inspect(|why| self.job.progress.note(why));
                return Ok(None);
            };
            let weights =
                route.weights.iter().map(|mark| Ok(shelf.open(&mark.entry())?.map(|folder| (mark.update, folder))));
            if let (Some(weights), Some(state)) = (weights.collect::<Result<_>>()?, shelf.open(entry)?) {
                self.saved.held = Held(weights);
                break (route, state);
            }
        };
        route.describe(horizon).inspect(|what| self.job.progress.note(what));
        (self.history, self.saved.update) = (History::read(&state)?, route.start());
        for mut mark in route.marks {
            if self.saved.chain.is_finished(horizon) {
                break;
            }
            let validation = match mark.validation(self.dev(), horizon) {
                Some(validation) => validation,
                None => {
                    let network = self.runtime.network(&[ModelFolder::open(&self.saved.held.0[&mark.update])?])?;
                    let validation = self.validate(&*network, mark.update)?;
                    mark.validations.insert(self.dev().to_owned(), validation);
                    validation
                }
            };
            self.saved.chain.push(mark, validation, horizon);
        }
        Ok(Some(state))
    }

    fn require_room(&self) -> Result<()> {
        let (horizon, model) = (&self.train.horizon, 4 * self.config.parameters() as u64);
        self.runtime.require_memory(&self.config)?;
        let to_come = horizon.updates.div_ceil(horizon.checkpoint_every) - self.saved.chain.marks.len() as u64;
        let unheld = horizon.keep.saturating_sub(self.saved.held.0.len() as u64).max(1);
        let checkpoints = to_come.min(unheld).min(horizon.patience.unwrap_or(u64::MAX));
        // A state adds two moments to its weights, and a new one is written before the oldest goes.
        let states = if self.saved.update == 0 { to_come.min(3) } else { 1 };
        self.job.require_space(model.saturating_mul(checkpoints + 2 * states), ", or lower `keep`")
    }

    fn train_on(&mut self, learner: &mut dyn Learner) -> Result<()> {
        let (Train { recipe, horizon, .. }, job) = (self.train, self.job);
        let (config, piece_tokens) = (self.config.clone(), self.micro_batch_tokens);
        let feed = Feed::open(job.input("train"), &self.data.batching, recipe.seed)?;
        let epoch = words::count(feed.updates_per_epoch(), "update");
        job.progress.begin(self.saved.update, Some(horizon.updates), "updates");
        feed.serve(
            self.saved.update + 1..=horizon.updates,
            |pairs| Batch::new(pairs, &config, piece_tokens),
            |batches| {
                // The wait for the first window is start-up.
                let mut batches = batches.peekable();
                batches.peek();
                job.progress.note(&format!("{} parameters; an epoch is {epoch}", words::number(config.parameters())));
                self.run_updates(learner, batches)
            },
        )
    }

    /// A card goes on while its state is written. The CPU waits, since a copy would nearly double its memory.
    fn run_updates(
        &mut self,
        learner: &mut dyn Learner,
        batches: impl Iterator<Item = Result<(u64, Batch)>>,
    ) -> Result<()> {
        let (Train { horizon, pace, .. }, job, on_card) = (self.train, self.job, self.runtime.is_card());
        let (start, mut last_snapshot, mut idle_until) = (self.saved.update, Instant::now(), Instant::now());
        thread::scope(|scope| {
            let mut writer: Option<ScopedJoinHandle<Result<Saved>>> = None;
            for next in batches {
                let (update, batch) = next?;
                if on_card && self.effort.untimed_tokens == 0 && self.history.0.len() as u64 > start {
                    // Until its first log a card loads cuBLAS's kernels and allocates, which is start-up.
                    (self.effort.untimed_tokens, self.effort.training) = (self.effort.tokens, Duration::ZERO);
                }
                self.update(learner, update, &batch)?;
                let (stop, due) =
                    (job.stop_requested(), last_snapshot.elapsed().as_secs_f64() >= 60.0 * pace.snapshot_minutes);
                let saves = stop || due || horizon.is_checkpoint(update);
                let logs = saves || !on_card || update.is_multiple_of(CARD_UPDATES_PER_LOG);
                let measured = if logs { learner.measurements()? } else { Vec::new() };
                self.effort.training += idle_until.elapsed();
                // The checkpoint that is being written may be the last, and then what came after it does not count.
                let must_know = saves || !measured.iter().all(Measured::is_finite);
                self.take_back(writer.take_if(|writer| must_know || logs && writer.is_finished()))?;
                if self.saved.chain.is_finished(horizon) {
                    break;
                }
                self.log(measured)?;
                if saves {
                    let (state, saving) = self.prepare_saving(learner, update)?;
                    if on_card && !stop {
                        let state = state.detached();
                        writer = Some(scope.spawn(move || saving.write(&state)));
                    } else {
                        self.saved = self.effort.while_saving(|| saving.write(&state))?;
                    }
                    last_snapshot = Instant::now();
                }
                if self.saved.chain.is_finished(horizon) {
                    break;
                } else if self.saved.update == update && job.stop_requested() {
                    return Err(Error::interrupted(format!("interrupted; saved at update {}", words::number(update))));
                } else if logs {
                    self.show_progress(update);
                    self.update_board();
                }
                idle_until = Instant::now();
            }
            self.take_back(writer)
        })
    }

    fn update(&mut self, learner: &mut dyn Learner, update: u64, batch: &Batch) -> Result<()> {
        let recipe = &self.train.recipe;
        learner.update(batch, recipe.regularisation(update), recipe.step(update))?;
        if let Some(tokens) = learner.split_tokens().filter(|tokens| *tokens < self.micro_batch_tokens) {
            self.micro_batch_tokens = tokens;
            let tokens = words::count(tokens, "token");
            self.job.progress.note(&format!("memory ran out, so the same rows go through in pieces of {tokens}"));
        }
        self.effort.updates += 1;
        self.effort.tokens += batch.target_tokens();
        Ok(())
    }

    fn log(&mut self, updates: Vec<Measured>) -> Result<()> {
        for measured in updates {
            if !measured.is_finite() {
                return Err(self.diverged("the loss or its gradient", self.history.0.len() as u64 + 1));
            }
            self.history.0.push(measured);
        }
        Ok(())
    }

    fn diverged(&self, what: &str, update: u64) -> Error {
        let kept = if self.saved.update > 0 {
            format!("; the checkpoint of update {} is kept", self.saved.update)
        } else {
            String::new()
        };
        Error::failure(format!("{what} became NaN or infinite at update {update}{kept}"))
            .remedy("lower `peak_learning_rate`, raise `warmup`, or set `clip_norm`")
    }

    fn validate(&self, network: &dyn Network, update: u64) -> Result<Validation> {
        let validation = Validation::measure(network, self.data, self.train.horizon.dev_bleu)?;
        if validation.perplexity.is_some_and(|perplexity| !perplexity.is_finite()) {
            return Err(self.diverged("dev perplexity", update));
        }
        Ok(validation)
    }

    fn prepare_saving<'l>(&mut self, learner: &'l dyn Learner, update: u64) -> Result<(State<'l>, Saving<'a>)> {
        let state = self.effort.while_saving(|| learner.state().map(|state| state.is_finite().then_some(state)))?;
        let state = state.ok_or_else(|| self.diverged("a weight", update))?;
        let validation =
            self.train.horizon.is_checkpoint(update).then(|| self.validate(learner.network(), update)).transpose()?;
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
            self.saved = self.effort.while_saving(|| writer.join()).unwrap_or_else(|panic| resume_unwind(panic))?;
        }
        Ok(())
    }

    /// A chart that cannot be written is no reason to stop a training.
    fn update_board(&mut self) {
        let Some(mut board) = self.board.take() else { return };
        let checkpoints = self.saved.chain.marks.iter().map(|mark| (mark.update, self.validation_at(mark.update)));
        match board.catch_up(&self.train.recipe, &self.history.0, checkpoints) {
            Ok(()) => self.board = Some(board),
            Err(cause) => self.job.progress.warn(&format!("stopped writing for TensorBoard: {cause}")),
        }
    }

    fn show_progress(&self, update: u64) {
        let validation = self.validation_at(self.saved.chain.marks.last().map_or(0, |mark| mark.update));
        let dev =
            validation.perplexity.map(|perplexity| format!(", dev perplexity {perplexity:.2}")).unwrap_or_default();
        let speed = words::number(self.effort.tokens_per_second().round());
        self.job.progress.advance(update, &format!("loss {:.3}{dev}, {speed} tokens/s", self.history.recent_loss()));
    }

    fn outcome(&self, end: u64) -> Outcome {
        let (last, loss) = (self.validation_at(end), self.history.recent_loss());
        let mut summary = format!("{}, loss {loss:.3}", words::count(end, "update"));
        summary.extend(last.perplexity.map(|perplexity| format!(", dev perplexity {perplexity:.2}")));
        summary.extend(last.bleu.map(|bleu| format!(", dev BLEU {bleu:.2}")));
        summary.extend((end < self.train.horizon.updates).then_some("; out of patience"));
        let outcome = Outcome::new(summary)
            .metric("updates", end)
            .metric("parameters", self.config.parameters())
            .metric("loss", loss)
            .metric("dev_perplexity", last.perplexity)
            .metric("dev_bleu", last.bleu)
            .metric("best_update", self.saved.chain.best().map(|mark| mark.update))
            .effort("updates_run", self.effort.updates)
            .effort("target_tokens", self.effort.tokens)
            .effort("target_tokens_per_second", self.effort.tokens_per_second())
            .effort("saving_seconds", self.effort.saving.as_secs_f64())
            .runtime("engine", self.runtime.name())
            .runtime("precision", pipe_contract::keyed(&self.runtime.precision))
            .runtime("threads", self.job.machine.threads)
            .runtime("micro_batch_tokens", self.micro_batch_tokens);
        Outcome { work: Some(self.effort.updates), ..outcome }
    }
}

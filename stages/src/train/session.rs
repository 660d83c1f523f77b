//! One process's share of a training: take up what is saved, run the updates, save as it goes.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pipe_contract::{Digest, Error, Job, OnPath, Outcome, Result, words};
use pipe_model::{Adam, Batch, Config, Learner, ModelFolder, Network, Origin, Regularisation, Runtime};

use super::data::Data;
use super::feed::Feed;
use super::history::History;
use super::output::{self, Held};
use super::route::{Chain, Route};
use super::settings::Train;
use super::snapshot::{self, Mark, Snapshot};
use super::validation::Validation;

struct Session<'a> {
    train: &'a Train,
    job: &'a Job<'a>,
    data: &'a Data,
    config: Config,
    runtime: Runtime,
    chain: Chain,
    held: Held,
    history: History,
    /// The update of the newest full state that this run saved or started from.
    saved: u64,
    effort: Effort,
}

#[derive(Default)]
struct Effort {
    updates: u64,
    tokens: usize,
    training: Duration,
    saving: Duration,
}

impl Effort {
    fn tokens_per_second(&self) -> f64 {
        if self.tokens == 0 { 0.0 } else { self.tokens as f64 / self.training.as_secs_f64() }
    }
}

pub fn run(train: &Train, job: &Job) -> Result<Outcome> {
    let (data, horizon) = (&Data::read(job)?, &train.horizon);
    if data.dev.is_empty() && (horizon.patience.is_some() || horizon.dev_bleu) {
        return Err(Error::usage("`patience` and dev BLEU need a dev set").remedy("add one to the corpus"));
    }
    let mut session = Session {
        train,
        job,
        data,
        config: train.recipe.model.config(data.subwords.size()),
        runtime: Runtime::new(job.machine, train.recipe.precision())?,
        chain: Chain::default(),
        held: Held::default(),
        history: History::default(),
        saved: 0,
        effort: Effort::default(),
    };
    let state = session.take_up_saved_work()?;
    if !session.chain.is_finished(horizon) {
        session.require_room()?;
        let fresh = Origin::Fresh { config: session.config.clone(), seed: train.recipe.seed };
        let mut learner = session.runtime.learner(state.as_deref().map_or(fresh, Origin::Saved))?;
        state.iter().try_for_each(|folder| fs::remove_dir_all(folder).writing(folder))?;
        session.train_on(&mut *learner)?;
    }
    session.held.assemble(&session.chain, horizon, job.output)?;
    let end = session.chain.marks.last().map_or(0, |mark| mark.update);
    session.history.0.truncate(end as usize);
    session.history.write(job.output, &train.recipe, |update| session.validation_at(update))?;
    Ok(Outcome { resumed: state.is_some(), ..session.outcome(end) })
}

impl Session<'_> {
    fn dev(&self) -> &str {
        super::dev_digest(&self.job.key_inputs)
    }

    fn validation_of(&self, mark: &Mark) -> Option<Validation> {
        mark.validations.get(self.dev())?.for_horizon(&self.train.horizon)
    }

    fn validation_at(&self, update: u64) -> Validation {
        let place = self.chain.marks.binary_search_by_key(&update, |mark| mark.update).ok();
        place.and_then(|place| self.validation_of(&self.chain.marks[place])).unwrap_or_default()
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
                self.held = Held(weights);
                break (route, state);
            }
        };
        route.describe(horizon).inspect(|what| self.job.progress.note(what));
        (self.history, self.saved) = (History::read(&state)?, route.start());
        for mark in route.marks {
            if self.chain.is_finished(horizon) {
                break;
            }
            match self.validation_of(&mark) {
                Some(validation) => self.chain.push(mark, validation, horizon),
                None => self
                    .validate(mark.clone(), &*self.runtime.network(&ModelFolder::open(&self.held.0[&mark.update])?)?)?,
            }
        }
        Ok(Some(state))
    }

    fn require_room(&self) -> Result<()> {
        let (horizon, model) = (&self.train.horizon, 4 * self.config.parameters() as u64);
        self.runtime.require_memory(&self.config)?;
        let to_come = horizon.updates.div_ceil(horizon.checkpoint_every) - self.chain.marks.len() as u64;
        let unheld = horizon.keep.saturating_sub(self.held.0.len() as u64).max(1);
        let checkpoints = to_come.min(unheld).min(horizon.patience.unwrap_or(u64::MAX));
        // A state adds two moments to its weights, and a new one is written before the oldest goes.
        let states = if self.saved == 0 { to_come.min(3) } else { 1 };
        self.job.require_space(model.saturating_mul(checkpoints + 2 * states), ", or lower `keep`")
    }

    fn train_on(&mut self, learner: &mut dyn Learner) -> Result<()> {
        let (Train { recipe, horizon, pace }, job, data) = (self.train, self.job, self.data);
        let (config, piece_tokens) = (self.config.clone(), self.micro_batch_tokens());
        let feed = Feed::open(job.input("train"), &data.batching, recipe.seed)?;
        let (updates, epoch) = (self.saved + 1..=horizon.updates, words::count(feed.updates_per_epoch(), "update"));
        job.progress.begin(self.saved, Some(horizon.updates), "updates");
        feed.serve(
            updates,
            |pairs| Batch::new(pairs, &config, piece_tokens),
            |batches| {
                // The wait for the first window is start-up.
                let mut batches = batches.peekable();
                batches.peek();
                job.progress.note(&format!("{} parameters; an epoch is {epoch}", words::number(config.parameters())));
                let (mut last_snapshot, mut idle_until) = (Instant::now(), Instant::now());
                for next in batches {
                    let (update, batch) = next?;
                    self.update(learner, update, &batch)?;
                    self.effort.training += idle_until.elapsed();
                    let (stop, due) =
                        (job.stop_requested(), last_snapshot.elapsed().as_secs_f64() >= 60.0 * pace.snapshot_minutes);
                    if stop || due || horizon.is_checkpoint(update) {
                        self.save(learner, update)?;
                        last_snapshot = Instant::now();
                    }
                    if self.chain.is_finished(horizon) {
                        break;
                    } else if self.saved == update && job.stop_requested() {
                        return Err(Error::interrupted(format!(
                            "interrupted; saved at update {}",
                            words::number(update)
                        )));
                    }
                    self.show_progress(update);
                    idle_until = Instant::now();
                }
                Ok(())
            },
        )
    }

    fn micro_batch_tokens(&self) -> usize {
        self.train.pace.micro_batch_tokens.unwrap_or_else(Runtime::micro_batch_tokens)
    }

    fn update(&mut self, learner: &mut dyn Learner, update: u64, batch: &Batch) -> Result<()> {
        let recipe = &self.train.recipe;
        let (dropout, label_smoothing) = (recipe.dropout as f32, recipe.label_smoothing as f32);
        let measured =
            learner.measure(batch, Regularisation { dropout, label_smoothing, seed: recipe.seed, update })?;
        if !(measured.loss + measured.grad_norm).is_finite() {
            return Err(self.diverged("the loss or its gradient", update));
        }
        let gradient_scale = recipe.clip_norm.map_or(1.0, |most| (most / measured.grad_norm).min(1.0)) as f32;
        learner.apply(Adam { learning_rate: recipe.learning_rate(update), update, gradient_scale })?;
        self.history.0.push(measured);
        self.effort.updates += 1;
        self.effort.tokens += batch.target_tokens();
        Ok(())
    }

    fn diverged(&self, what: &str, update: u64) -> Error {
        let kept =
            if self.saved > 0 { format!("; the checkpoint of update {} is kept", self.saved) } else { String::new() };
        Error::failure(format!("{what} became NaN or infinite at update {update}{kept}"))
            .remedy("lower `peak_learning_rate`, raise `warmup`, or set `clip_norm`")
    }

    fn validate(&mut self, mut mark: Mark, network: &dyn Network) -> Result<()> {
        let validation = Validation::measure(network, self.data, self.train.horizon.dev_bleu)?;
        if validation.perplexity.is_some_and(|perplexity| !perplexity.is_finite()) {
            return Err(self.diverged("dev perplexity", mark.update));
        }
        mark.validations.insert(self.dev().to_owned(), validation);
        self.chain.push(mark, validation, &self.train.horizon);
        Ok(())
    }

    /// The weights are published first and the state last, so a state never names what is not there.
    fn save(&mut self, learner: &dyn Learner, update: u64) -> Result<()> {
        let (shelf, horizon, mut start) = (self.job.shelf, &self.train.horizon, Instant::now());
        if !learner.is_finite()? {
            return Err(self.diverged("a weight", update));
        }
        let (own, weights, state) = (shelf.draft()?, shelf.draft()?, shelf.draft()?);
        learner.network().save(&own, self.job.input("tokenizer"), self.data.vocabulary)?;
        let weights_sha256 = Digest::of_file(&own.join(ModelFolder::WEIGHTS)).reading(&own)?;
        let mark = Mark { update, weights_sha256, validations: BTreeMap::new() };
        if horizon.is_checkpoint(update) {
            self.effort.saving += start.elapsed();
            self.validate(mark.clone(), learner.network())?;
            start = Instant::now();
        }
        output::link_model(&own, &weights)?;
        shelf.publish(&weights, &mark.entry())?;

        output::link_model(&own, &state)?;
        learner.save_optimiser(&state)?;
        self.history.write(&state, &self.train.recipe, |update| self.validation_at(update))?;
        let snapshot = Snapshot {
            format_version: snapshot::FORMAT_VERSION,
            update,
            retains: self.chain.kept(horizon, update).chain([&mark]).map(Mark::entry).collect(),
            chain: self.chain.marks.iter().cloned().chain((!horizon.is_checkpoint(update)).then_some(mark)).collect(),
        };
        shelf.publish(&state, &snapshot.write(&state, self.chain.is_finished(horizon))?)?;
        snapshot::prune(shelf, std::mem::replace(&mut self.saved, update))?;
        self.held.0.insert(update, own);
        self.held.release_unneeded(&self.chain, horizon)?;
        self.effort.saving += start.elapsed();
        Ok(())
    }

    fn show_progress(&self, update: u64) {
        let validation = self.chain.marks.last().and_then(|mark| self.validation_of(mark)).unwrap_or_default();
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
            .metric("best_update", self.chain.best().map(|mark| mark.update))
            .effort("updates_run", self.effort.updates)
            .effort("target_tokens", self.effort.tokens)
            .effort("target_tokens_per_second", self.effort.tokens_per_second())
            .effort("saving_seconds", self.effort.saving.as_secs_f64())
            .runtime("engine", self.runtime.name())
            .runtime("precision", pipe_contract::keyed(&self.runtime.precision))
            .runtime("threads", self.job.machine.threads)
            .runtime("micro_batch_tokens", self.micro_batch_tokens());
        Outcome { work: Some(self.effort.updates), ..outcome }
    }
}

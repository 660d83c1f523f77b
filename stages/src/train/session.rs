//! One run's share of a training: take up what is saved, have the rest trained, and make the output.

use std::fs;
use std::path::PathBuf;

use pipe_contract::{Job, Outcome};
use pipe_machine::Machine;
use pipe_messages::{Error, OnPath, Result, words};
use pipe_model::{Config, Leader, ModelFolder, Network, Origin, Runtime, Trainer};

use super::board::Board;
use super::data::Data;
use super::history::History;
use super::output::Held;
use super::route::Route;
use super::saving::Saved;
use super::settings::Train;
use super::throughput::Throughput;
use super::validation::Validation;

pub struct Session<'a> {
    pub train: &'a Train,
    pub job: &'a Job<'a>,
    pub data: &'a Data,
    pub config: Config,
    pub runtime: Runtime,
    pub history: History,
    pub saved: Saved,
    pub micro_batch_tokens: usize,
    pub throughput: Throughput,
    board: Option<Board>,
    /// What sums the ranks' gradients.
    collective: Option<&'static str>,
}

pub fn run(train: &Train, job: &Job) -> Result<Outcome> {
    let parent = job.inputs.get("parent");
    let inherited = parent
        .map(|folder| ModelFolder::open(folder).map(|model| model.config))
        .transpose()?;
    let train = &inherited
        .as_ref()
        .map_or_else(|| Ok(train.clone()), |config| train.inheriting(config))?;
    let (data, horizon) = (&Data::read(job)?, &train.horizon);
    if data.dev.is_empty() && (horizon.patience.is_some() || horizon.dev_bleu) {
        return Err(
            Error::usage("`patience` and dev BLEU need a dev set").remedy("add one to the corpus")
        );
    }
    let config = inherited.unwrap_or_else(|| train.recipe.model.config(data.subwords.size()));
    let board = job
        .machine
        .tensorboard
        .as_ref()
        .map(|folder| Board::create(folder).writing(folder));
    let threads = job
        .machine
        .rank_group
        .as_ref()
        .map_or(job.machine.threads, |rank_group| rank_group.threads);
    let runtime = Runtime::for_step(
        &Machine {
            threads,
            ..job.machine.clone()
        },
        train.recipe.precision(),
        job.progress,
    )?;
    let mut session = Session {
        train,
        job,
        data,
        micro_batch_tokens: train
            .pace
            .micro_batch_tokens
            .unwrap_or_else(|| runtime.micro_batch_tokens(&config)),
        config,
        runtime,
        history: History::default(),
        saved: Saved::default(),
        throughput: Throughput::default(),
        board: board.transpose()?,
        collective: None,
    };
    let state = session.take_up_saved_work()?;
    if !session.saved.chain.is_finished(horizon) {
        session.require_room()?;
        let fresh = Origin::Fresh {
            config: session.config.clone(),
            seed: train.recipe.seed,
        };
        let start = parent.map_or(fresh, |folder| Origin::Parent(folder));
        let mut trainer = session.trainer(state.as_deref().map_or(start, Origin::Saved))?;
        state
            .iter()
            .try_for_each(|folder| fs::remove_dir_all(folder).writing(folder))?;
        session.train_on(&mut *trainer)?;
    }
    session
        .saved
        .held
        .assemble(&session.saved.chain, horizon, job.output)?;
    let end = session
        .saved
        .chain
        .marks
        .last()
        .map_or(0, |mark| mark.update);
    session.history.0.truncate(end as usize);
    session.update_board();
    session.history.write(job.output, &train.recipe, |update| {
        session.validation_at(update)
    })?;
    Ok(Outcome {
        resumed: state.is_some(),
        ..session.outcome(end)
    })
}

impl<'a> Session<'a> {
    fn dev(&self) -> &str {
        super::dev_digest(&self.job.key_inputs)
    }

    pub fn validation_at(&self, update: u64) -> Validation {
        self.saved
            .chain
            .validation_at(update, self.dev(), &self.train.horizon)
    }

    /// Returns the folder of the state to go on from.
    fn take_up_saved_work(&mut self) -> Result<Option<PathBuf>> {
        let (saved_state, horizon) = (self.job.saved_state, &self.train.horizon);
        // Opening a damaged entry names it and sets it aside, so each round has fewer to choose from.
        for name in saved_state
            .names()?
            .iter()
            .filter(|name| saved_state.peek(name).is_none())
        {
            saved_state.open(name)?;
        }
        let (route, state) = loop {
            let route = Route::choose(horizon, self.dev(), saved_state)?;
            let Some((entry, _)) = &route.state else {
                route
                    .describe_restart(horizon)
                    .inspect(|why| self.job.progress.note(why));
                return Ok(None);
            };
            let weights = route.weights.iter().map(|mark| {
                Ok(saved_state
                    .open(&mark.entry())?
                    .map(|folder| (mark.update, folder)))
            });
            if let (Some(weights), Some(state)) =
                (weights.collect::<Result<_>>()?, saved_state.open(entry)?)
            {
                self.saved.held = Held(weights);
                break (route, state);
            }
        };
        route
            .describe(horizon)
            .inspect(|what| self.job.progress.note(what));
        (self.history, self.saved.update) = (History::read(&state)?, route.start());
        for mut mark in route.marks {
            if self.saved.chain.is_finished(horizon) {
                break;
            }
            let validation = match mark.validation(self.dev(), horizon) {
                Some(validation) => validation,
                None => {
                    let network = self
                        .runtime
                        .network(&[ModelFolder::open(&self.saved.held.0[&mark.update])?])?;
                    let validation = self.validate(&*network, mark.update)?;
                    mark.validations.insert(self.dev().to_owned(), validation);
                    validation
                }
            };
            self.saved.chain.push(mark, validation, horizon);
        }
        Ok(Some(state))
    }

    pub fn ranks(&self) -> usize {
        self.job
            .machine
            .rank_group
            .as_ref()
            .map_or(1, |rank_group| rank_group.ranks.count())
    }

    fn trainer(&mut self, origin: Origin) -> Result<Box<dyn Trainer + 'a>> {
        let (job, frozen) = (self.job, &self.train.recipe.freeze);
        let Some(rank_group) = &job.machine.rank_group else {
            return self.runtime.trainer(origin, frozen);
        };
        let leader = Leader::new(rank_group, &self.runtime, origin, frozen)?;
        if self.runtime.is_gpu() && leader.collective != "nccl" {
            job.progress.warn(
                "gradients are summed through the host, which is slow; \
                 NCCL needs a build with `--features nccl`, and the fused engine on every GPU",
            );
        }
        job.progress
            .note(&format!("{} ranks share each update", self.ranks()));
        self.collective = Some(leader.collective);
        Ok(Box::new(leader))
    }

    fn require_room(&self) -> Result<()> {
        let (horizon, model) = (&self.train.horizon, 4 * self.config.parameters() as u64);
        self.runtime.require_memory(&self.config)?;
        let to_come = horizon.updates.div_ceil(horizon.checkpoint_every)
            - self.saved.chain.marks.len() as u64;
        let unheld = horizon
            .keep
            .saturating_sub(self.saved.held.0.len() as u64)
            .max(1);
        let checkpoints = to_come
            .min(unheld)
            .min(horizon.patience.unwrap_or(u64::MAX));
        // A state adds two moments to its weights, and a new one is written before the oldest goes.
        let states = if self.saved.update == 0 {
            to_come.min(3)
        } else {
            1
        };
        self.job.require_space(
            model.saturating_mul(checkpoints + 2 * states),
            ", or lower `keep`",
        )
    }

    pub fn diverged(&self, what: &str, update: u64) -> Error {
        let kept = if self.saved.update > 0 {
            format!("; the checkpoint of update {} is kept", self.saved.update)
        } else {
            String::new()
        };
        Error::failure(format!(
            "{what} became NaN or infinite at update {update}{kept}"
        ))
        .remedy("lower `peak_learning_rate`, raise `warmup`, or set `clip_norm`")
    }

    pub fn validate(&self, network: &dyn Network, update: u64) -> Result<Validation> {
        let validation = Validation::measure(network, self.data, self.train.horizon.dev_bleu)?;
        if validation
            .perplexity
            .is_some_and(|perplexity| !perplexity.is_finite())
        {
            return Err(self.diverged("dev perplexity", update));
        }
        Ok(validation)
    }

    /// A chart that cannot be written is no reason to stop a training.
    pub fn update_board(&mut self) {
        let Some(mut board) = self.board.take() else {
            return;
        };
        let checkpoints = self
            .saved
            .chain
            .marks
            .iter()
            .map(|mark| (mark.update, self.validation_at(mark.update)));
        match board.catch_up(&self.train.recipe, &self.history.0, checkpoints) {
            Ok(()) => self.board = Some(board),
            Err(cause) => self
                .job
                .progress
                .warn(&format!("stopped writing for TensorBoard: {cause}")),
        }
    }

    fn outcome(&self, end: u64) -> Outcome {
        let (last, loss) = (self.validation_at(end), self.history.recent_loss());
        let mut summary = format!("{}, loss {loss:.3}", words::count(end, "update"));
        summary.extend(
            last.perplexity
                .map(|perplexity| format!(", dev perplexity {perplexity:.2}")),
        );
        summary.extend(last.bleu.map(|bleu| format!(", dev BLEU {bleu:.2}")));
        summary.extend((end < self.train.horizon.updates).then_some("; out of patience"));
        let outcome = Outcome::new(summary)
            .metric("updates", end)
            .metric("parameters", self.config.parameters())
            .metric("loss", loss)
            .metric("dev_perplexity", last.perplexity)
            .metric("dev_bleu", last.bleu)
            .metric(
                "best_update",
                self.saved.chain.best().map(|mark| mark.update),
            )
            .throughput("updates_run", self.throughput.updates)
            .throughput("target_tokens", self.throughput.tokens)
            .throughput(
                "target_tokens_per_second",
                self.throughput.tokens_per_second(),
            )
            .throughput("saving_seconds", self.throughput.saving.as_secs_f64())
            .runtime("engine", self.runtime.name())
            .runtime("precision", pipe_hash::keyed(&self.runtime.precision))
            .runtime("threads", self.runtime.threads)
            .runtime("ranks", self.ranks())
            .runtime("collective", self.collective)
            .runtime("micro_batch_tokens", self.micro_batch_tokens);
        Outcome {
            work: Some(self.throughput.updates),
            ..outcome
        }
    }
}

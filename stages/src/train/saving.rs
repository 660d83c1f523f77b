//! Puts a training's state on the shelf. It needs nothing of the running training, which may go on meanwhile.

use std::collections::BTreeMap;
use std::path::Path;

use pipe_contract::Job;
use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};
use pipe_model::{ModelFolder, State};

use super::history::History;
use super::output::{self, Held};
use super::route::Chain;
use super::settings::Train;
use super::snapshot::{self, Mark, Snapshot};
use super::validation::Validation;

/// What a training has saved so far.
#[derive(Clone, Default)]
pub struct Saved {
    pub chain: Chain,
    pub held: Held,
    /// Of the newest full state that this run saved or started from.
    pub update: u64,
}

pub struct Saving<'a> {
    pub train: &'a Train,
    pub job: &'a Job<'a>,
    pub tokenizer: &'a Path,
    pub vocabulary: Digest,
    pub before: Saved,
    /// It ends with the update to be saved.
    pub history: History,
    /// Set at a checkpoint.
    pub validation: Option<Validation>,
}

impl Saving<'_> {
    /// The weights are published first and the state last, so a state never names what is not there.
    pub fn write(self, state: &State) -> Result<Saved> {
        let Self {
            train: Train {
                recipe, horizon, ..
            },
            job,
            history,
            validation,
            ..
        } = self;
        let (
            Saved {
                mut chain,
                mut held,
                update: previous,
            },
            update,
        ) = (self.before, history.0.len() as u64);
        let (saved_state, dev) = (job.saved_state, super::dev_digest(&job.key_inputs));
        let (own, weights, full) = (
            saved_state.draft()?,
            saved_state.draft()?,
            saved_state.draft()?,
        );
        state.save_model(&own, self.tokenizer, self.vocabulary)?;
        let weights_sha256 = Digest::of_file(&own.join(ModelFolder::WEIGHTS)).reading(&own)?;
        let validations =
            BTreeMap::from_iter(validation.map(|validation| (dev.to_owned(), validation)));
        let mark = Mark {
            update,
            weights_sha256,
            validations,
        };
        validation.inspect(|validation| chain.push(mark.clone(), *validation, horizon));
        output::link_model(&own, &weights)?;
        saved_state.publish(&weights, &mark.entry())?;

        output::link_model(&own, &full)?;
        state.save_optimiser(&full)?;
        history.write(&full, recipe, |update| {
            chain.validation_at(update, dev, horizon)
        })?;
        let snapshot = Snapshot {
            format_version: snapshot::FORMAT_VERSION,
            update,
            retains: chain
                .kept(horizon, update)
                .chain([&mark])
                .map(Mark::entry)
                .collect(),
            chain: chain
                .marks
                .iter()
                .cloned()
                .chain(validation.is_none().then_some(mark))
                .collect(),
        };
        saved_state.publish(&full, &snapshot.write(&full, chain.is_finished(horizon))?)?;
        snapshot::prune(saved_state, previous)?;
        held.0.insert(update, own);
        held.release_unneeded(&chain, horizon)?;
        Ok(Saved {
            chain,
            held,
            update,
        })
    }
}

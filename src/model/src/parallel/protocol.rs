//! The messages that rank 0 broadcasts, and what a rank does when it fails.
//!
//! Each training is a [`TrainingSetup`], the weights and Adam's moments, any number of
//! [`Command`]s, and an end marker. An end marker in place of a setup means that no more trainings
//! follow.
//!
//! A message is a line of JSON and then a payload of `u32`s. The end marker is the JSON value
//! `null`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pipe_machine::Ranks;
use pipe_messages::{Error, Result};
use pipe_ops::OptimiserStep;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::state_transfer::unreadable_message;
use crate::{Config, Precision, Regularisation};

/// What a worker needs to know before a training.
#[derive(Serialize, Deserialize)]
pub struct TrainingSetup {
    pub config: Config,
    pub precision: Precision,
    pub frozen: Vec<String>,
}

/// A call of rank 0's trainer that every worker must make too.
#[derive(Serialize, Deserialize)]
pub enum Command {
    /// Takes one step. The message's payload holds the pairs of the whole batch.
    Update(Regularisation, OptimiserStep),
    /// Sums the losses of the updates since the last such command.
    Measure,
}

/// A message as a worker receives it.
pub struct Message<Header> {
    pub header: Header,
    pub payload: Vec<u32>,
}

/// Sends a message from rank 0 to every worker.
pub fn broadcast(ranks: &dyn Ranks, header: &impl Serialize, payload: &[u32]) {
    let mut bytes = serde_json::to_vec(header).expect("messages are plain data");
    bytes.push(b'\n');
    bytes.extend(bytemuck::cast_slice(payload));
    ranks.broadcast(bytes);
}

/// Ends the current training or, between trainings, the workers themselves.
pub fn broadcast_end(ranks: &dyn Ranks) {
    broadcast(ranks, &serde_json::Value::Null, &[]);
}

/// Waits for rank 0's next message. Returns `None` if that is the end marker.
pub fn receive<Header: DeserializeOwned>(ranks: &dyn Ranks) -> Result<Option<Message<Header>>> {
    let bytes = ranks.receive();
    let newline = bytes.iter().position(|byte| *byte == b'\n');
    let (json, payload) = bytes.split_at(newline.map_or(0, |index| index + 1));
    let header: Option<Header> = serde_json::from_slice(json).map_err(unreadable_message)?;
    let Some(header) = header else {
        return Ok(None);
    };
    // The payload may start at any address, so it is copied and not cast.
    let (words, _) = payload.as_chunks();
    let payload = words.iter().copied().map(u32::from_ne_bytes).collect();
    Ok(Some(Message { header, payload }))
}

/// Runs `work`, and ends every rank if it fails or panics. The other ranks would otherwise wait for
/// it forever.
pub fn abort_on_failure<R>(ranks: &dyn Ranks, work: impl FnOnce() -> Result<R>) -> R {
    let error = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(result)) => return result,
        Ok(Err(error)) => error,
        Err(_panic) => Error::own_fault(),
    };
    ranks.abort(error.within(format_args!("rank {}", ranks.rank())))
}

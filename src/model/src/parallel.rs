//! Data-parallel training. Rank 0 tells the others the model and each update's rows, so they read and write no file.
//!
//! Every rank takes the same step with the same summed gradient, and so they hold the same weights throughout.

use std::fmt::Display;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, MutexGuard, PoisonError};

use pipe_machine::{Machine, RankGroup, Ranks};
use pipe_messages::{Error, Progress, Result};
use pipe_ops::Adam;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::trainer::Joinable;
use crate::{
    Batch, Config, Measured, Network, Origin, Precision, Regularisation, Runtime, State, Trainer,
};

/// In one message.
const STATE_VALUES: usize = 1 << 22;

/// What a rank needs to know before a training. The state follows it.
#[derive(Serialize, Deserialize)]
struct Briefing {
    config: Config,
    precision: Precision,
    frozen: Vec<String>,
}

#[derive(Serialize, Deserialize)]
enum Order {
    /// The batch's rows follow it.
    Update(Regularisation, Adam),
    Measure,
}

/// `None` ends a training, or between trainings dismisses the ranks.
fn broadcast(ranks: &dyn Ranks, message: Option<impl Serialize>, rows: &[u32]) {
    let mut bytes = serde_json::to_vec(&message).expect("messages are plain data");
    bytes.push(b'\n');
    bytes.extend(bytemuck::cast_slice(rows));
    ranks.broadcast(bytes);
}

fn misheard(cause: impl Display) -> Error {
    Error::failure(format!("cannot understand rank 0: {cause}"))
        .remedy("run the same pipe on every host")
}

fn receive<Message: DeserializeOwned>(ranks: &dyn Ranks) -> Result<Option<(Message, Vec<u32>)>> {
    let bytes = ranks.receive();
    let (text, rows) = bytes.split_at(
        bytes
            .iter()
            .position(|byte| *byte == b'\n')
            .map_or(0, |end| end + 1),
    );
    let message: Option<_> = serde_json::from_slice(text).map_err(misheard)?;
    Ok(message.map(|message| {
        (
            message,
            rows.as_chunks()
                .0
                .iter()
                .copied()
                .map(u32::from_ne_bytes)
                .collect(),
        )
    }))
}

/// One vector of rank 0's state.
pub fn hear_vector(ranks: &dyn Ranks, values: &mut [f32]) -> Result<()> {
    values.chunks_mut(STATE_VALUES).try_for_each(|part| {
        let heard = bytemuck::cast_slice_mut::<f32, u8>(part);
        ranks
            .receive()
            .as_slice()
            .read_exact(heard)
            .map_err(misheard)
    })
}

/// For work that other ranks wait for, and would wait for forever if it failed.
fn together<R>(ranks: &dyn Ranks, work: impl FnOnce() -> Result<R>) -> R {
    let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::own_fault()));
    result.unwrap_or_else(|error| ranks.abort(error.within(format_args!("rank {}", ranks.rank()))))
}

/// Rank 0's learner, which the others copy call by call.
pub struct Leader<'a> {
    ranks: &'a dyn Ranks,
    trainer: Box<dyn Joinable>,
    /// How gradients are summed.
    pub collective: &'static str,
    _turn: MutexGuard<'a, ()>,
}

impl<'a> Leader<'a> {
    pub fn new(
        rank_group: &'a RankGroup,
        runtime: &Runtime,
        origin: Origin,
        frozen: &[String],
    ) -> Result<Self> {
        let (ranks, _turn) = (
            &*rank_group.ranks,
            rank_group
                .turn
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        );
        let mut trainer = runtime.joinable(origin, frozen)?;
        let collective = together(ranks, || {
            let State {
                config,
                values,
                moments,
            } = trainer.state()?;
            broadcast(
                ranks,
                Some(Briefing {
                    config,
                    precision: runtime.precision,
                    frozen: frozen.to_vec(),
                }),
                &[],
            );
            for vector in [values].into_iter().chain(moments) {
                vector
                    .chunks(STATE_VALUES)
                    .for_each(|part| ranks.broadcast(bytemuck::cast_slice(part).to_vec()));
            }
            trainer.join(&rank_group.ranks)
        });
        Ok(Self {
            ranks,
            trainer,
            collective,
            _turn,
        })
    }
}

impl Trainer for Leader<'_> {
    fn network(&self) -> &dyn Network {
        self.trainer.network()
    }

    fn update(&mut self, batch: &Batch, regularisation: Regularisation, step: Adam) -> Result<()> {
        broadcast(
            self.ranks,
            Some(Order::Update(regularisation, step)),
            &batch.rows,
        );
        together(self.ranks, || {
            self.trainer.update(batch, regularisation, step)
        });
        Ok(())
    }

    fn measurements(&mut self) -> Result<Vec<Measured>> {
        broadcast(self.ranks, Some(Order::Measure), &[]);
        Ok(together(self.ranks, || self.trainer.measurements()))
    }

    fn split_tokens(&self) -> Option<usize> {
        self.trainer.split_tokens()
    }

    fn state(&self) -> Result<State<'_>> {
        self.trainer.state()
    }
}

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        dismiss(self.ranks);
    }
}

pub fn dismiss(ranks: &dyn Ranks) {
    broadcast(ranks, None::<()>, &[]);
}

/// All that a rank other than 0 does: it takes part in each training, until it is dismissed.
pub fn follow(ranks: &Arc<dyn Ranks>, machine: &Machine, progress: &dyn Progress) {
    together(&**ranks, || {
        while let Some((
            Briefing {
                config,
                precision,
                frozen,
            },
            _,
        )) = receive(&**ranks)?
        {
            let origin = Origin::Told {
                config: config.clone(),
                ranks: &**ranks,
            };
            let mut trainer =
                Runtime::new(machine, Some(precision), progress)?.joinable(origin, &frozen)?;
            trainer.join(ranks)?;
            while let Some((order, rows)) = receive(&**ranks)? {
                match order {
                    Order::Update(regularisation, step) => {
                        let batch = Batch::from_rows(&rows, &config, (ranks.rank(), ranks.count()));
                        trainer.update(&batch, regularisation, step)?;
                    }
                    Order::Measure => drop(trainer.measurements()?),
                }
            }
        }
        Ok(())
    });
}

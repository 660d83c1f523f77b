//! Signs of life between rank 0 and each other rank.
//!
//! MPI has no timeouts, `srun` lets a job outlive a dead task, and no launcher notices a frozen one or a cut link.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use pipe_messages::{Error, Result};

use super::ABORT_TIME;
use crate::Show;

const PATIENCE: &str = "PIPE_RANK_TIMEOUT";
const INTERVAL: Duration = Duration::from_millis(250);

const ALIVE: u8 = 0;
const WANTS_TO_STOP: u8 = 1;
const LEAVING: u8 = 2;

/// How long a rank may be silent.
pub fn patience() -> Result<Duration> {
    let given = std::env::var(PATIENCE).ok().filter(|text| !text.is_empty());
    let seconds = given.map_or(Some(30), |text| {
        text.parse::<u32>().ok().filter(|seconds| *seconds > 0)
    });
    let seconds = seconds.ok_or_else(|| {
        Error::usage(format!(
            "{PATIENCE} is not a whole number of seconds above 0"
        ))
    });
    seconds.map(|seconds| Duration::from_secs(seconds.into()))
}

pub struct Pulse<'a> {
    world: &'a SimpleCommunicator,
    stop: &'a AtomicBool,
    patience: Duration,
    show: Show,
    /// The ranks that it watches, each with the number of beats since its last sign. So a job that was suspended as a
    /// whole has missed nothing.
    silences: Vec<(i32, u32)>,
    last_beat: Instant,
    is_leaving: bool,
}

impl<'a> Pulse<'a> {
    pub fn new(
        world: &'a SimpleCommunicator,
        stop: &'a AtomicBool,
        patience: Duration,
        show: Show,
    ) -> Self {
        let silences = Self::peers(world).map(|rank| (rank, 0)).collect();
        Self {
            world,
            stop,
            patience,
            show,
            silences,
            last_beat: Instant::now(),
            is_leaving: false,
        }
    }

    fn peers(world: &SimpleCommunicator) -> std::ops::Range<i32> {
        if world.rank() == 0 {
            1..world.size()
        } else {
            0..1
        }
    }

    /// To be called often.
    pub fn keep(&mut self) {
        if self.last_beat.elapsed() < INTERVAL {
            return;
        }
        self.last_beat = Instant::now();
        self.silences.iter_mut().for_each(|(_, beats)| *beats += 1);
        self.hear();
        if let Some((lost, _)) = self
            .silences
            .iter()
            .find(|(_, beats)| INTERVAL * *beats > self.patience)
        {
            self.give_up(*lost);
        }
        if !self.is_leaving {
            self.send(if self.stop.load(Ordering::Relaxed) {
                WANTS_TO_STOP
            } else {
                ALIVE
            });
        }
    }

    /// Says whether its peers have left too, so that no sign is still on its way.
    pub fn take_leave(&mut self) -> bool {
        if !std::mem::replace(&mut self.is_leaving, true) {
            self.send(LEAVING);
        }
        self.hear();
        self.silences.is_empty()
    }

    fn send(&self, sign: u8) {
        // One byte is sent without waiting for its receiver.
        Self::peers(self.world).for_each(|rank| self.world.process_at_rank(rank).send(&sign));
    }

    fn hear(&mut self) {
        // A probe that finds nothing takes in what has arrived, which only the next one sees.
        let probe = || self.world.any_process().immediate_matched_probe();
        while let Some((message, _)) = probe().or_else(probe) {
            let (sign, status) = message.matched_receive::<u8>();
            self.silences
                .retain(|(rank, _)| *rank != status.source_rank() || sign != LEAVING);
            self.silences
                .iter_mut()
                .filter(|(rank, _)| *rank == status.source_rank())
                .for_each(|own| own.1 = 0);
            self.stop.fetch_or(sign == WANTS_TO_STOP, Ordering::Relaxed);
        }
    }

    fn give_up(&self, lost: i32) -> ! {
        let (rank, seconds) = (self.world.rank(), self.patience.as_secs());
        let error = Error::failure(format!(
            "rank {rank} has not heard from rank {lost} for {seconds} s"
        ))
        .remedy(format!(
            "run again to go on from the last snapshot; {PATIENCE} allows a longer silence"
        ));
        (self.show)(&error);
        thread::spawn(move || {
            thread::sleep(ABORT_TIME);
            crate::exit(&error)
        });
        self.world.abort(1)
    }
}

//! The thread that makes every MPI call, one collective at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};
use std::{fs, thread};

use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::request::{Request, Scope, scope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use pipe_hash::Digest;

use super::pulse::Pulse;
use crate::Show;

/// Between polls while the rank computes.
const BUSY_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// A wait for a sum is short, unless another rank has more rows or is lost.
const LONGEST_SPIN: Duration = Duration::from_millis(100);

pub enum Errand {
    /// Rank 0's message. The others give an empty one.
    Broadcast(Vec<u8>),
    Sum(Vec<f32>),
    /// The rank has nothing to do until it gets the next sum.
    AwaitSum,
    Abort(u8),
    Leave,
}

/// Where a rank finds itself.
pub struct Seat {
    pub rank: usize,
    pub count: usize,
    pub local_rank: usize,
    pub sharers: usize,
}

pub struct Desk {
    pub to_do: Receiver<Errand>,
    pub messages: Sender<Vec<u8>>,
    pub sums: Sender<Vec<f32>>,
    pub seats: Sender<Seat>,
    pub stop: Arc<AtomicBool>,
    pub patience: Duration,
    pub show: Show,
}

struct Courier<'a> {
    world: &'a SimpleCommunicator,
    desk: &'a Desk,
    pulse: Pulse<'a>,
    queue: VecDeque<Errand>,
    /// Sums that the rank has asked for, less those that it got.
    awaited: isize,
}

pub fn run(desk: Desk) {
    let Some((universe, _)) = mpi::initialize_with_threading(Threading::Funneled) else {
        return;
    };
    let world = &universe.world();
    drop(desk.seats.send(seat(world)));
    let pulse = Pulse::new(world, &desk.stop, desk.patience, desk.show);
    Courier {
        world,
        desk: &desk,
        pulse,
        queue: VecDeque::new(),
        awaited: 0,
    }
    .serve();
}

fn seat(world: &SimpleCommunicator) -> Seat {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let cores = status
        .lines()
        .find(|line| line.starts_with("Cpus_allowed_list"))
        .unwrap_or_default();
    let host = mpi::environment::processor_name().unwrap_or_default();
    let own = [Digest::of(&host), Digest::of(host + cores)]
        .map(|digest| digest.short())
        .concat()
        .into_bytes();
    let (rank, count) = (world.rank() as usize, world.size() as usize);
    let mut all = vec![0; own.len() * count];
    world.all_gather_into(&own[..], &mut all[..]);
    let (others, same_host) = (all.chunks(own.len()), |other: &&[u8]| {
        other.starts_with(&own[..own.len() / 2])
    });
    let local_rank = others.clone().take(rank).filter(same_host).count();
    Seat {
        rank,
        count,
        local_rank,
        sharers: others.filter(|other| *other == own).count(),
    }
}

impl Courier<'_> {
    fn serve(&mut self) {
        let (world, mut spare) = (self.world, Vec::new());
        loop {
            match self.queue.pop_front() {
                Some(Errand::Broadcast(message)) => self.broadcast(message),
                Some(Errand::Sum(values)) => {
                    spare.resize(values.len(), 0.0);
                    scope(|scope| {
                        let add = SystemOperation::sum();
                        self.complete(
                            world.immediate_all_reduce_into(
                                scope,
                                &values[..],
                                &mut spare[..],
                                add,
                            ),
                            false,
                        );
                    });
                    self.awaited -= 1;
                    drop(self.desk.sums.send(std::mem::replace(&mut spare, values)));
                }
                Some(_) => break,
                None => self.pause(LONGEST_PAUSE),
            }
        }
        while !self.pulse.take_leave() {
            self.pause(BUSY_PAUSE);
        }
    }

    fn broadcast(&mut self, mut message: Vec<u8>) {
        let (root, listens, mut length) = (
            self.world.process_at_rank(0),
            self.world.rank() > 0,
            message.len(),
        );
        scope(|scope| self.complete(root.immediate_broadcast_into(scope, &mut length), listens));
        message.resize(length, 0);
        scope(|scope| {
            self.complete(
                root.immediate_broadcast_into(scope, &mut message[..]),
                listens,
            )
        });
        if listens {
            drop(self.desk.messages.send(message));
        }
    }

    /// A rank that `listens` may have to for hours, so its pauses grow with the wait.
    fn complete<'r, D: ?Sized, S: Scope<'r>>(
        &mut self,
        mut request: Request<'r, D, S>,
        listens: bool,
    ) {
        let mut since = Instant::now();
        loop {
            request = match request.test() {
                Ok(_) => return,
                Err(open) => open,
            };
            if !listens && self.awaited <= 0 {
                self.pause(BUSY_PAUSE);
                since = Instant::now();
            } else if since.elapsed() < if listens { BUSY_PAUSE } else { LONGEST_SPIN } {
                thread::yield_now();
                self.pause(Duration::ZERO);
            } else {
                self.pause((since.elapsed() / if listens { 32 } else { 1024 }).min(LONGEST_PAUSE));
            }
        }
    }

    /// An errand cuts it short.
    fn pause(&mut self, time: Duration) {
        match self.desk.to_do.recv_timeout(time) {
            Ok(Errand::Abort(code)) => self.world.abort(code.into()),
            Ok(Errand::AwaitSum) => self.awaited += 1,
            Ok(errand) => self.queue.push_back(errand),
            Err(_) => {}
        }
        self.pulse.keep();
    }
}

//! The communication thread, which makes every MPI call, one collective at a time.
//!
//! MPI moves data only during its calls, and its blocking ones spin. So the thread polls: slowly
//! while the rank computes or is idle, and without a pause only while the rank waits for a sum.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::request::{Request, Scope, scope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};

use super::heartbeat::Heartbeat;
use super::placement::Placement;
use crate::abort::ShowError;

/// The pause between polls while the rank computes.
const SHORT_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// How long to spin for a sum. The wait is short, unless another rank has more pairs or is lost.
const LONGEST_SPIN: Duration = Duration::from_millis(100);

/// What a rank asks of its communication thread.
pub enum Command {
    /// Takes part in a broadcast. Rank 0 gives its message, and the others give an empty one.
    Broadcast(Vec<u8>),
    /// Takes part in an all-reduce of these values.
    Sum(Vec<f32>),
    /// Says that the rank has nothing to do until it gets the next sum.
    AwaitSum,
    /// Ends the whole job with this exit code.
    Abort(u8),
    /// Disconnects from the other ranks, and ends the thread.
    Shutdown,
}

/// The communication thread's ends of its channels to the rank.
pub struct Channels {
    pub commands: Receiver<Command>,
    pub messages: Sender<Vec<u8>>,
    pub sums: Sender<Vec<f32>>,
    /// It carries one value once MPI has started, and closes once MPI has ended.
    pub placement: Sender<Placement>,
}

/// Starts MPI, and carries out the rank's commands until it shuts down. This is the body of the
/// thread.
pub fn run(
    channels: Channels,
    stop: Arc<AtomicBool>,
    rank_timeout: Duration,
    show_error: ShowError,
) {
    let Some((universe, _)) = mpi::initialize_with_threading(Threading::Funneled) else {
        return;
    };
    let world = universe.world();
    // This and the later sends fail only if the rank no longer wants an answer.
    let _ = channels.placement.send(Placement::gather(&world));
    let mut communication = CommunicationThread {
        world: &world,
        channels: &channels,
        heartbeat: Heartbeat::new(&world, &stop, rank_timeout, show_error),
        backlog: VecDeque::new(),
        spare_buffer: Vec::new(),
        sums_awaited: 0,
    };
    communication.serve();
}

/// How the thread waits for a collective to complete.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
    /// For a message from rank 0, which may be hours away.
    ForMessage,
    /// For a sum, or for rank 0's own broadcast. It is urgent only while the rank waits for a sum.
    InBackground,
}

struct CommunicationThread<'a> {
    world: &'a SimpleCommunicator,
    channels: &'a Channels,
    heartbeat: Heartbeat<'a>,
    /// The commands that have arrived and wait for their turn.
    backlog: VecDeque<Command>,
    /// The input of the previous sum, which takes the result of the next one.
    spare_buffer: Vec<f32>,
    /// The sums that the rank has waited for, less those that are complete. It is negative while
    /// sums are ahead.
    sums_awaited: isize,
}

impl CommunicationThread<'_> {
    fn serve(&mut self) {
        loop {
            match self.backlog.pop_front() {
                Some(Command::Broadcast(message)) => self.broadcast(message),
                Some(Command::Sum(values)) => self.sum(values),
                // `pause` deals with all other commands but `Shutdown`.
                Some(_) => break,
                None => self.pause(LONGEST_PAUSE),
            }
        }
        while !self.heartbeat.shut_down() {
            self.pause(SHORT_PAUSE);
        }
    }

    fn sum(&mut self, values: Vec<f32>) {
        let world = self.world;
        let mut sum = std::mem::take(&mut self.spare_buffer);
        sum.resize(values.len(), 0.0);
        scope(|scope| {
            let add = SystemOperation::sum();
            let request = world.immediate_all_reduce_into(scope, &values[..], &mut sum[..], add);
            self.complete(request, Wait::InBackground);
        });
        self.sums_awaited -= 1;
        self.spare_buffer = values;
        let _ = self.channels.sums.send(sum);
    }

    /// Broadcasts the length first, so that the other ranks can make room for the message.
    fn broadcast(&mut self, mut message: Vec<u8>) {
        let world = self.world;
        let root = world.process_at_rank(0);
        let is_receiver = world.rank() > 0;
        let wait = if is_receiver {
            Wait::ForMessage
        } else {
            Wait::InBackground
        };

        let mut length = message.len();
        scope(|scope| {
            let request = root.immediate_broadcast_into(scope, &mut length);
            self.complete(request, wait);
        });
        message.resize(length, 0);
        scope(|scope| {
            let request = root.immediate_broadcast_into(scope, &mut message[..]);
            self.complete(request, wait);
        });
        if is_receiver {
            let _ = self.channels.messages.send(message);
        }
    }

    /// Polls `request` until it is complete.
    ///
    /// While the rank waits for it, the thread first spins, and then pauses for a fraction of the
    /// time waited so far.
    fn complete<'r, D: ?Sized, S: Scope<'r>>(
        &mut self,
        mut request: Request<'r, D, S>,
        wait: Wait,
    ) {
        let (spin_time, pause_divisor): (Duration, u32) = match wait {
            Wait::ForMessage => (SHORT_PAUSE, 32),
            Wait::InBackground => (LONGEST_SPIN, 1024),
        };
        let mut waiting_since = Instant::now();
        loop {
            request = match request.test() {
                Ok(_) => return,
                Err(pending) => pending,
            };
            let rank_is_waiting = wait == Wait::ForMessage || self.sums_awaited > 0;
            if !rank_is_waiting {
                self.pause(SHORT_PAUSE);
                waiting_since = Instant::now();
            } else if waiting_since.elapsed() < spin_time {
                thread::yield_now();
                self.pause(Duration::ZERO);
            } else {
                let pause = waiting_since.elapsed() / pause_divisor;
                self.pause(pause.min(LONGEST_PAUSE));
            }
        }
    }

    /// Sleeps for `time`, or until a command arrives, and keeps the heartbeat going.
    fn pause(&mut self, time: Duration) {
        match self.channels.commands.recv_timeout(time) {
            Ok(Command::Abort(code)) => self.world.abort(code.into()),
            Ok(Command::AwaitSum) => self.sums_awaited += 1,
            Ok(command) => self.backlog.push_back(command),
            Err(_) => {}
        }
        self.heartbeat.poll();
    }
}

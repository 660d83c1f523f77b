//! Starts the communication thread, and implements [`Ranks`] by sending commands to it.

use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{env, thread};

use pipe_machine::Ranks;
use pipe_messages::{Error, Result};

use super::communication::{self, Channels, Command};
use super::heartbeat::{ABORT_TIME, rank_timeout};
use super::placement::Placement;
use crate::abort::{ShowError, exit_at_once};
use crate::launcher::Launcher;

/// A launcher that can connect MPI processes sets at least one of these.
const RANK_VARIABLES: [&str; 3] = ["PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK"];

/// This process's part in an MPI job.
pub struct Connection {
    pub ranks: Arc<dyn Ranks>,
    pub placement: Placement,
    pub shutdown: ShutdownGuard,
}

/// Starts MPI, and checks that it connects all processes that the launcher started.
pub fn connect(
    launcher: &Launcher,
    stop: Arc<AtomicBool>,
    show_error: ShowError,
) -> Result<Connection> {
    if RANK_VARIABLES
        .iter()
        .all(|name| env::var_os(name).is_none())
    {
        return Err(not_one_job(launcher));
    }
    let rank_timeout = rank_timeout()?;
    let (command_sender, command_receiver) = mpsc::channel();
    let (message_sender, message_receiver) = mpsc::channel();
    let (sum_sender, sum_receiver) = mpsc::channel();
    let (placement_sender, placement_receiver) = mpsc::channel();
    let channels = Channels {
        commands: command_receiver,
        messages: message_sender,
        sums: sum_sender,
        placement: placement_sender,
    };
    thread::spawn(move || communication::run(channels, stop, rank_timeout, show_error));

    let placement = placement_receiver
        .recv()
        .map_err(|_| Error::failure("cannot start MPI"))?;
    // The guard comes before the check, so that MPI is shut down after an error too.
    let shutdown = ShutdownGuard {
        commands: command_sender.clone(),
        thread_ended: placement_receiver,
        rank_timeout,
    };
    if placement.count != launcher.count {
        return Err(not_one_job(launcher));
    }
    let ranks = Arc::new(MpiRank {
        rank: placement.rank,
        count: placement.count,
        commands: command_sender,
        messages: Mutex::new(message_receiver),
        sums: Mutex::new(sum_receiver),
        show_error,
    });
    Ok(Connection {
        ranks,
        placement,
        shutdown,
    })
}

fn not_one_job(launcher: &Launcher) -> Error {
    let count = launcher.count;
    Error::usage(format!(
        "{count} processes were started, but not as one MPI job"
    ))
    .remedy("use `srun --mpi=pmix`, or the mpirun of the MPI that pipe was built with")
}

/// Shuts the communication thread down when it is dropped.
pub struct ShutdownGuard {
    commands: Sender<Command>,
    /// Nothing more is sent on this channel. It closes when the communication thread has ended.
    thread_ended: Receiver<Placement>,
    rank_timeout: Duration,
}

impl Drop for ShutdownGuard {
    fn drop(&mut self) {
        if self.commands.send(Command::Shutdown).is_ok() {
            // The wait is limited, since a rank that is lost this late must not hold up the rest.
            let _ = self
                .thread_ended
                .recv_timeout(self.rank_timeout + ABORT_TIME);
        }
    }
}

struct MpiRank {
    rank: usize,
    count: usize,
    commands: Sender<Command>,
    messages: Mutex<Receiver<Vec<u8>>>,
    sums: Mutex<Receiver<Vec<f32>>>,
    show_error: ShowError,
}

// A channel closes early only if the communication thread has panicked.
impl MpiRank {
    fn send(&self, command: Command) {
        if self.commands.send(command).is_err() {
            self.abort(Error::own_fault());
        }
    }

    fn wait_for<T>(&self, channel: &Mutex<Receiver<T>>) -> T {
        let answer = channel
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .recv();
        answer.unwrap_or_else(|_| self.abort(Error::own_fault()))
    }
}

impl Ranks for MpiRank {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        self.count
    }

    fn broadcast(&self, message: Vec<u8>) {
        self.send(Command::Broadcast(message));
    }

    fn receive(&self) -> Vec<u8> {
        self.send(Command::Broadcast(Vec::new()));
        self.wait_for(&self.messages)
    }

    fn start_sum(&self, values: Vec<f32>) {
        self.send(Command::Sum(values));
    }

    fn finish_sum(&self) -> Vec<f32> {
        self.send(Command::AwaitSum);
        self.wait_for(&self.sums)
    }

    fn abort(&self, error: Error) -> ! {
        (self.show_error)(&error);
        // If the thread is gone or MPI hangs, this process still ends after the sleep.
        let _ = self.commands.send(Command::Abort(error.exit_code()));
        thread::sleep(ABORT_TIME);
        exit_at_once(&error)
    }
}

//! Ranks that are MPI processes. One thread, the courier, makes every MPI call.
//!
//! MPI moves data only during its calls, and its blocking ones spin. So the courier polls: slowly while the rank
//! computes or is idle, and without a pause only while the rank waits for a sum.

mod courier;
mod pulse;

use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use pipe_machine::Ranks;
use pipe_messages::{Error, Result};

use crate::{Joined, Launcher, Show};
use courier::Errand;

/// How long MPI may take to end the job, before this process ends by itself.
const ABORT_TIME: Duration = Duration::from_secs(5);

struct Process {
    rank: usize,
    count: usize,
    errands: Sender<Errand>,
    messages: Mutex<Receiver<Vec<u8>>>,
    sums: Mutex<Receiver<Vec<f32>>>,
    show: Show,
}

pub struct Leave {
    errands: Sender<Errand>,
    /// It closes when the courier has ended.
    gone: Receiver<courier::Seat>,
    patience: Duration,
}

impl Drop for Leave {
    fn drop(&mut self) {
        // A rank that is lost this late must not hold up the rest.
        drop(
            self.errands
                .send(Errand::Leave)
                .map(|()| self.gone.recv_timeout(self.patience + ABORT_TIME)),
        );
    }
}

pub fn join(launcher: &Launcher, stop: Arc<AtomicBool>, show: Show) -> Result<Joined> {
    let unconnected = || {
        Error::usage(format!(
            "{} processes were started, but not as one MPI job",
            launcher.count
        ))
        .remedy("use `srun --mpi=pmix`, or the mpirun of the MPI that pipe was built with")
    };
    if ["PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK"]
        .iter()
        .all(|name| std::env::var_os(name).is_none())
    {
        return Err(unconnected());
    }
    let (patience, (errands, to_do), (seats, gone)) =
        (pulse::patience()?, mpsc::channel(), mpsc::channel());
    let ((message_box, messages), (sum_box, sums)) = (mpsc::channel(), mpsc::channel());
    let desk = courier::Desk {
        to_do,
        messages: message_box,
        sums: sum_box,
        seats,
        stop,
        patience,
        show,
    };
    thread::spawn(move || courier::run(desk));
    let courier::Seat {
        rank,
        count,
        local_rank,
        sharers,
    } = gone
        .recv()
        .map_err(|_| Error::failure("cannot start MPI"))?;
    let _courier = Leave {
        errands: errands.clone(),
        gone,
        patience,
    };
    if count != launcher.count {
        return Err(unconnected());
    }
    let ranks = Arc::new(Process {
        rank,
        count,
        errands,
        messages: messages.into(),
        sums: sums.into(),
        show,
    });
    Ok(Joined {
        ranks,
        local_rank,
        sharers,
        _courier,
    })
}

impl Process {
    fn send(&self, errand: Errand) {
        self.errands
            .send(errand)
            .unwrap_or_else(|_| self.abort(Error::own_fault()));
    }

    fn receive<T>(&self, from: &Mutex<Receiver<T>>) -> T {
        let answer = from.lock().unwrap_or_else(PoisonError::into_inner).recv();
        answer.unwrap_or_else(|_| self.abort(Error::own_fault()))
    }
}

impl Ranks for Process {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        self.count
    }

    fn broadcast(&self, message: Vec<u8>) {
        self.send(Errand::Broadcast(message));
    }

    fn receive(&self) -> Vec<u8> {
        self.send(Errand::Broadcast(Vec::new()));
        self.receive(&self.messages)
    }

    fn start_sum(&self, values: Vec<f32>) {
        self.send(Errand::Sum(values));
    }

    fn finish_sum(&self) -> Vec<f32> {
        self.send(Errand::AwaitSum);
        self.receive(&self.sums)
    }

    fn abort(&self, error: Error) -> ! {
        (self.show)(&error);
        drop(self.errands.send(Errand::Abort(error.exit_code())));
        thread::sleep(ABORT_TIME);
        crate::exit(&error)
    }
}

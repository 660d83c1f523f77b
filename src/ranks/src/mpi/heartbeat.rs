//! Heartbeats between rank 0 and each other rank, which detect a lost rank and pass on a request to
//! stop.
//!
//! MPI has no timeouts, `srun` lets a job outlive a dead task, and no launcher notices a frozen one
//! or a cut link.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Source};
use pipe_machine::timeout_from_variable;
use pipe_messages::{Error, Result};

use crate::abort::{ShowError, exit_at_once};

/// How long MPI may take to end the job, before this process ends by itself.
pub const ABORT_TIME: Duration = Duration::from_secs(5);

const TIMEOUT_VARIABLE: &str = "PIPE_RANK_TIMEOUT";
const INTERVAL: Duration = Duration::from_millis(250);

// A heartbeat is one of these bytes.
const ALIVE: u8 = 0;
const WANTS_TO_STOP: u8 = 1;
const SHUTTING_DOWN: u8 = 2;

/// Returns how long a rank may be silent before the job is ended.
pub fn rank_timeout() -> Result<Duration> {
    timeout_from_variable(TIMEOUT_VARIABLE, Duration::from_secs(30))
}

/// Sends this rank's heartbeats, and watches those of its peers.
pub struct Heartbeat<'a> {
    world: &'a SimpleCommunicator,
    stop: &'a AtomicBool,
    timeout: Duration,
    show_error: ShowError,
    /// The peers that have not shut down yet.
    peers: Vec<Peer>,
    last_beat: Instant,
    is_shutting_down: bool,
}

struct Peer {
    rank: i32,
    /// How often this rank has beaten since it last heard from the peer. Beats are counted and not
    /// seconds, so that a job that was suspended as a whole has missed nothing.
    missed_beats: u32,
}

/// Rank 0 exchanges heartbeats with all other ranks, and they only with rank 0.
fn peer_ranks(world: &SimpleCommunicator) -> Range<i32> {
    if world.rank() == 0 {
        1..world.size()
    } else {
        0..1
    }
}

impl<'a> Heartbeat<'a> {
    /// Starts to watch this rank's peers. `stop` is sent to them, and is set when one of them wants
    /// to stop.
    pub fn new(
        world: &'a SimpleCommunicator,
        stop: &'a AtomicBool,
        timeout: Duration,
        show_error: ShowError,
    ) -> Self {
        let peers = peer_ranks(world)
            .map(|rank| Peer {
                rank,
                missed_beats: 0,
            })
            .collect();
        Self {
            world,
            stop,
            timeout,
            show_error,
            peers,
            last_beat: Instant::now(),
            is_shutting_down: false,
        }
    }

    /// Beats if it is time to, and ends the job if a peer has been silent for too long. It must be
    /// called often.
    pub fn poll(&mut self) {
        if self.last_beat.elapsed() < INTERVAL {
            return;
        }
        self.last_beat = Instant::now();
        for peer in &mut self.peers {
            peer.missed_beats += 1;
        }
        self.receive_all();
        for peer in &self.peers {
            if INTERVAL * peer.missed_beats > self.timeout {
                self.abort_job(peer.rank);
            }
        }
        if !self.is_shutting_down {
            let wants_to_stop = self.stop.load(Ordering::Relaxed);
            self.send(if wants_to_stop { WANTS_TO_STOP } else { ALIVE });
        }
    }

    /// Tells the peers, once, that this rank shuts down.
    ///
    /// Returns whether they all have said the same, so that no heartbeat is still on its way.
    pub fn shut_down(&mut self) -> bool {
        if !self.is_shutting_down {
            self.is_shutting_down = true;
            self.send(SHUTTING_DOWN);
        }
        self.receive_all();
        self.peers.is_empty()
    }

    fn send(&self, beat: u8) {
        // MPI sends one byte without waiting for its receiver.
        for rank in peer_ranks(self.world) {
            self.world.process_at_rank(rank).send(&beat);
        }
    }

    fn receive_all(&mut self) {
        let world = self.world;
        // A probe that finds nothing takes in what has arrived, which only the next one sees.
        let probe = || world.any_process().immediate_matched_probe();
        while let Some((message, _)) = probe().or_else(probe) {
            let (beat, status) = message.matched_receive::<u8>();
            let sender = status.source_rank();
            if beat == SHUTTING_DOWN {
                self.peers.retain(|peer| peer.rank != sender);
            }
            if beat == WANTS_TO_STOP {
                self.stop.store(true, Ordering::Relaxed);
            }
            if let Some(peer) = self.peers.iter_mut().find(|peer| peer.rank == sender) {
                peer.missed_beats = 0;
            }
        }
    }

    fn abort_job(&self, lost_rank: i32) -> ! {
        let rank = self.world.rank();
        let seconds = self.timeout.as_secs();
        let problem = format!("rank {rank} has not heard from rank {lost_rank} for {seconds} s");
        let remedy = format!(
            "run again to resume from the last snapshot; {TIMEOUT_VARIABLE} allows a longer silence"
        );
        let error = Error::failure(problem).remedy(remedy);
        (self.show_error)(&error);
        // MPI's own abort may hang on the lost rank.
        thread::spawn(move || {
            thread::sleep(ABORT_TIME);
            exit_at_once(&error)
        });
        self.world.abort(1)
    }
}

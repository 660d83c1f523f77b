//! Ranks that are threads of one process.

use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use pipe_machine::Ranks;
use pipe_messages::{Error, words};

use crate::abort::{ShowError, exit_at_once};
use crate::queue::Queue;

/// Returns one rank for each thread, from rank 0. A rank that waits for a sum longer than `timeout`
/// ends the process.
pub fn in_process(count: usize, timeout: Duration, show_error: ShowError) -> Vec<Arc<dyn Ranks>> {
    let queues: Arc<[RankQueues]> = (0..count).map(|_| RankQueues::default()).collect();
    let barrier = Arc::new(Barrier::new(count));
    let mut ranks: Vec<Arc<dyn Ranks>> = Vec::new();
    for rank in 0..count {
        ranks.push(Arc::new(ThreadRank {
            rank,
            queues: Arc::clone(&queues),
            barrier: Arc::clone(&barrier),
            timeout,
            show_error,
        }));
    }
    ranks
}

/// The queues between one rank and rank 0.
#[derive(Default)]
struct RankQueues {
    /// The messages that rank 0 has broadcast.
    messages: Queue<Vec<u8>>,
    /// The values that this rank contributes to each sum.
    terms: Queue<Vec<f32>>,
    /// The sums that rank 0 has computed.
    sums: Queue<Vec<f32>>,
}

struct ThreadRank {
    rank: usize,
    /// The queues of all ranks, indexed by rank.
    queues: Arc<[RankQueues]>,
    barrier: Arc<Barrier>,
    timeout: Duration,
    show_error: ShowError,
}

impl ThreadRank {
    /// Takes the values that `sender` puts into `queue`, and ends the process if they do not come
    /// in time.
    fn wait_for(&self, queue: &Queue<Vec<f32>>, sender: usize) -> Vec<f32> {
        if let Some(values) = queue.pop_within(self.timeout) {
            return values;
        }
        let rank = self.rank;
        let waited = words::duration(self.timeout.as_secs_f64());
        let problem =
            format!("rank {rank} has waited {waited} for rank {sender} (PIPE_ALL_REDUCE_TIMEOUT)");
        self.abort(
            Error::failure(problem).remedy("run the same command to resume from the last save"),
        )
    }

    /// On rank 0, adds up the ranks' terms in the order of the ranks, and hands the sum to each of
    /// the others.
    fn add_up_and_distribute(&self) -> Vec<f32> {
        let mut sum = self.queues[0].terms.pop();
        let terms: Vec<Vec<f32>> = (1..self.count())
            .map(|rank| self.wait_for(&self.queues[rank].terms, rank))
            .collect();
        for term in &terms {
            for (total, value) in sum.iter_mut().zip(term) {
                *total += value;
            }
        }
        // Each rank gets its own buffer back, so that nothing is allocated for the copies.
        for (queues, mut buffer) in self.queues[1..].iter().zip(terms) {
            buffer.copy_from_slice(&sum);
            queues.sums.push(buffer);
        }
        sum
    }
}

impl Ranks for ThreadRank {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        self.queues.len()
    }

    fn broadcast(&self, message: Vec<u8>) {
        for queues in &self.queues[1..] {
            queues.messages.push(message.clone());
        }
    }

    fn receive(&self) -> Vec<u8> {
        self.queues[self.rank].messages.pop()
    }

    fn start_sum(&self, values: Vec<f32>) {
        self.queues[self.rank].terms.push(values);
    }

    fn finish_sum(&self) -> Vec<f32> {
        if self.rank == 0 {
            self.add_up_and_distribute()
        } else {
            self.wait_for(&self.queues[self.rank].sums, 0)
        }
    }

    fn local_barrier(&self) {
        self.barrier.wait();
    }

    fn abort(&self, error: Error) -> ! {
        // Several ranks may notice one failure. The first one reports it, and the others wait here
        // for the exit.
        static REPORTING: Mutex<()> = Mutex::new(());
        let _first = REPORTING.lock();
        (self.show_error)(&error);
        exit_at_once(&error)
    }
}

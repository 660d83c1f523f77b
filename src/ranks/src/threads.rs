//! Ranks that are threads of one process.

use std::collections::VecDeque;
use std::sync::{Arc, Barrier, Condvar, Mutex, PoisonError};
use std::time::Duration;

use pipe_machine::Ranks;
use pipe_messages::{Error, words};

use crate::Show;

#[derive(Default)]
struct Queue<T>(Mutex<VecDeque<T>>, Condvar);

impl<T> Queue<T> {
    fn push(&self, item: T) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push_back(item);
        self.1.notify_one();
    }

    fn pop(&self) -> T {
        let items = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut items = self
            .1
            .wait_while(items, |items| items.is_empty())
            .unwrap_or_else(PoisonError::into_inner);
        items.pop_front().expect("the wait ends with an item")
    }

    /// Waits in short steps and counts those, so that a process which was suspended does not time out when it wakes.
    fn pop_within(&self, timeout: Duration) -> Option<T> {
        const STEP: Duration = Duration::from_millis(100);
        let mut items = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut waited = Duration::ZERO;
        while items.is_empty() && waited < timeout {
            let woken = self
                .1
                .wait_timeout_while(items, STEP, |items| items.is_empty());
            (items, _) = woken.unwrap_or_else(PoisonError::into_inner);
            waited += STEP;
        }
        items.pop_front()
    }
}

#[derive(Default)]
struct Desk {
    messages: Queue<Vec<u8>>,
    terms: Queue<Vec<f32>>,
    sums: Queue<Vec<f32>>,
}

#[derive(Clone)]
struct Thread {
    rank: usize,
    /// By rank.
    desks: Arc<[Desk]>,
    line: Arc<Barrier>,
    timeout: Duration,
    show: Show,
}

/// Returns one rank for each thread, from rank 0. A rank that waits for a sum longer than `timeout` ends the process.
pub fn in_process(count: usize, timeout: Duration, show: Show) -> Vec<Arc<dyn Ranks>> {
    let (desks, line) = (
        (0..count).map(|_| Desk::default()).collect(),
        Arc::new(Barrier::new(count)),
    );
    let first = Thread {
        rank: 0,
        desks,
        line,
        timeout,
        show,
    };
    (0..count)
        .map(|rank| {
            Arc::new(Thread {
                rank,
                ..first.clone()
            }) as _
        })
        .collect()
}

impl Thread {
    /// Takes the values that `rank` puts into `queue`.
    fn receive(&self, queue: &Queue<Vec<f32>>, rank: usize) -> Vec<f32> {
        queue.pop_within(self.timeout).unwrap_or_else(|| {
            let waited = words::duration(self.timeout.as_secs_f64());
            let problem = format!(
                "rank {} has waited {waited} for rank {rank} (PIPE_ALL_REDUCE_TIMEOUT)",
                self.rank
            );
            self.abort(
                Error::failure(problem).remedy("run the same command to go on from the last save"),
            )
        })
    }
}

impl Ranks for Thread {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        self.desks.len()
    }

    fn broadcast(&self, message: Vec<u8>) {
        self.desks[1..]
            .iter()
            .for_each(|desk| desk.messages.push(message.clone()));
    }

    fn receive(&self) -> Vec<u8> {
        self.desks[self.rank].messages.pop()
    }

    fn start_sum(&self, values: Vec<f32>) {
        self.desks[self.rank].terms.push(values);
    }

    /// Rank 0 adds, in the order of the ranks.
    fn finish_sum(&self) -> Vec<f32> {
        if self.rank > 0 {
            return self.receive(&self.desks[self.rank].sums, 0);
        }
        let mut sum = self.desks[0].terms.pop();
        let terms: Vec<_> = (1..self.count())
            .map(|rank| self.receive(&self.desks[rank].terms, rank))
            .collect();
        terms.iter().for_each(|term| {
            sum.iter_mut()
                .zip(term)
                .for_each(|(sum, value)| *sum += value)
        });
        for (desk, mut term) in self.desks[1..].iter().zip(terms) {
            term.copy_from_slice(&sum);
            desk.sums.push(term);
        }
        sum
    }

    fn local_barrier(&self) {
        self.line.wait();
    }

    fn abort(&self, error: Error) -> ! {
        // Several ranks may notice one failure. The first one reports it, and the others wait here for the exit.
        static REPORTING: Mutex<()> = Mutex::new(());
        let _first = REPORTING.lock();
        (self.show)(&error);
        crate::exit(&error)
    }
}

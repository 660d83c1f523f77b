//! Ranks that are threads of one process.

use std::collections::VecDeque;
use std::sync::{Arc, Barrier, Condvar, Mutex, PoisonError};

use pipe_contract::{Error, Ranks};

use crate::Show;

#[derive(Default)]
struct Queue<T>(Mutex<VecDeque<T>>, Condvar);

impl<T> Queue<T> {
    fn push(&self, item: T) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push_back(item);
        self.1.notify_one();
    }

    fn pop(&self) -> T {
        let items = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut items = self.1.wait_while(items, |items| items.is_empty()).unwrap_or_else(PoisonError::into_inner);
        items.pop_front().expect("the wait ends with an item")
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
    show: Show,
}

/// One for each thread, from rank 0.
pub fn in_process(count: usize, show: Show) -> Vec<Arc<dyn Ranks>> {
    let (desks, line) = ((0..count).map(|_| Desk::default()).collect(), Arc::new(Barrier::new(count)));
    let first = Thread { rank: 0, desks, line, show };
    (0..count).map(|rank| Arc::new(Thread { rank, ..first.clone() }) as _).collect()
}

impl Ranks for Thread {
    fn rank(&self) -> usize {
        self.rank
    }

    fn count(&self) -> usize {
        self.desks.len()
    }

    fn tell(&self, message: Vec<u8>) {
        self.desks[1..].iter().for_each(|desk| desk.messages.push(message.clone()));
    }

    fn listen(&self) -> Vec<u8> {
        self.desks[self.rank].messages.pop()
    }

    fn start_sum(&self, values: Vec<f32>) {
        self.desks[self.rank].terms.push(values);
    }

    /// Rank 0 adds, in the order of the ranks.
    fn finish_sum(&self) -> Vec<f32> {
        if self.rank > 0 {
            return self.desks[self.rank].sums.pop();
        }
        let mut sum = self.desks[0].terms.pop();
        let terms: Vec<_> = self.desks[1..].iter().map(|desk| desk.terms.pop()).collect();
        terms.iter().for_each(|term| sum.iter_mut().zip(term).for_each(|(sum, value)| *sum += value));
        for (desk, mut term) in self.desks[1..].iter().zip(terms) {
            term.copy_from_slice(&sum);
            desk.sums.push(term);
        }
        sum
    }

    fn line_up(&self) {
        self.line.wait();
    }

    fn abort(&self, error: Error) -> ! {
        (self.show)(&error);
        crate::exit(&error)
    }
}

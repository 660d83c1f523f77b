//! A queue between threads, with a timeout that survives a suspension of the process.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A first-in, first-out queue with no bound and one consumer.
#[derive(Default)]
pub struct Queue<T> {
    items: Mutex<VecDeque<T>>,
    item_added: Condvar,
}

impl<T> Queue<T> {
    /// Adds an item, and wakes the consumer.
    pub fn push(&self, item: T) {
        self.lock().push_back(item);
        self.item_added.notify_one();
    }

    /// Takes the oldest item, and waits for one as long as it takes.
    pub fn pop(&self) -> T {
        let mut items = self
            .item_added
            .wait_while(self.lock(), |items| items.is_empty())
            .unwrap_or_else(PoisonError::into_inner);
        items.pop_front().expect("the wait ends with an item")
    }

    /// Takes the oldest item, or returns `None` if none comes in time.
    ///
    /// It waits in short steps and counts those, so that a process which was suspended does not
    /// time out when it wakes.
    pub fn pop_within(&self, timeout: Duration) -> Option<T> {
        const STEP: Duration = Duration::from_millis(100);
        let mut items = self.lock();
        let mut waited = Duration::ZERO;
        while items.is_empty() && waited < timeout {
            (items, _) = self
                .item_added
                .wait_timeout_while(items, STEP, |items| items.is_empty())
                .unwrap_or_else(PoisonError::into_inner);
            waited += STEP;
        }
        items.pop_front()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<T>> {
        self.items.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

//! Splits an operation's output among threads.
//!
//! No sum crosses a split, so no result depends on the number of threads.

use std::ops::Range;
use std::sync::Arc;

use pipe_messages::{Error, Result};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::view::ViewMut;

/// A pool of threads. The default has none, and does all work on the calling thread.
#[derive(Clone, Default)]
pub struct Threads {
    pool: Option<Arc<ThreadPool>>,
}

impl Threads {
    /// Starts `count` threads, and at least one.
    pub fn new(count: usize) -> Result<Self> {
        // Even a pool of one is useful: it keeps work on micro-batches off rayon's global pool.
        let pool = ThreadPoolBuilder::new()
            .num_threads(count.max(1))
            .build()
            .map_err(|cause| Error::failure(format!("cannot start threads: {cause}")))?;
        Ok(Self {
            pool: Some(Arc::new(pool)),
        })
    }

    /// Returns how many threads share the work.
    pub fn count(&self) -> usize {
        match &self.pool {
            Some(pool) => pool.current_num_threads(),
            None => 1,
        }
    }

    /// Runs `work` on one of the pool's threads.
    pub fn scope<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match &self.pool {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// Calls `work(task, part)` for each task, with that task's part of `whole`.
    ///
    /// The parts are found by halving. `split(part, first, middle)` gets the part of some tasks
    /// that begin with `first`, and cuts it where the task `middle` begins.
    pub fn divide<Part: Send>(
        &self,
        tasks: Range<usize>,
        whole: Part,
        split: &(impl Fn(Part, usize, usize) -> (Part, Part) + Sync),
        work: &(impl Fn(usize, Part) + Sync),
    ) {
        if tasks.is_empty() {
            return;
        }
        if tasks.len() == 1 {
            work(tasks.start, whole);
            return;
        }
        let middle = tasks.start + tasks.len() / 2;
        let (before, after) = split(whole, tasks.start, middle);
        let first_half = || self.divide(tasks.start..middle, before, split, work);
        let second_half = || self.divide(middle..tasks.end, after, split, work);
        match &self.pool {
            Some(pool) if pool.current_num_threads() > 1 => {
                pool.join(first_half, second_half);
            }
            _ => {
                first_half();
                second_half();
            }
        }
    }

    /// Calls `work(first_row, parts)` for every `task_rows` rows, with those rows of each view.
    pub fn by_rows<const N: usize>(
        &self,
        views: [ViewMut; N],
        task_rows: usize,
        work: impl Fn(usize, [ViewMut; N]) + Sync,
    ) {
        let tasks = 0..views[0].rows().div_ceil(task_rows);
        let split = |views, first, middle| split_rows(views, [(middle - first) * task_rows; N]);
        self.divide(tasks, views, &split, &|task, parts| {
            work(task * task_rows, parts)
        });
    }

    /// Calls `work(first_column, part)` for every `task_columns` columns of the view.
    pub fn by_columns(
        &self,
        view: ViewMut,
        task_columns: usize,
        work: impl Fn(usize, ViewMut) + Sync,
    ) {
        let tasks = 0..view.columns().div_ceil(task_columns);
        let split =
            |view, first, middle| ViewMut::split_columns(view, (middle - first) * task_columns);
        self.divide(tasks, view, &split, &|task, part| {
            work(task * task_columns, part)
        });
    }
}

/// Splits each view before its own row in `at`. Returns the upper parts, and the lower ones.
pub fn split_rows<const N: usize>(
    views: [ViewMut; N],
    at: [usize; N],
) -> ([ViewMut; N], [ViewMut; N]) {
    let mut below = views;
    let above = std::array::from_fn(|index| below[index].split_off_top(at[index]));
    (above, below)
}

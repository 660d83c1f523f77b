//! Splits an operation's output among threads. No sum crosses a split, so no result depends on their number.

use std::ops::Range;
use std::sync::Arc;

use pipe_messages::{Error, Result};

use super::view::ViewMut;

#[derive(Clone, Default)]
pub struct Threads(Option<Arc<rayon::ThreadPool>>);

impl Threads {
    pub fn new(count: usize) -> Result<Self> {
        // A pool of one still keeps work that is split by batch off rayon's global pool.
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(count.max(1))
            .build();
        Ok(Self(Some(Arc::new(pool.map_err(|cause| {
            Error::failure(format!("cannot start threads: {cause}"))
        })?))))
    }

    pub fn count(&self) -> usize {
        self.0.as_ref().map_or(1, |pool| pool.current_num_threads())
    }

    pub fn scope<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match &self.0 {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// Runs each task on its part of `whole`. `split` divides the part of tasks `first..` before task `middle`.
    pub fn divide<Part: Send>(
        &self,
        tasks: Range<usize>,
        whole: Part,
        split: &(impl Fn(Part, usize, usize) -> (Part, Part) + Sync),
        work: &(impl Fn(usize, Part) + Sync),
    ) {
        if tasks.len() <= 1 {
            return tasks
                .into_iter()
                .zip([whole])
                .for_each(|(task, part)| work(task, part));
        }
        let middle = tasks.start + tasks.len() / 2;
        let (before, after) = split(whole, tasks.start, middle);
        let first = || self.divide(tasks.start..middle, before, split, work);
        let second = || self.divide(middle..tasks.end, after, split, work);
        match &self.0 {
            Some(pool) if pool.current_num_threads() > 1 => drop(pool.join(first, second)),
            _ => drop((first(), second())),
        }
    }

    /// Gives `work` the same `step` rows of every view, and the number of the first of them.
    pub fn by_rows<const N: usize>(
        &self,
        views: [ViewMut; N],
        step: usize,
        work: impl Fn(usize, [ViewMut; N]) + Sync,
    ) {
        let tasks = 0..views[0].rows().div_ceil(step);
        let split = |views, first, middle| split_rows(views, [(middle - first) * step; N]);
        self.divide(tasks, views, &split, &|task, views| {
            work(task * step, views)
        });
    }

    /// Gives `work` each `step` columns of the view, and the number of the first of them.
    pub fn by_columns(&self, view: ViewMut, step: usize, work: impl Fn(usize, ViewMut) + Sync) {
        let tasks = 0..view.columns().div_ceil(step);
        let split = |view, first, middle| ViewMut::split_columns(view, (middle - first) * step);
        self.divide(tasks, view, &split, &|task, view| work(task * step, view));
    }
}

pub fn split_rows<const N: usize>(
    views: [ViewMut; N],
    at: [usize; N],
) -> ([ViewMut; N], [ViewMut; N]) {
    let mut halves = views.map(Some);
    let before = std::array::from_fn(|index| {
        let (before, after) = halves[index]
            .take()
            .expect("each view is split once")
            .split_rows(at[index]);
        halves[index] = Some(after);
        before
    });
    (
        before,
        halves.map(|half| half.expect("each view was split")),
    )
}

//! The interface through which library code reports progress without printing.

/// Receives the progress and the messages of one running task, such as a step.
pub trait Progress: Sync {
    /// Starts a progress bar at `done` out of `total`. The `unit` names what is counted, and the
    /// unit `"bytes"` is shown as a size.
    fn begin(&self, done: u64, total: Option<u64>, unit: &str);

    /// Moves the progress bar to `done`, and shows `detail` beside it.
    fn advance(&self, done: u64, detail: &str);

    /// Tells the user something that needs no action.
    fn note(&self, message: &str);

    /// Tells the user of a problem that does not stop the work.
    fn warn(&self, message: &str);
}

/// Discards all progress and messages. It suits work that is repeated, and reported, later.
pub struct Silent;

impl Progress for Silent {
    fn begin(&self, _done: u64, _total: Option<u64>, _unit: &str) {}
    fn advance(&self, _done: u64, _detail: &str) {}
    fn note(&self, _message: &str) {}
    fn warn(&self, _message: &str) {}
}

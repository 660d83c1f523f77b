//! Shows progress within an update, which takes a minute or more when the CPU trains a large model.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pipe_messages::{Progress, words};
use pipe_model::Batch;

/// How often the progress is shown. An update that is shorter than this shows none.
pub const INTERVAL: Duration = Duration::from_secs(2);

/// Runs `work`, which trains on `batch`, while another thread shows how far it has come, followed
/// by `detail`.
pub fn show_during<R>(
    progress: &dyn Progress,
    update: u64,
    batch: &Batch,
    detail: &str,
    work: impl FnOnce() -> R,
) -> R {
    thread::scope(|scope| {
        // Nothing is ever sent. Dropping the sender wakes the thread and ends it.
        let (sender, receiver) = mpsc::channel::<()>();
        scope.spawn(move || {
            while receiver.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                progress.advance(update - 1, &describe(update, batch, detail));
            }
        });
        let result = work();
        drop(sender);
        result
    })
}

fn describe(update: u64, batch: &Batch, detail: &str) -> String {
    let percent = 100.0 * batch.share_done();
    let mut text = format!("update {} is {percent:.0}% done", words::number(update));
    if !detail.is_empty() {
        text += &format!(", {detail}");
    }
    text
}

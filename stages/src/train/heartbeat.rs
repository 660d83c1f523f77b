//! Shows progress within an update, which takes a minute or more when the CPU trains a large model.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pipe_messages::{Progress, words};
use pipe_model::Batch;

/// How often the share that is done is shown. A shorter update needs no heartbeat.
pub const INTERVAL: Duration = Duration::from_secs(2);

/// Runs `work`, which trains on `batch`, and meanwhile reports how far it has come. `detail` is shown after that.
pub fn during<R>(
    progress: &dyn Progress,
    update: u64,
    batch: &Batch,
    detail: &str,
    work: impl FnOnce() -> R,
) -> R {
    thread::scope(|scope| {
        let (running, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let share = format!(
                    "update {} is {:.0}% done",
                    words::number(update),
                    100.0 * batch.share_done()
                );
                progress.advance(
                    update - 1,
                    &if detail.is_empty() {
                        share
                    } else {
                        format!("{share}, {detail}")
                    },
                );
            }
        });
        let result = work();
        drop(running);
        result
    })
}

//! Keeps the progress of a job's step in a small file, from which `pipe status` shows it on another
//! host.

use std::fmt::{self, Display};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use pipe_hash::Digest;
use pipe_messages::{ErrorKind, Progress, words};
use pipe_store::Store;
use serde::{Deserialize, Serialize};

use super::job_files::PROGRESS_FILE;
use crate::{Observer, Planned, Status, Step, StepReport, WorkCount, WorkCounter};

/// The file is written at most this often while the step runs, to spare a shared file system.
const WRITE_INTERVAL: Duration = Duration::from_secs(5);

/// The last thing that a job's step made known. It is displayed as the step's line in the log is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobProgress {
    /// The step has started to run again, for these reasons.
    Started { reasons: Vec<String> },
    /// The step has made a remark.
    Note(String),
    /// The step has done this much of its work.
    Count(WorkCount),
    /// A signal stopped the step, and the message says what it saved.
    Interrupted { message: String },
    /// Another process had run the step already.
    Cached { summary: String },
    /// The step ran to its end.
    Done { seconds: f64, summary: String },
}

impl JobProgress {
    /// Reads a job's progress. A file that cannot be read counts as none, since a status is of use
    /// without it.
    pub fn read(store: &Store, definition_hash: Digest) -> Option<Self> {
        store.job_file(definition_hash, PROGRESS_FILE).ok()?
    }

    /// Returns `None` for a failure, which the job's report explains.
    fn at_end(report: &StepReport) -> Option<Self> {
        match &report.status {
            Status::Cached(record) => Some(Self::Cached {
                summary: record.outcome.summary.clone(),
            }),
            Status::Ran(record) => Some(Self::Done {
                seconds: record.seconds,
                summary: record.outcome.summary.clone(),
            }),
            Status::Failed(error) if error.kind == ErrorKind::Interrupted => {
                let message = without_step_name(&error.message, &report.step.name).to_owned();
                Some(Self::Interrupted { message })
            }
            Status::Failed(_) => None,
        }
    }
}

impl Display for JobProgress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Started { reasons } => format!("running: {}", reasons.join("; ")),
            Self::Note(message) | Self::Interrupted { message } => message.clone(),
            Self::Count(count) => count.to_string(),
            Self::Cached { summary } => format!("cached: {summary}"),
            Self::Done { seconds, summary } => {
                format!("done in {}: {summary}", words::duration(*seconds))
            }
        };
        formatter.write_str(words::printable(&text).trim())
    }
}

/// Removes the `step: ` with which the message of a step's error starts.
pub fn without_step_name<'a>(message: &'a str, step: &str) -> &'a str {
    let prefix = format!("{step}: ");
    message.strip_prefix(&prefix).unwrap_or(message)
}

/// An observer that passes every event on to another, and records the progress of the job's own
/// step.
pub struct ProgressRecorder<'a> {
    step: &'a str,
    inner: &'a dyn Observer,
    /// The newest progress, until it is written.
    unwritten: Mutex<Option<JobProgress>>,
}

impl<'a> ProgressRecorder<'a> {
    /// Records the progress of the step with this name.
    pub fn new(step: &'a str, inner: &'a dyn Observer) -> Self {
        Self {
            step,
            inner,
            unwritten: Mutex::default(),
        }
    }

    /// Calls `work`, and keeps the job's progress file current until it returns.
    ///
    /// A thread of its own writes the file, so that a slow disk never holds up the step.
    pub fn write_during<T>(
        &self,
        store: &Store,
        definition_hash: Digest,
        work: impl FnOnce() -> T,
    ) -> T {
        thread::scope(|scope| {
            // Nothing is sent. Dropping the sender, even in a panic, tells the thread that the work
            // has ended.
            let (_is_working, work_ended) = mpsc::channel();
            scope.spawn(move || self.write_until(&work_ended, store, definition_hash));
            work()
        })
    }

    /// Progress that cannot be written is no reason to stop a training, so errors are ignored.
    fn write_until(&self, work_ended: &Receiver<()>, store: &Store, definition_hash: Digest) {
        let Ok(lease) = store.lease() else {
            return;
        };
        loop {
            let is_working =
                work_ended.recv_timeout(WRITE_INTERVAL) == Err(RecvTimeoutError::Timeout);
            let newest = lock(&self.unwritten).take();
            if let Some(progress) = newest {
                drop(lease.save_job_file(definition_hash, PROGRESS_FILE, &progress));
            }
            if !is_working {
                return;
            }
        }
    }
}

impl Observer for ProgressRecorder<'_> {
    fn started(&self, planned: &Planned) -> Box<dyn Progress + Send + '_> {
        let inner = self.inner.started(planned);
        if planned.step.name != self.step {
            return inner;
        }
        let reasons = planned.rerun_reasons();
        // A bare "running" would say less than what an earlier attempt left in the file.
        if !reasons.is_empty() {
            *lock(&self.unwritten) = Some(JobProgress::Started { reasons });
        }
        Box::new(RecordedProgress {
            inner,
            counter: Mutex::default(),
            unwritten: &self.unwritten,
        })
    }

    fn fetching(&self, step: &Step) -> Box<dyn Progress + Send + '_> {
        self.inner.fetching(step)
    }

    fn ended(&self, report: &StepReport) {
        self.inner.ended(report);
        if report.step.name == self.step
            && let Some(progress) = JobProgress::at_end(report)
        {
            *lock(&self.unwritten) = Some(progress);
        }
    }
}

/// What the job's own step reports to while it runs.
struct RecordedProgress<'a> {
    inner: Box<dyn Progress + Send + 'a>,
    counter: Mutex<Option<WorkCounter>>,
    unwritten: &'a Mutex<Option<JobProgress>>,
}

impl Progress for RecordedProgress<'_> {
    fn begin(&self, done: u64, total: Option<u64>, unit: &str) {
        self.inner.begin(done, total, unit);
        *lock(&self.counter) = Some(WorkCounter::start(done, total, unit));
    }

    fn advance(&self, done: u64, detail: &str) {
        self.inner.advance(done, detail);
        if let Some(counter) = &mut *lock(&self.counter) {
            counter.advance(done);
            *lock(self.unwritten) = Some(JobProgress::Count(counter.count(detail)));
        }
    }

    fn note(&self, message: &str) {
        self.inner.note(message);
        *lock(self.unwritten) = Some(JobProgress::Note(message.to_owned()));
    }

    fn warn(&self, message: &str) {
        self.inner.warn(message);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_progress_reads_as_the_line_in_the_log() {
        let updates = WorkCounter::start(1200, Some(5000), "updates").count("loss 3.21");
        let bytes = WorkCounter::start(9_400_000, None, "bytes").count("");
        let done = JobProgress::Done {
            seconds: 2.5,
            summary: "50 pairs".to_owned(),
        };
        let cases = [
            (
                JobProgress::Count(updates),
                "1,200/5,000 updates, loss 3.21",
            ),
            (JobProgress::Count(bytes), "9.4 MB"),
            (JobProgress::Note("a\nb".to_owned()), "a\\nb"),
            (done, "done in 2.5 s: 50 pairs"),
        ];
        for (progress, line) in cases {
            let stored = serde_json::to_string(&progress).unwrap();
            let read: JobProgress = serde_json::from_str(&stored).unwrap();
            assert_eq!(read.to_string(), line);
        }
    }
}

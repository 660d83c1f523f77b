//! Ends a training whose NCCL operations have failed or stalled.
//!
//! A failed operation usually never completes. The training thread then blocks in whichever CUDA
//! call it makes next, be that a wait, a copy or a launch into a full queue, so only another thread
//! can notice.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::thread;
use std::time::Duration;

use candle_core::cuda::cudarc::driver::CudaEvent;
use candle_core::cuda::cudarc::nccl::{result, sys};
use pipe_machine::Ranks;
use pipe_messages::{Error, Result, words};

use super::queue::Queue;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Aborting a communicator can hang too, and then the process ends without it.
const ABORT_TIME: Duration = Duration::from_secs(10);

/// A thread that polls NCCL and the queued sums. It ends when this is dropped.
pub struct Watchdog {
    watched: Arc<Mutex<Watched>>,
}

/// What the training thread shares with the watchdog's thread.
#[derive(Default)]
struct Watched {
    communicator: Option<Communicator>,
    /// The end of each sum that is queued, oldest first.
    pending: VecDeque<CudaEvent>,
    /// Whether the training thread is inside a call that needs the other ranks.
    is_in_call: bool,
    /// How long nothing has completed. It counts polls, so a job that was suspended is not taken
    /// for a stalled one.
    stalled: Duration,
}

/// A live communicator.
struct Communicator(sys::ncclComm_t);

// SAFETY: NCCL lets any thread ask a communicator for its error, or abort it.
unsafe impl Send for Communicator {}

fn lock(watched: &Mutex<Watched>) -> MutexGuard<'_, Watched> {
    watched.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watchdog {
    pub fn start(ranks: Arc<dyn Ranks>, queue: Arc<Queue>) -> Result<Self> {
        let timeout = pipe_machine::all_reduce_timeout()?;
        let watched = Arc::default();
        let shared = Arc::downgrade(&watched);
        thread::spawn(move || watch(&shared, timeout, &*ranks, &queue));
        Ok(Self { watched })
    }

    /// Starts to poll a communicator for errors.
    ///
    /// # Safety
    /// The communicator stays live until [`Self::forget_communicator`] has returned.
    pub unsafe fn watch_communicator(&self, communicator: sys::ncclComm_t) {
        lock(&self.watched).communicator = Some(Communicator(communicator));
    }

    pub fn forget_communicator(&self) {
        lock(&self.watched).communicator = None;
    }

    /// Makes a call that blocks until the other ranks make it too.
    pub fn during<R>(&self, call: impl FnOnce() -> R) -> R {
        lock(&self.watched).is_in_call = true;
        let result = call();
        lock(&self.watched).is_in_call = false;
        result
    }

    /// Waits in the background for the event that ends a sum.
    pub fn expect(&self, summed: CudaEvent) {
        lock(&self.watched).pending.push_back(summed);
    }
}

fn watch(shared: &Weak<Mutex<Watched>>, timeout: Duration, ranks: &dyn Ranks, queue: &Queue) {
    // Events can be asked without a current GPU, so a failure here does no harm.
    let _ = queue.stream.context().bind_to_thread();
    while let Some(shared) = shared.upgrade() {
        let mut watched = lock(&shared);
        if let Some(problem) = watched.poll(timeout) {
            let error = Error::failure(problem).remedy(
                "run the same command to go on from the last save; NCCL_DEBUG=WARN says more",
            );
            // An aborted sum leaves garbage and lets the queue go on. None of that may reach a
            // checkpoint.
            queue.failure.get_or_init(|| error.clone());
            // The lock stays held, so the training thread cannot reach `Nccl::drop` and destroy the
            // communicator.
            if let Some(communicator) = watched.communicator.take() {
                communicator.abort();
            }
            ranks.abort(error.within(format_args!("rank {}", ranks.rank())));
        }
        drop(watched);
        thread::sleep(POLL_INTERVAL);
    }
}

impl Watched {
    /// Returns what has gone wrong, if anything has.
    fn poll(&mut self, timeout: Duration) -> Option<String> {
        if let Some(status) = self.communicator.as_ref().and_then(Communicator::error) {
            return Some(format!(
                "NCCL failed with {status:?} while summing gradients"
            ));
        }
        self.stalled += POLL_INTERVAL;
        while self.pending.front().is_some_and(CudaEvent::is_complete) {
            self.pending.pop_front();
            self.stalled = Duration::ZERO;
        }
        if self.pending.is_empty() && !self.is_in_call {
            self.stalled = Duration::ZERO;
        }
        if self.stalled <= timeout {
            return None;
        }
        let waited = words::duration(timeout.as_secs_f64());
        Some(format!(
            "NCCL has waited {waited} for another GPU (PIPE_ALL_REDUCE_TIMEOUT)"
        ))
    }
}

impl Communicator {
    /// Returns the error that an operation has met in the background, if any has.
    fn error(&self) -> Option<sys::ncclResult_t> {
        use sys::ncclResult_t::{ncclInProgress, ncclSuccess};
        let mut status = ncclSuccess;
        // SAFETY: the communicator is live, and the call writes one status.
        let asked = unsafe { sys::ncclCommGetAsyncError(self.0, &mut status) };
        [asked, status]
            .into_iter()
            .find(|status| !matches!(status, ncclSuccess | ncclInProgress))
    }

    /// Stops the communicator's kernels, which would otherwise keep the GPU busy and the process
    /// from ending.
    fn abort(self) {
        let (sender, aborted) = mpsc::channel();
        thread::spawn(move || {
            let communicator = self;
            // SAFETY: the communicator is live. NCCL allows an abort while another thread is
            // blocked in a call on it, and the watchdog's lock stops that thread before its next
            // one.
            let _ = unsafe { result::comm_abort(communicator.0) };
            sender.send(())
        });
        let _ = aborted.recv_timeout(ABORT_TIME);
    }
}

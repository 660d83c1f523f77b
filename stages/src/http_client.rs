//! An HTTP client whose waits a signal can end. That is the only reason why it is asynchronous.

use std::error::Error as _;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use pipe_messages::{Error, Result};
use reqwest::Client;
use reqwest::redirect::Policy;
use tokio::runtime::{self, Runtime};
use tokio::time::timeout;

/// How soon a signal is noticed while nothing arrives.
const SIGNAL_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A client that takes proxies from the usual variables, and trusts the system's certificates.
pub struct HttpClient<'a> {
    pub requests: Client,
    runtime: Runtime,
    stop: &'a AtomicBool,
}

impl<'a> HttpClient<'a> {
    /// Sets up a client whose waits end once `stop` is set.
    pub fn new(redirects: Policy, stop: &'a AtomicBool) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(Error::failure)?;
        let requests = Client::builder()
            .user_agent(concat!("pipe/", env!("CARGO_PKG_VERSION")))
            .redirect(redirects)
            .build();
        let requests = requests.map_err(|error| {
            let cause = describe_causes(error);
            Error::failure(format!("cannot set up downloads: {cause}"))
        })?;
        Ok(Self {
            requests,
            runtime,
            stop,
        })
    }

    /// Runs `work` while watching for a signal. Returns `None` if it takes longer than `limit`.
    pub fn wait<T>(&self, work: impl Future<Output = T>, limit: Duration) -> Result<Option<T>> {
        let mut work = pin!(work);
        let start = Instant::now();
        while start.elapsed() < limit {
            if self.stop.load(Ordering::Relaxed) {
                return Err(Error::interrupted("interrupted"));
            }
            let one_interval = async { timeout(SIGNAL_POLL_INTERVAL, &mut work).await };
            if let Ok(result) = self.runtime.block_on(one_interval) {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }
}

/// Joins the messages of the causes of `error`, whose own message only says that a request failed.
pub fn describe_causes(error: reqwest::Error) -> String {
    let mut messages = Vec::new();
    let mut next = error.source();
    while let Some(cause) = next {
        messages.push(cause.to_string());
        next = cause.source();
    }
    if messages.is_empty() {
        error.without_url().to_string()
    } else {
        messages.join(": ")
    }
}

//! Makes one request for a file, which continues after the bytes that have already arrived.

use std::future;
use std::time::{Duration, SystemTime};

use pipe_contract::Job;
use pipe_messages::{Error, Result, words};
use reqwest::header::{CONTENT_RANGE, HeaderName, RANGE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Response, StatusCode};

use super::failure::{RequestFailure, cannot_fetch};
use super::partial::PartialFile;
use super::url::file_name;
use crate::http_client::HttpClient;

/// The result of talking to a server. The outer error is trouble on this machine, which ends the
/// step. The inner one is the server's or the network's, and may be retried.
pub type Attempt<T> = Result<Result<T, RequestFailure>>;

/// Where a file stands among those that its step fetches, so that the progress that is shown is
/// that of the whole step.
pub struct StepProgress {
    /// The size of the files that have been fetched.
    pub bytes_before: u64,
    /// The file's `bytes` setting, which is used if the server gives no length.
    pub stated_bytes: Option<u64>,
    /// The size of the files after this one. If it is unknown, the total ends with this file.
    pub bytes_after: Option<u64>,
}

impl StepProgress {
    /// Returns the size of all files, given this file's size according to its server.
    fn total_bytes(&self, served_bytes: Option<u64>) -> Option<u64> {
        let file_bytes = served_bytes.or(self.stated_bytes)?;
        let up_to_this_file = self.bytes_before.saturating_add(file_bytes);
        Some(up_to_this_file.saturating_add(self.bytes_after.unwrap_or(0)))
    }
}

/// One file on its way from the network.
pub struct Transfer<'a> {
    pub job: &'a Job<'a>,
    pub file: PartialFile<'a>,
    stall_timeout: Duration,
    step_progress: StepProgress,
    client: HttpClient<'a>,
}

impl<'a> Transfer<'a> {
    /// Prepares to fetch into `file`.
    pub fn new(
        job: &'a Job<'a>,
        file: PartialFile<'a>,
        stall_timeout: Duration,
        step_progress: StepProgress,
    ) -> Result<Self> {
        Ok(Self {
            job,
            file,
            stall_timeout,
            step_progress,
            client: HttpClient::new(Policy::default(), job.stop)?,
        })
    }

    /// Requests the rest of the file. It succeeds if the server has sent all that it has.
    pub fn request(&mut self, url: &str) -> Attempt<()> {
        let start = self.file.length();
        let mut request = self.client.requests.get(url);
        if start > 0 {
            request = request.header(RANGE, format!("bytes={start}-"));
        }
        // `send` must be called inside the runtime, which the block ensures.
        let response = match self.receive(url, async { request.send().await })? {
            Ok(response) => response,
            Err(failure) => return Ok(Err(failure)),
        };
        match response.status() {
            // The server has ignored the range, if there was one, and sends the whole file.
            StatusCode::OK => self.file.restart()?,
            StatusCode::PARTIAL_CONTENT => {
                let first_byte = range_start(&response).unwrap_or(start);
                if first_byte != start {
                    self.file.restart()?;
                }
                if first_byte != self.file.length() {
                    let problem = cannot_fetch(url, "it sent another part");
                    return Ok(Err(RequestFailure::temporary(problem)));
                }
            }
            // There is nothing beyond what has arrived, so the checksum decides.
            StatusCode::RANGE_NOT_SATISFIABLE if start > 0 => return Ok(Ok(())),
            _ => return Ok(Err(refusal(url, &response))),
        }
        self.append_body(url, response)
    }

    /// Pauses, unless a signal ends the step first.
    pub fn sleep(&self, pause: Duration) -> Result<()> {
        self.client.wait(future::pending::<()>(), pause)?;
        Ok(())
    }

    fn append_body(&mut self, url: &str, mut response: Response) -> Attempt<()> {
        let progress = self.job.progress;
        let bytes_left = response.content_length();
        self.job.require_space(bytes_left.unwrap_or(0), "")?;
        let served_bytes = bytes_left.map(|left| left.saturating_add(self.file.length()));
        let total_bytes = self.step_progress.total_bytes(served_bytes);
        progress.begin(self.bytes_done(), total_bytes, "bytes");
        loop {
            match self.receive(url, response.chunk())? {
                Ok(Some(bytes)) => self.file.append(&bytes)?,
                Ok(None) => return Ok(Ok(())),
                Err(failure) => return Ok(Err(failure)),
            }
            progress.advance(self.bytes_done(), file_name(url));
        }
    }

    fn bytes_done(&self) -> u64 {
        self.step_progress.bytes_before + self.file.length()
    }

    /// Waits for the next thing that the server sends, for no longer than the stall timeout.
    fn receive<T>(&self, url: &str, next: impl Future<Output = reqwest::Result<T>>) -> Attempt<T> {
        let Some(received) = self.client.wait(next, self.stall_timeout)? else {
            let silence = words::duration(self.stall_timeout.as_secs_f64());
            let problem = cannot_fetch(url, &format!("nothing arrived for {silence}"));
            return Ok(Err(RequestFailure::temporary(problem)));
        };
        Ok(received.map_err(|error| RequestFailure::of(url, error)))
    }
}

/// Classifies a response that does not carry the file.
fn refusal(url: &str, response: &Response) -> RequestFailure {
    let status = response.status();
    let is_busy_or_down = status == StatusCode::REQUEST_TIMEOUT
        || status == StatusCode::TOO_MANY_REQUESTS
        || status >= StatusCode::INTERNAL_SERVER_ERROR;
    if is_busy_or_down {
        RequestFailure::Temporary {
            problem: cannot_fetch(url, &status.to_string()),
            retry_after: retry_after(response).unwrap_or_default(),
        }
    } else {
        let problem = Error::usage(format!("{url} answered {status}")).remedy("check the URL");
        RequestFailure::Permanent(problem)
    }
}

fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// Reads `FIRST` from the header `Content-Range: bytes FIRST-LAST/TOTAL`.
fn range_start(response: &Response) -> Option<u64> {
    let range = header(response, CONTENT_RANGE)?.strip_prefix("bytes ")?;
    range.split('-').next()?.parse().ok()
}

/// Reads the header `Retry-After`, which is a number of seconds or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = header(response, RETRY_AFTER)?;
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = httpdate::parse_http_date(text).ok()?;
    date.duration_since(SystemTime::now()).ok()
}

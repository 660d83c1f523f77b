//! Makes one request for a file, going on from the bytes that are already there.

use std::error::Error as _;
use std::pin::pin;
use std::time::{Duration, Instant, SystemTime};

use pipe_contract::Job;
use pipe_messages::{Error, Result, words};
use reqwest::header::{CONTENT_RANGE, HeaderName, RANGE, RETRY_AFTER};
use reqwest::{Client, Response, Url};
use tokio::runtime::{self, Runtime};

use super::partial::Partial;

/// How soon a signal is noticed while nothing arrives.
const TICK: Duration = Duration::from_millis(100);

pub fn is_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https") && url.has_host())
}

/// Returns the last part of a URL's path.
pub fn file_name(url: &str) -> &str {
    let without_query = url.split(['?', '#']).next().unwrap_or(url);
    without_query.rsplit('/').next().unwrap_or(without_query)
}

/// Why one request did not bring the file. Trouble on this side, such as a full disk, is an [`Error`] instead.
pub enum Setback {
    /// The server is down, busy or slow. `retry_after` is how long it asks to be left alone.
    Temporary {
        problem: Error,
        retry_after: Duration,
    },
    /// The server's name cannot be resolved.
    UnknownHost(Error),
    /// Another request would fail in the same way.
    Permanent(Error),
}

impl Setback {
    pub fn temporary(problem: Error) -> Self {
        Self::Temporary {
            problem,
            retry_after: Duration::ZERO,
        }
    }

    /// Classifies a failed request. The libraries below reqwest show these cases only in their messages.
    fn of_request(url: &str, error: reqwest::Error) -> Self {
        let is_connecting = error.is_connect();
        let is_redirect_loop = error.is_redirect();
        let cause = causes(error);
        let problem = cannot_fetch(url, &cause);
        let is_bad_tls =
            is_connecting && (cause.contains("certificate") || cause.contains("corrupt message"));
        if is_connecting && cause.contains("dns error") {
            Self::UnknownHost(problem)
        } else if is_bad_tls || is_redirect_loop {
            Self::Permanent(problem)
        } else {
            Self::temporary(problem)
        }
    }
}

/// Where a file stands among those that its step fetches, so that the progress shown is that of the whole step.
pub struct Position {
    pub bytes_before: u64,
    /// The file's `bytes` setting, which serves if the server gives no length.
    pub own_bytes: Option<u64>,
    /// If this is unknown, the total that is shown ends with this file.
    pub bytes_after: Option<u64>,
}

impl Position {
    fn total(&self, served_bytes: Option<u64>) -> Option<u64> {
        let own_bytes = served_bytes.or(self.own_bytes)?;
        Some(
            self.bytes_before
                .saturating_add(own_bytes)
                .saturating_add(self.bytes_after.unwrap_or(0)),
        )
    }
}

/// One file on its way from the network.
pub struct Transfer<'a> {
    pub job: &'a Job<'a>,
    pub file: Partial<'a>,
    stall: Duration,
    position: Position,
    client: Client,
    runtime: Runtime,
}

impl<'a> Transfer<'a> {
    /// The client takes proxies from the usual variables, and trusts the system's certificates.
    pub fn new(
        job: &'a Job<'a>,
        file: Partial<'a>,
        stall: Duration,
        position: Position,
    ) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(Error::failure)?;
        let client = Client::builder()
            .user_agent(concat!("pipe/", env!("CARGO_PKG_VERSION")))
            .build();
        let client = client.map_err(|cause| {
            Error::failure(format!("cannot set up downloads: {}", causes(cause)))
        })?;
        Ok(Self {
            job,
            file,
            stall,
            position,
            client,
            runtime,
        })
    }

    /// Requests the rest of the file. Returns `None` if the server has sent all that it has.
    pub fn request(&mut self, url: &str) -> Result<Option<Setback>> {
        let start = self.file.length();
        let mut call = self.client.get(url);
        if start > 0 {
            call = call.header(RANGE, format!("bytes={start}-"));
        }
        let response = match self.receive(url, async { call.send().await })? {
            Ok(response) => response,
            Err(setback) => return Ok(Some(setback)),
        };
        let status = response.status();
        match (status.as_u16(), first_byte(&response).unwrap_or(start)) {
            (206, first) if first == start => {}
            (200, _) | (206, 0) => self.file.restart()?,
            (206, _) => {
                self.file.restart()?;
                return Ok(Some(Setback::temporary(cannot_fetch(
                    url,
                    "it sent another part",
                ))));
            }
            // There is nothing beyond what is here, so the checksum decides.
            (416, _) if start > 0 => return Ok(None),
            (408 | 429 | 500.., _) => {
                let problem = cannot_fetch(url, &status.to_string());
                return Ok(Some(Setback::Temporary {
                    problem,
                    retry_after: asked_pause(&response),
                }));
            }
            _ => {
                let problem =
                    Error::usage(format!("{url} answered {status}")).remedy("check the URL");
                return Ok(Some(Setback::Permanent(problem)));
            }
        }
        self.append_body(url, response)
    }

    /// Pauses, unless a signal ends the step first.
    pub fn sleep(&self, pause: Duration) -> Result<()> {
        self.wait(std::future::pending::<()>(), pause)?;
        Ok(())
    }

    fn append_body(&mut self, url: &str, mut response: Response) -> Result<Option<Setback>> {
        let bytes_left = response.content_length();
        self.job.require_space(bytes_left.unwrap_or(0), "")?;
        let served_bytes = bytes_left.map(|left| left.saturating_add(self.file.length()));
        self.job.progress.begin(
            self.bytes_done(),
            self.position.total(served_bytes),
            "bytes",
        );
        loop {
            match self.receive(url, response.chunk())? {
                Ok(None) => return Ok(None),
                Ok(Some(bytes)) => self.file.append(&bytes)?,
                Err(setback) => return Ok(Some(setback)),
            }
            self.job.progress.advance(self.bytes_done(), file_name(url));
        }
    }

    fn bytes_done(&self) -> u64 {
        self.position.bytes_before + self.file.length()
    }

    fn receive<T>(
        &self,
        url: &str,
        answer: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<Result<T, Setback>> {
        let Some(answer) = self.wait(answer, self.stall)? else {
            let silence = format!(
                "nothing arrived for {}",
                words::duration(self.stall.as_secs_f64())
            );
            return Ok(Err(Setback::temporary(cannot_fetch(url, &silence))));
        };
        Ok(answer.map_err(|error| Setback::of_request(url, error)))
    }

    /// Runs `work` while watching for a signal. Returns `None` if it takes longer than `longest`.
    fn wait<T>(&self, work: impl Future<Output = T>, longest: Duration) -> Result<Option<T>> {
        let (mut work, start) = (pin!(work), Instant::now());
        while start.elapsed() < longest {
            self.job.stop_if_requested()?;
            if let Ok(result) = self
                .runtime
                .block_on(async { tokio::time::timeout(TICK, &mut work).await })
            {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }
}

fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn first_byte(response: &Response) -> Option<u64> {
    header(response, CONTENT_RANGE)?
        .strip_prefix("bytes ")?
        .split('-')
        .next()?
        .parse()
        .ok()
}

/// `Retry-After` is a number of seconds, or a date.
fn asked_pause(response: &Response) -> Duration {
    let text = header(response, RETRY_AFTER).unwrap_or_default();
    let until_date = || {
        httpdate::parse_http_date(text)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    text.parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(until_date)
        .unwrap_or_default()
}

fn cannot_fetch(url: &str, cause: &str) -> Error {
    Error::failure(format!("cannot fetch {url}: {cause}"))
}

/// The outermost message only says that a request failed.
fn causes(error: reqwest::Error) -> String {
    let inner: Vec<_> = std::iter::successors(error.source(), |cause| (*cause).source())
        .map(ToString::to_string)
        .collect();
    if inner.is_empty() {
        error.without_url().to_string()
    } else {
        inner.join(": ")
    }
}

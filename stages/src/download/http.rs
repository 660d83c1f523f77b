//! Fetches one file, going on from the bytes that are already there.

use std::error::Error as _;
use std::pin::pin;
use std::time::{Duration, Instant, SystemTime};

use pipe_contract::{Digest, Error, Job, Result, words};
use reqwest::header::{CONTENT_RANGE, HeaderName, RANGE, RETRY_AFTER};
use reqwest::{Client, Response, Url};
use tokio::runtime::{self, Runtime};

use super::partial::Partial;

/// Attempts in a row that gain nothing. One that gets further than any before it is not counted.
const ATTEMPTS: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// How soon a signal is noticed while nothing arrives.
const TICK: Duration = Duration::from_millis(100);

pub fn is_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https") && url.has_host())
}

/// Why one request did not bring the file. Trouble on this side, such as a full disk, is an [`Error`] instead.
enum Setback {
    /// With how long the server asks to be left alone.
    Passing(Error, Duration),
    Lasting(Error),
}

pub struct Transfer<'a> {
    job: &'a Job<'a>,
    pub file: Partial<'a>,
    stall: Duration,
    client: Client,
    runtime: Runtime,
}

impl<'a> Transfer<'a> {
    /// The client takes proxies from the usual variables, and trusts the system's certificates.
    pub fn new(job: &'a Job<'a>, file: Partial<'a>, stall: Duration) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(Error::failure)?;
        let client = Client::builder().user_agent(concat!("pipe/", env!("CARGO_PKG_VERSION"))).build();
        let client = client.map_err(|cause| Error::failure(format!("cannot set up downloads: {}", causes(cause))))?;
        Ok(Self { job, file, stall, client, runtime })
    }

    /// Tries each URL in turn. On failure the file is empty, or holds a beginning worth keeping.
    pub fn fetch(&mut self, urls: &[String], expected: Option<Digest>) -> Result<Digest> {
        let mut problems: Vec<Error> = Vec::new();
        for url in urls {
            problems.last().inspect(|problem| self.job.progress.note(&format!("{problem}; trying {url}")));
            match self.fetch_from(url, expected)? {
                Ok(found) => return Ok(found),
                Err(problem) => problems.push(problem),
            }
            // Only a checksum can tell that two servers' parts belong together.
            expected.map_or_else(|| self.file.restart(), |_| Ok(()))?;
        }
        let message = problems.iter().map(Error::to_string).collect::<Vec<_>>().join("; ");
        Err(Error { message, ..problems.swap_remove(0) })
    }

    fn fetch_from(&mut self, url: &str, expected: Option<Digest>) -> Result<Result<Digest>> {
        let (mut failures, mut furthest, mut last_wrong) = (0, 0, None);
        loop {
            let (problem, asked) = match self.request(url)? {
                Some(Setback::Lasting(problem)) => return Ok(Err(problem)),
                Some(Setback::Passing(problem, asked)) => (problem, asked),
                None => {
                    let (found, size) = (self.file.digest()?, self.file.length());
                    let Some(expected) = expected.filter(|expected| *expected != found) else { return Ok(Ok(found)) };
                    self.file.restart()?;
                    let problem =
                        format!("wrong checksum: {url} gave {size} bytes with sha256 {found}, not {expected}");
                    let problem = Error::usage(problem)
                        .remedy("check the URL; if the file has rightly changed, pin the new sha256");
                    // The same wrong bytes twice are no accident of the network.
                    if last_wrong.replace(found) == Some(found) {
                        return Ok(Err(problem));
                    }
                    (problem, Duration::ZERO)
                }
            };
            let reached = self.file.length();
            (failures, furthest) = if reached > furthest { (1, reached) } else { (failures + 1, furthest) };
            let pause = asked.max(Duration::from_millis(250 << (2 * (failures - 1))));
            let shown = words::duration(pause.as_secs_f64());
            if asked > LONGEST_WAIT {
                return Ok(Err(Error { message: format!("{problem}, and asks to wait {shown}"), ..problem }));
            } else if failures == ATTEMPTS {
                return Ok(Err(problem));
            }
            self.job.progress.note(&format!("{problem}; trying again in {shown}"));
            self.wait(std::future::pending::<()>(), pause)?;
        }
    }

    fn request(&mut self, url: &str) -> Result<Option<Setback>> {
        let passing = |cause: String, asked| {
            let remedy = "run again to go on, or put the file in the folder that PIPE_MIRROR names";
            Ok(Some(Setback::Passing(Error::failure(format!("cannot fetch {url}: {cause}")).remedy(remedy), asked)))
        };
        let (start, call) = (self.file.length(), self.client.get(url));
        let call = if start > 0 { call.header(RANGE, format!("bytes={start}-")) } else { call };
        let mut response = match self.receive(async { call.send().await })? {
            Ok(response) => response,
            Err(cause) => return passing(cause, Duration::ZERO),
        };
        match (response.status().as_u16(), first_byte(&response).unwrap_or(start)) {
            (206, first) if first == start => {}
            (200, _) | (206, 0) => self.file.restart()?,
            (206, _) => {
                return self.file.restart().and_then(|()| passing("it sent another part".to_owned(), Duration::ZERO));
            }
            // There is nothing beyond what is here, so the checksum decides.
            (416, _) if start > 0 => return Ok(None),
            (408 | 429 | 500.., _) => return passing(response.status().to_string(), asked_pause(&response)),
            _ => {
                let problem = Error::usage(format!("{url} answered {}", response.status())).remedy("check the URL");
                return Ok(Some(Setback::Lasting(problem)));
            }
        }
        let (done, left) = (self.file.length(), response.content_length());
        self.job.require_space(left.unwrap_or(0), "")?;
        self.job.progress.begin(done, left.map(|left| done + left), "bytes");
        loop {
            match self.receive(response.chunk())? {
                Ok(None) => return Ok(None),
                Ok(Some(bytes)) => self.file.append(&bytes)?,
                Err(cause) => return passing(cause, Duration::ZERO),
            }
            self.job.progress.advance(self.file.length(), url.rsplit('/').next().unwrap_or_default());
        }
    }

    fn receive<T>(&self, answer: impl Future<Output = reqwest::Result<T>>) -> Result<Result<T, String>> {
        let silence = || format!("nothing arrived for {}", words::duration(self.stall.as_secs_f64()));
        Ok(self.wait(answer, self.stall)?.ok_or_else(silence).and_then(|answer| answer.map_err(causes)))
    }

    /// None if it takes longer.
    fn wait<T>(&self, work: impl Future<Output = T>, longest: Duration) -> Result<Option<T>> {
        let (mut work, start) = (pin!(work), Instant::now());
        while start.elapsed() < longest {
            self.job.stop_if_requested()?;
            if let Ok(result) = self.runtime.block_on(async { tokio::time::timeout(TICK, &mut work).await }) {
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
    header(response, CONTENT_RANGE)?.strip_prefix("bytes ")?.split('-').next()?.parse().ok()
}

/// `Retry-After` is a number of seconds, or a date.
fn asked_pause(response: &Response) -> Duration {
    let text = header(response, RETRY_AFTER).unwrap_or_default();
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date).unwrap_or_default()
}

/// The outermost message only says that a request failed.
fn causes(error: reqwest::Error) -> String {
    let inner: Vec<_> =
        std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string).collect();
    if inner.is_empty() { error.without_url().to_string() } else { inner.join(": ") }
}

//! Decides which of a file's URLs to request next, how long to pause first, and when to give up.
//!
//! A URL is kept while it brings new bytes. Otherwise the URL whose pause ends first is next. So a
//! fallback is tried as soon as the server before it fails, and does not wait for its retries.

use std::time::{Duration, Instant};

use pipe_hash::Digest;
use pipe_messages::{Error, Result, words};

use super::failure::RequestFailure;
use super::http::Transfer;
use super::settings::RemoteFile;

// The pause between the requests to one URL grows exponentially.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_GROWTH: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// How many whole files with a wrong checksum a URL may give.
const MOST_WRONG_FILES: usize = 4;

/// How the attempts at a file ended. Trouble on this machine, such as a full disk, is an `Err`
/// instead.
pub enum Fetched {
    /// The file is complete, and has this digest.
    Whole(Digest),
    /// Every URL has been given up. The file is empty, or holds a beginning that is worth keeping.
    Unavailable(Error),
}

/// Requests the file until it is whole, or until no URL has brought new bytes for `retry_time`.
pub fn fetch(
    transfer: &mut Transfer,
    remote: &RemoteFile,
    retry_time: Duration,
) -> Result<Fetched> {
    let start = Instant::now();
    let mut servers: Vec<Server> = remote.urls().map(|url| Server::new(url, start)).collect();
    let mut current = 0;
    let mut deadline = start + retry_time;
    let mut longest_length = transfer.file.length();
    loop {
        let server = &mut servers[current];
        let failure = match transfer.request(&server.url)? {
            Err(failure) => failure,
            Ok(()) => {
                let found = transfer.file.digest()?;
                let Some(expected) = remote.expected_instead_of(found) else {
                    return Ok(Fetched::Whole(found));
                };
                let size = transfer.file.length();
                transfer.file.restart()?;
                longest_length = 0;
                server.record_wrong_checksum(size, found, expected)
            }
        };

        let has_new_bytes = transfer.file.length() > longest_length;
        if has_new_bytes {
            longest_length = transfer.file.length();
            deadline = Instant::now() + retry_time;
            server.pause = FIRST_PAUSE;
        }
        let wanted_pause = server.record_failure(failure, retry_time);
        let has_time_left = has_new_bytes || Instant::now() < deadline;
        match wanted_pause {
            Some(pause) if has_time_left => server.schedule_retry(pause, deadline),
            _ => server.give_up(),
        }

        let next = if has_new_bytes && server.due.is_some() {
            Some(current)
        } else {
            first_due(&servers)
        };
        let Some(next) = next else {
            return Ok(Fetched::Unavailable(join_problems(servers)));
        };
        let pause = servers[next].time_until_due();
        let note = describe_retry(&servers[current], &servers[next], deadline);
        transfer.job.progress.note(&note);
        // Only a checksum can tell that two servers' parts belong together.
        if next != current && remote.sha256.is_none() {
            transfer.file.restart()?;
        }
        transfer.sleep(pause)?;
        current = next;
    }
}

/// One of the file's URLs, and how it has fared.
struct Server {
    url: String,
    /// When it may be requested. It is `None` once the URL is given up.
    due: Option<Instant>,
    /// The pause after its next failure.
    pause: Duration,
    /// Why its last request failed.
    problem: Option<Error>,
    /// The digests of the whole files that it has given and that were not the wanted one.
    wrong_files: Vec<Digest>,
}

impl Server {
    fn new(url: &str, due: Instant) -> Self {
        Self {
            url: url.to_owned(),
            due: Some(due),
            pause: FIRST_PAUSE,
            problem: None,
            wrong_files: Vec::new(),
        }
    }

    fn time_until_due(&self) -> Duration {
        match self.due {
            Some(due) => due.saturating_duration_since(Instant::now()),
            None => Duration::ZERO,
        }
    }

    /// Notes that the server has given a wrong file of `size` bytes, and classifies that failure.
    fn record_wrong_checksum(
        &mut self,
        size: u64,
        found: Digest,
        expected: Digest,
    ) -> RequestFailure {
        let url = &self.url;
        let message =
            format!("wrong checksum: {url} gave {size} bytes with sha256 {found}, not {expected}");
        let problem = Error::usage(message)
            .remedy("check the URL; if the file has rightly changed, pin the new sha256");
        // The same wrong bytes twice are no accident of the network.
        let is_repeated = self.wrong_files.contains(&found);
        self.wrong_files.push(found);
        if is_repeated || self.wrong_files.len() >= MOST_WRONG_FILES {
            RequestFailure::Permanent(problem)
        } else {
            RequestFailure::temporary(problem)
        }
    }

    /// Notes why a request failed. Returns the shortest pause before a retry, or `None` if no retry
    /// within `retry_time` can succeed.
    fn record_failure(
        &mut self,
        failure: RequestFailure,
        retry_time: Duration,
    ) -> Option<Duration> {
        match failure {
            RequestFailure::Permanent(problem) => {
                self.problem = Some(problem);
                None
            }
            RequestFailure::UnknownHost(problem) => {
                // A name that was resolved a moment ago points to a lost connection, and not to a
                // wrong URL.
                let was_resolved_before = self.problem.is_some();
                self.problem = Some(problem);
                was_resolved_before.then_some(Duration::ZERO)
            }
            RequestFailure::Temporary {
                mut problem,
                retry_after,
            } => {
                let is_too_late = retry_after > retry_time;
                if is_too_late {
                    let asked = words::duration(retry_after.as_secs_f64());
                    problem.message = format!("{problem}, and asks to wait {asked}");
                }
                self.problem = Some(problem);
                (!is_too_late).then_some(retry_after)
            }
        }
    }

    /// Sets the time of the next request. That is at the deadline at the latest, unless the server
    /// has asked for a `shortest_pause` that ends later.
    fn schedule_retry(&mut self, shortest_pause: Duration, deadline: Instant) {
        let now = Instant::now();
        let after_own_pause = deadline.min(now + self.pause);
        self.due = Some(after_own_pause.max(now + shortest_pause));
        self.pause = LONGEST_PAUSE.min(self.pause * PAUSE_GROWTH);
    }

    fn give_up(&mut self) {
        self.due = None;
    }
}

/// Returns the index of the server that is due first. Untried servers come in the order of their
/// URLs.
fn first_due(servers: &[Server]) -> Option<usize> {
    let remaining = (0..servers.len()).filter(|&index| servers[index].due.is_some());
    remaining.min_by_key(|&index| servers[index].due)
}

/// Says what went wrong, and what happens next.
fn describe_retry(failed: &Server, next: &Server, deadline: Instant) -> String {
    let problem = match &failed.problem {
        Some(problem) => problem.message.as_str(),
        None => "",
    };
    let is_untried = next.problem.is_none();
    if is_untried {
        return format!("{problem}; trying {}", next.url);
    }
    let action = if next.url == failed.url {
        "trying again".to_owned()
    } else {
        format!("trying {} again", next.url)
    };
    let pause = next.time_until_due();
    let time_left = deadline.saturating_duration_since(Instant::now());
    format!(
        "{problem}; {action} in {}, and for up to {}",
        words::duration(pause.as_secs_f64()),
        words::duration(time_left.max(pause).as_secs_f64())
    )
}

/// Returns the first server's error, with the messages of all.
fn join_problems(servers: Vec<Server>) -> Error {
    let mut problems = servers.into_iter().filter_map(|server| server.problem);
    let mut joined = problems
        .next()
        .expect("a URL is given up only after a problem");
    for problem in problems {
        joined.message = format!("{joined}; {problem}");
    }
    joined
}

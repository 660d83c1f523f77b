//! Decides which of a file's URLs to request next, how long to pause before it, and when to give up.
//!
//! A URL is kept while it brings new bytes. Otherwise the URL whose pause ends first is next, so a fallback is tried
//! as soon as the server before it fails, and does not wait for that server's retries.

use std::time::{Duration, Instant};

use pipe_hash::Digest;
use pipe_messages::{Error, Result, words};

use super::Remote;
use super::http::{Setback, Transfer};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_GROWTH: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// How many whole files with a wrong checksum a URL may give.
const MOST_WRONG_FILES: usize = 4;

/// How the attempts at a file ended. Trouble on this side, such as a full disk, is an `Err` instead.
pub enum Fetched {
    Whole(Digest),
    /// Every URL has been given up. The file is empty, or holds a beginning that is worth keeping.
    Unavailable(Error),
}

/// One of the file's URLs, and how it has fared.
struct Candidate {
    url: String,
    /// When it may be requested. It is unset once the URL is given up.
    due: Option<Instant>,
    /// The pause after its next failure.
    pause: Duration,
    /// Why its last request failed.
    problem: Option<Error>,
    wrong_files: Vec<Digest>,
}

/// Requests the file until it is whole, or until no URL has brought new bytes for `patience`.
pub fn fetch(transfer: &mut Transfer, remote: &Remote, patience: Duration) -> Result<Fetched> {
    let start = Instant::now();
    let mut candidates: Vec<_> = remote
        .urls()
        .into_iter()
        .map(|url| Candidate::new(url, start))
        .collect();
    let mut deadline = start + patience;
    let mut furthest = transfer.file.length();
    let mut current = 0;
    loop {
        let candidate = &mut candidates[current];
        let setback = match transfer.request(&candidate.url)? {
            Some(setback) => setback,
            None => {
                let found = transfer.file.digest()?;
                let Some(expected) = remote.sha256.filter(|expected| *expected != found) else {
                    return Ok(Fetched::Whole(found));
                };
                let size = transfer.file.length();
                transfer.file.restart()?;
                furthest = 0;
                candidate.wrong_checksum(size, found, expected)
            }
        };

        let has_gained = transfer.file.length() > furthest;
        if has_gained {
            furthest = transfer.file.length();
            deadline = Instant::now() + patience;
            candidate.pause = FIRST_PAUSE;
        }
        let may_retry = has_gained || Instant::now() < deadline;
        candidate.record(setback, may_retry.then_some(deadline), patience);

        let stays = has_gained && candidate.due.is_some();
        let Some(next) = stays.then_some(current).or_else(|| soonest(&candidates)) else {
            return Ok(Fetched::Unavailable(joined_problems(candidates)));
        };
        let pause = candidates[next].time_until_due();
        transfer.job.progress.note(&announcement(
            &candidates[current],
            &candidates[next],
            deadline,
        ));
        // Only a checksum can tell that two servers' parts belong together.
        if next != current && remote.sha256.is_none() {
            transfer.file.restart()?;
        }
        transfer.sleep(pause)?;
        current = next;
    }
}

impl Candidate {
    fn new(url: String, due: Instant) -> Self {
        Self {
            url,
            due: Some(due),
            pause: FIRST_PAUSE,
            problem: None,
            wrong_files: Vec::new(),
        }
    }

    fn time_until_due(&self) -> Duration {
        self.due.map_or(Duration::ZERO, |due| {
            due.saturating_duration_since(Instant::now())
        })
    }

    fn wrong_checksum(&mut self, size: u64, found: Digest, expected: Digest) -> Setback {
        let problem = format!(
            "wrong checksum: {} gave {size} bytes with sha256 {found}, not {expected}",
            self.url
        );
        let problem = Error::usage(problem)
            .remedy("check the URL; if the file has rightly changed, pin the new sha256");
        // The same wrong bytes twice are no accident of the network.
        let is_repeated = self.wrong_files.contains(&found);
        self.wrong_files.push(found);
        if is_repeated || self.wrong_files.len() >= MOST_WRONG_FILES {
            Setback::Permanent(problem)
        } else {
            Setback::temporary(problem)
        }
    }

    /// Schedules the next request, or gives the URL up. `deadline` is unset if the time for retries is over.
    fn record(&mut self, setback: Setback, deadline: Option<Instant>, patience: Duration) {
        self.due = None;
        let problem = match setback {
            Setback::Permanent(problem) => problem,
            // A name that could be resolved a moment ago points to a lost connection, and not to a wrong URL.
            Setback::UnknownHost(problem) if self.problem.is_some() => {
                self.schedule(deadline, Duration::ZERO);
                problem
            }
            Setback::UnknownHost(problem) => problem,
            Setback::Temporary {
                problem,
                retry_after,
            } if retry_after > patience => {
                let asked = words::duration(retry_after.as_secs_f64());
                Error {
                    message: format!("{problem}, and asks to wait {asked}"),
                    ..problem
                }
            }
            Setback::Temporary {
                problem,
                retry_after,
            } => {
                self.schedule(deadline, retry_after);
                problem
            }
        };
        self.problem = Some(problem);
    }

    /// The last request is made at the deadline, or after it if the server asks for that.
    fn schedule(&mut self, deadline: Option<Instant>, retry_after: Duration) {
        let Some(deadline) = deadline else { return };
        let now = Instant::now();
        let after_pause = deadline.min(now + self.pause);
        self.due = Some(after_pause.max(now + retry_after));
        self.pause = LONGEST_PAUSE.min(self.pause * PAUSE_GROWTH);
    }
}

/// Returns the index of the URL that is due first. Of those that have not been tried, that is the first.
fn soonest(candidates: &[Candidate]) -> Option<usize> {
    let live = (0..candidates.len()).filter(|index| candidates[*index].due.is_some());
    live.min_by_key(|index| candidates[*index].due)
}

/// Says what went wrong, and what happens next.
fn announcement(failed: &Candidate, next: &Candidate, deadline: Instant) -> String {
    let problem = failed
        .problem
        .as_ref()
        .map_or("", |problem| &problem.message);
    if next.problem.is_none() {
        return format!("{problem}; trying {}", next.url);
    }
    let which = if next.url == failed.url {
        String::new()
    } else {
        format!(" {}", next.url)
    };
    let pause = next.time_until_due();
    let time_left = deadline
        .saturating_duration_since(Instant::now())
        .max(pause);
    let pause = words::duration(pause.as_secs_f64());
    let time_left = words::duration(time_left.as_secs_f64());
    format!("{problem}; trying{which} again in {pause}, and for up to {time_left}")
}

/// Returns the first URL's error, with the messages of all.
fn joined_problems(candidates: Vec<Candidate>) -> Error {
    let problems = candidates
        .into_iter()
        .filter_map(|candidate| candidate.problem);
    let joined = problems.reduce(|first, next| Error {
        message: format!("{first}; {next}"),
        ..first
    });
    joined.expect("a URL is given up only after a problem")
}

//! Asks the Hub about a model's files, and fetches them into the cache. A broken transfer resumes.

use std::fs::{self, File, TryLockError};
use std::future;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use pipe_hash::Digest;
use pipe_messages::{Error, ErrorKind, OnPath, Progress, Result, words};
use reqwest::header::RANGE;
use reqwest::redirect::Policy;
use reqwest::{RequestBuilder, Response, StatusCode};

use super::cache::{Cache, is_commit};
use super::variables;
use crate::http_client::{HttpClient, describe_causes};

/// How often in a row a request may fail without bringing new bytes.
const MOST_FAILURES: u32 = 3;
const PAUSE: Duration = Duration::from_millis(500);
/// A model that was renamed redirects to its new name.
const MOST_REDIRECTS: usize = 5;
/// The user is told of a download of more than this.
const LARGE_FILE_BYTES: u64 = 10_000_000;

/// What the Hub says of a file before it is fetched.
pub struct RemoteFile {
    pub commit: String,
    /// Names the file's blob. For a large file it is the SHA-256 of the bytes.
    etag: String,
    bytes: Option<u64>,
}

pub struct Client<'a> {
    model_name: &'a str,
    cache: &'a Cache,
    progress: &'a dyn Progress,
    /// A file's description is in the Hub's own answer, so this one follows no redirect.
    asking: HttpClient<'a>,
    fetching: HttpClient<'a>,
}

impl<'a> Client<'a> {
    pub fn new(
        model_name: &'a str,
        cache: &'a Cache,
        progress: &'a dyn Progress,
        stop: &'a AtomicBool,
    ) -> Result<Self> {
        Ok(Self {
            model_name,
            cache,
            progress,
            asking: HttpClient::new(Policy::none(), stop)?,
            fetching: HttpClient::new(Policy::default(), stop)?,
        })
    }

    /// Puts a file into a commit's snapshot, unless it is there. Returns whether the commit has it.
    pub fn provide(&self, commit: &str, name: &str) -> Result<bool> {
        if self.cache.snapshot(commit).folder.join(name).is_file() {
            return Ok(true);
        }
        if self.cache.is_absent(commit, name) {
            return Ok(false);
        }
        let Some(remote) = self.describe(commit, name)? else {
            self.cache.set_absent(commit, name)?;
            return Ok(false);
        };
        let _lock = self.lock(&remote.etag)?;
        let blob = self.cache.blob(&remote.etag)?;
        if !blob.is_file() {
            self.fetch(&self.url(commit, name), &remote, &blob)?;
        }
        self.cache.link(commit, name, &remote.etag)?;
        Ok(true)
    }

    /// Asks about a file. Returns `None` if the revision has none of that name.
    pub fn describe(&self, revision: &str, name: &str) -> Result<Option<RemoteFile>> {
        let mut url = self.url(revision, name);
        for _ in 0..MOST_REDIRECTS {
            let ask = || send(&self.asking, &url, self.asking.requests.head(&url));
            let response = self.with_retries(ask, || 0)?;
            if response.status() == StatusCode::NOT_FOUND {
                return Ok(None);
            }
            if let Some(remote) = read_description(&response, name) {
                return Ok(Some(remote));
            }
            match header(&response, "location") {
                Some(path) if path.starts_with('/') => url = variables::endpoint() + path,
                _ => break,
            }
        }
        let problem = format!("{url} did not say which commit it is from");
        Err(Error::failure(problem).remedy("check HF_ENDPOINT, and any proxy"))
    }

    fn url(&self, revision: &str, name: &str) -> String {
        let endpoint = variables::endpoint();
        let revision = revision.replace('/', "%2F");
        format!("{endpoint}/{}/resolve/{revision}/{name}", self.model_name)
    }

    /// Waits until no other program is fetching the blob. On a file system without locks, it goes on.
    fn lock(&self, etag: &str) -> Result<File> {
        let file = self.cache.lock_file(etag)?;
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            self.pause()?;
        }
        Ok(file)
    }

    fn pause(&self) -> Result<()> {
        self.asking.wait(future::pending::<()>(), PAUSE)?;
        Ok(())
    }

    /// Repeats an `attempt` that the network fails, for as long as `bytes_done` keeps growing.
    fn with_retries<T>(
        &self,
        attempt: impl Fn() -> Result<T>,
        bytes_done: impl Fn() -> u64,
    ) -> Result<T> {
        let mut most_bytes = bytes_done();
        let mut failures = 0;
        loop {
            let error = match attempt() {
                Err(error) if error.kind == ErrorKind::Failure => error,
                other => return other,
            };
            failures += 1;
            if bytes_done() > most_bytes {
                most_bytes = bytes_done();
                failures = 0;
            }
            if failures == MOST_FAILURES {
                return Err(error);
            }
            self.pause()?;
        }
    }

    /// Fetches a file to the path `blob`, which exists only once the file is whole and checked.
    fn fetch(&self, url: &str, remote: &RemoteFile, blob: &Path) -> Result<()> {
        if let Some(bytes) = remote.bytes.filter(|bytes| *bytes > LARGE_FILE_BYTES) {
            let note = format!("fetching {} of {}", words::size(bytes), self.model_name);
            self.progress.note(&note);
        }
        let partial = blob.with_extension("incomplete");
        let bytes_done = || fs::metadata(&partial).map_or(0, |metadata| metadata.len());
        self.with_retries(|| self.append_rest(url, remote, &partial), bytes_done)?;

        let has_right_size = remote.bytes.is_none_or(|bytes| bytes == bytes_done());
        let has_right_digest = match remote.etag.parse::<Digest>() {
            Ok(expected) => Digest::of_file(&partial).reading(&partial)? == expected,
            Err(_) => true,
        };
        if !has_right_size || !has_right_digest {
            fs::remove_file(&partial).writing(&partial)?;
            let problem = format!("{url} gave a file with the wrong size or checksum");
            return Err(Error::failure(problem).remedy("run again"));
        }
        fs::rename(&partial, blob).writing(blob)
    }

    /// Requests what the file `partial` still lacks, and appends it.
    fn append_rest(&self, url: &str, remote: &RemoteFile, partial: &Path) -> Result<()> {
        let opened = File::options().create(true).append(true).open(partial);
        let mut file = opened.writing(partial)?;
        let mut length = file.metadata().reading(partial)?.len();
        if remote.bytes.is_some_and(|bytes| length >= bytes) {
            return Ok(());
        }
        let mut request = self.fetching.requests.get(url);
        if length > 0 {
            request = request.header(RANGE, format!("bytes={length}-"));
        }
        let mut response = send(&self.fetching, url, request)?;
        match response.status() {
            StatusCode::PARTIAL_CONTENT => {}
            StatusCode::OK => {
                file.set_len(0).writing(partial)?;
                length = 0;
            }
            other => return Err(Error::failure(format!("{url} answered {other}"))),
        }
        self.progress.begin(length, remote.bytes, "bytes");
        while let Some(bytes) = receive(&self.fetching, url, response.chunk())? {
            file.write_all(&bytes).writing(partial)?;
            length += bytes.len() as u64;
            self.progress.advance(length, "");
        }
        file.sync_all().writing(partial)
    }
}

/// Sends a request with the user's token, which the client drops on a redirect to another host.
fn send(client: &HttpClient, url: &str, mut request: RequestBuilder) -> Result<Response> {
    if let Some(token) = variables::token() {
        request = request.bearer_auth(token);
    }
    // `send` must be called inside the runtime, which the block ensures.
    let response = receive(client, url, async { request.send().await })?;
    let status = response.status();
    let problem = format!("{url} answered {status}");
    if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status) {
        let remedy = "check the model's name; a private or gated model needs a token in HF_TOKEN";
        return Err(Error::usage(problem).remedy(remedy));
    }
    if status.as_u16() >= 400 && status != StatusCode::NOT_FOUND {
        return Err(Error::failure(problem));
    }
    Ok(response)
}

/// Waits for the next thing that the server sends.
fn receive<T>(
    client: &HttpClient,
    url: &str,
    next: impl Future<Output = reqwest::Result<T>>,
) -> Result<T> {
    let cause = match client.wait(next, variables::timeout())? {
        Some(Ok(received)) => return Ok(received),
        Some(Err(error)) => describe_causes(error),
        None => "nothing arrived in time".to_owned(),
    };
    Err(Error::failure(format!("cannot fetch {url}: {cause}")))
}

fn read_description(response: &Response, name: &str) -> Option<RemoteFile> {
    let commit = header(response, "x-repo-commit").filter(|commit| is_commit(commit))?;
    // A redirect's own tag and length are those of the redirect, and not of the file.
    let own = |name| header(response, name).filter(|_| response.status().is_success());
    let etag = header(response, "x-linked-etag")
        .or(own("etag"))
        .unwrap_or("");
    let mut etag = etag.trim_start_matches("W/").trim_matches('"').to_owned();
    // The tag becomes a file's name, so any but a plain one is replaced.
    if etag.is_empty() || !etag.bytes().all(|letter| letter.is_ascii_alphanumeric()) {
        etag = format!("{commit}-{}", Digest::of(name).short());
    }
    let bytes = header(response, "x-linked-size").or(own("content-length"));
    Some(RemoteFile {
        commit: commit.to_owned(),
        etag,
        bytes: bytes.and_then(|bytes| bytes.parse().ok()),
    })
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

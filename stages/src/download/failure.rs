//! Classifies a failed request by whether another one could succeed.

use std::time::Duration;

use pipe_messages::Error;

use crate::http_client::describe_causes;

/// Why one request did not bring the file. Trouble on this machine, such as a full disk, is an
/// [`Error`] instead.
pub enum RequestFailure {
    /// The server is down, busy or slow.
    Temporary {
        problem: Error,
        /// How long the server has asked to be left alone.
        retry_after: Duration,
    },
    /// The server's name cannot be resolved.
    UnknownHost(Error),
    /// Another request would fail in the same way.
    Permanent(Error),
}

impl RequestFailure {
    /// Returns a temporary failure after which the server has asked for no pause.
    pub fn temporary(problem: Error) -> Self {
        Self::Temporary {
            problem,
            retry_after: Duration::ZERO,
        }
    }

    /// Classifies an error of the HTTP client.
    pub fn of(url: &str, error: reqwest::Error) -> Self {
        let is_connecting = error.is_connect();
        let is_redirect_loop = error.is_redirect();
        let cause = describe_causes(error);
        let problem = cannot_fetch(url, &cause);
        // The libraries below reqwest tell these cases apart only in their messages.
        let is_unknown_host = is_connecting && cause.contains("dns error");
        let is_bad_tls =
            is_connecting && (cause.contains("certificate") || cause.contains("corrupt message"));
        if is_unknown_host {
            Self::UnknownHost(problem)
        } else if is_bad_tls || is_redirect_loop {
            Self::Permanent(problem)
        } else {
            Self::temporary(problem)
        }
    }
}

/// Returns the error for a `url` that failed because of `cause`.
pub fn cannot_fetch(url: &str, cause: &str) -> Error {
    Error::failure(format!("cannot fetch {url}: {cause}"))
}

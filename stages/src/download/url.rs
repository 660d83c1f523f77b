//! Looks at a URL without using the network.

use reqwest::Url;

/// Returns whether `text` is an HTTP or HTTPS URL with a host.
pub fn is_http(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https") && url.has_host())
}

/// Returns the last part of a URL's path.
pub fn file_name(url: &str) -> &str {
    let without_query = url.split(['?', '#']).next().unwrap_or(url);
    without_query.rsplit('/').next().unwrap_or(without_query)
}

//! The settings of a `download` step.

use std::collections::BTreeMap;
use std::iter;
use std::time::Duration;

use pipe_hash::Digest;
use pipe_messages::SettingError;
use schemars::JsonSchema;
use serde::Deserialize;

use super::url;

const DEFAULT_STALL_SECONDS: f64 = 60.0;
const DEFAULT_RETRY_SECONDS: f64 = 600.0;

/// Downloads files, and checks each against its checksum. An interrupted download resumes.
#[derive(Deserialize, JsonSchema)]
pub struct Download {
    /// The files to download, each under a name that you choose. Other steps read it by that name.
    pub files: BTreeMap<String, RemoteFile>,
    /// How many seconds a server may send nothing before the request is given up and made again. It
    /// is 60 if unset. Changing it reruns nothing.
    stall_seconds: Option<f64>,
    /// For how many seconds a file is retried while its servers are down or busy and nothing new
    /// arrives. It is 600 if unset. Changing it reruns nothing.
    retry_seconds: Option<f64>,
}

/// One file to download.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoteFile {
    /// The file's HTTP or HTTPS address. Changing it reruns nothing, since `sha256` identifies the
    /// file.
    pub url: String,
    /// Other addresses of the same file, which are tried in turn if `url` fails.
    #[serde(default)]
    fallbacks: Vec<String>,
    /// The SHA-256 checksum that the file must have. If unset, the file is downloaded, and then the
    /// step fails and prints the checksum for you to add.
    #[schemars(with = "Option<String>")]
    pub sha256: Option<Digest>,
    /// The file's size in bytes, which is used only for estimates and progress. It is not checked,
    /// and changing it reruns nothing.
    pub bytes: Option<u64>,
}

/// How long a download waits for its servers.
#[derive(Clone, Copy)]
pub struct Timeouts {
    /// The longest silence within one request.
    pub stall: Duration,
    /// How long requests are repeated while none brings new bytes.
    pub retry: Duration,
}

impl Download {
    /// Checks the settings without using the network.
    pub fn check(&self) -> Result<(), SettingError> {
        SettingError::unless(!self.files.is_empty(), "files", "names no file")?;
        if let Some(seconds) = self.stall_seconds {
            let is_in_range = (0.1..=86_400.0).contains(&seconds);
            SettingError::unless(is_in_range, "stall_seconds", "must be from 0.1 to 86,400")?;
        }
        if let Some(seconds) = self.retry_seconds {
            let is_in_range = (0.0..=604_800.0).contains(&seconds);
            SettingError::unless(is_in_range, "retry_seconds", "must be from 0 to 604,800")?;
        }
        for (name, remote) in &self.files {
            let setting = format!("files.{name}");
            let problem = "a name has only letters, digits, `_`, `-` and `.`";
            SettingError::unless(is_plain_file_name(name), &setting, problem)?;
            check_url(&remote.url, &format!("{setting}.url"))?;
            for fallback in &remote.fallbacks {
                check_url(fallback, &format!("{setting}.fallbacks"))?;
            }
        }
        Ok(())
    }

    /// Returns the timeouts, with the defaults filled in.
    pub fn timeouts(&self) -> Timeouts {
        Timeouts {
            stall: Duration::from_secs_f64(self.stall_seconds.unwrap_or(DEFAULT_STALL_SECONDS)),
            retry: Duration::from_secs_f64(self.retry_seconds.unwrap_or(DEFAULT_RETRY_SECONDS)),
        }
    }
}

impl RemoteFile {
    /// Returns `url`, followed by the fallbacks.
    pub fn urls(&self) -> impl Iterator<Item = &String> {
        iter::once(&self.url).chain(&self.fallbacks)
    }

    /// Returns the pinned checksum if it differs from `found`. Any digest suits an unpinned file.
    pub fn expected_instead_of(&self, found: Digest) -> Option<Digest> {
        self.sha256.filter(|pinned| *pinned != found)
    }

    /// Returns what messages call this file, whose name in `files` is `name`.
    pub fn label(&self, name: &str) -> String {
        if self.sha256.is_some() {
            format!("files.{name}")
        } else {
            format!("files.{name} has no `sha256`")
        }
    }
}

fn is_plain_file_name(name: &str) -> bool {
    let is_allowed = |character: char| character.is_alphanumeric() || "_-.".contains(character);
    name.starts_with(char::is_alphanumeric) && name.chars().all(is_allowed)
}

fn check_url(text: &str, setting: &str) -> Result<(), SettingError> {
    if url::is_http(text) {
        return Ok(());
    }
    Err(SettingError::new(setting, "is not an http or https URL")
        .remedy("a file of your own goes straight into a set of `corpus`"))
}

//! `download`: files by URL, pinned by checksum.

mod estimate;
mod http;
mod mirror;
mod missing;
mod partial;
mod retry;
mod sources;

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use pipe_contract::{
    Estimate, EstimateRequest, Input, Job, Outcome, Output, SavedStateKey, Settings, Stage,
    StageKind, schema,
};
use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result, SettingError, words};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::kind;
use sources::Sources;

pub const KIND: StageKind = StageKind {
    name: "download",
    version: 1,
    configure,
    schema: schema::of::<Download>,
};

/// The one file of a shelf entry.
const CONTENT: &str = "content";

const DEFAULT_STALL_SECONDS: f64 = 60.0;
const DEFAULT_RETRY_SECONDS: f64 = 600.0;

/// Fetches files, pinned by checksum.
#[derive(Deserialize, JsonSchema)]
struct Download {
    /// By name.
    files: BTreeMap<String, Remote>,
    /// How long a server may send nothing. 60 if unset. Not keyed.
    stall_seconds: Option<f64>,
    /// How long a file is tried again while its servers are down or busy and nothing new arrives. 600 if unset. Not
    /// keyed.
    retry_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Remote {
    /// HTTP or HTTPS. Not keyed.
    url: String,
    /// URLs that are tried in turn if `url` fails.
    #[serde(default)]
    fallbacks: Vec<String>,
    /// Without it, the file is fetched and the step fails with the line to paste.
    #[schemars(with = "Option<String>")]
    sha256: Option<Digest>,
    /// The file's size, for estimates and messages. It is not checked. Not keyed.
    bytes: Option<u64>,
}

/// How long a transfer waits for its servers.
#[derive(Clone, Copy)]
struct Timeouts {
    /// The longest silence within one request.
    stall: Duration,
    /// How long requests are repeated while none brings new bytes.
    retry: Duration,
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let download: Download = settings.finish()?;
    SettingError::unless(!download.files.is_empty(), "files", "names no file")?;
    let is_sane = download
        .stall_seconds
        .is_none_or(|seconds| (0.1..=86_400.0).contains(&seconds));
    SettingError::unless(is_sane, "stall_seconds", "must be from 0.1 to 86,400")?;
    let is_sane = download
        .retry_seconds
        .is_none_or(|seconds| (0.0..=604_800.0).contains(&seconds));
    SettingError::unless(is_sane, "retry_seconds", "must be from 0 to 604,800")?;
    for (name, remote) in &download.files {
        let plain = name.starts_with(char::is_alphanumeric)
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || "_-.".contains(c));
        SettingError::unless(
            plain,
            &format!("files.{name}"),
            "a name has only letters, digits, `_`, `-` and `.`",
        )?;
        if let Some(place) = remote.urls().iter().position(|url| !http::is_url(url)) {
            let setting = format!(
                "files.{name}.{}",
                if place == 0 { "url" } else { "fallbacks" }
            );
            return Err(SettingError::new(&setting, "is not an http or https URL")
                .remedy("a file of your own goes straight into a set of `corpus`"));
        }
    }
    Ok(Box::new(download))
}

impl Stage for Download {
    /// Where a file comes from changes nothing.
    fn keyed_settings(&self) -> Value {
        // A null would drop out of the key, and leave that of the other files alone.
        let pin = |remote: &Remote| {
            remote
                .sha256
                .map_or(json!("missing"), |digest| json!(digest))
        };
        json!({"files": self.files.iter().map(|(name, remote)| (name, pin(remote))).collect::<BTreeMap<_, _>>()})
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    fn outputs(&self) -> Vec<Output> {
        self.files
            .keys()
            .map(|name| Output {
                needs_naming: self.files.len() > 1,
                ..Output::new(name, kind::FILE, name)
            })
            .collect()
    }

    fn uses_network(&self) -> bool {
        true
    }

    /// All downloads share a shelf, so that no file is fetched twice.
    fn saved_state_key(&self) -> Option<SavedStateKey> {
        Some(SavedStateKey {
            settings: json!({}),
            inputs: &[],
        })
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        estimate::estimate(self, request)
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let mut sources = Sources::find(job, &self.files, self.timeouts())?;
        let mut bytes = 0;
        let mut to_paste = Vec::new();
        for (name, remote) in &self.files {
            let path = job.output.join(name);
            let found = sources.provide(name, remote, &path)?;
            if remote.sha256.is_none() {
                to_paste.push(format!("to files.{name}: sha256 = \"{found}\""));
            }
            bytes += fs::metadata(&path).reading(&path)?.len();
        }
        if !to_paste.is_empty() {
            return Err(Error::usage(format!(
                "{} without a checksum",
                words::count(to_paste.len(), "file")
            ))
            .remedy(format!(
                "if you trust what was fetched, add {}",
                to_paste.join(" and ")
            )));
        }
        let summary = format!(
            "{}, {}",
            words::count(self.files.len(), "file"),
            words::size(bytes)
        );
        Ok(Outcome::new(summary)
            .metric("files", self.files.len())
            .metric("bytes", bytes))
    }
}

impl Download {
    fn timeouts(&self) -> Timeouts {
        Timeouts {
            stall: Duration::from_secs_f64(self.stall_seconds.unwrap_or(DEFAULT_STALL_SECONDS)),
            retry: Duration::from_secs_f64(self.retry_seconds.unwrap_or(DEFAULT_RETRY_SECONDS)),
        }
    }
}

impl Remote {
    fn urls(&self) -> Vec<String> {
        [std::slice::from_ref(&self.url), &self.fallbacks].concat()
    }

    /// Returns what messages call this file, whose name in `files` is `name`.
    fn label(&self, name: &str) -> String {
        if self.sha256.is_some() {
            format!("files.{name}")
        } else {
            format!("files.{name} has no `sha256`")
        }
    }
}

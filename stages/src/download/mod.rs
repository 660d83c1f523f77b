//! `download`: files by URL, pinned by checksum.

mod http;
mod partial;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use pipe_contract::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::kind;
use partial::Partial;

pub const KIND: StageKind = StageKind { name: "download", version: 1, configure, schema: schema::of::<Download> };

/// The one file of a shelf entry.
const CONTENT: &str = "content";

/// Fetches files, pinned by checksum.
#[derive(Deserialize, JsonSchema)]
struct Download {
    /// By name.
    files: BTreeMap<String, Remote>,
    /// How long a server may send nothing. 60 if unset. Not keyed.
    stall_seconds: Option<f64>,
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
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let download: Download = settings.finish()?;
    SettingError::unless(!download.files.is_empty(), "files", "names no file")?;
    let is_sane = download.stall_seconds.is_none_or(|seconds| (0.1..=86_400.0).contains(&seconds));
    SettingError::unless(is_sane, "stall_seconds", "must be from 0.1 to 86,400")?;
    for (name, remote) in &download.files {
        let plain =
            name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        SettingError::unless(plain, &format!("files.{name}"), "a name has only letters, digits, `_`, `-` and `.`")?;
        if let Some(place) = remote.urls().iter().position(|url| !http::is_url(url)) {
            let setting = format!("files.{name}.{}", if place == 0 { "url" } else { "fallbacks" });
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
        let pin = |remote: &Remote| remote.sha256.map_or(json!("missing"), |digest| json!(digest));
        json!({"files": self.files.iter().map(|(name, remote)| (name, pin(remote))).collect::<BTreeMap<_, _>>()})
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    fn outputs(&self) -> Vec<Output> {
        self.files
            .keys()
            .map(|name| Output { needs_naming: self.files.len() > 1, ..Output::new(name, kind::FILE, name) })
            .collect()
    }

    fn uses_network(&self) -> bool {
        true
    }

    /// All downloads share a shelf, so that no file is fetched twice.
    fn shelf_key(&self) -> Option<ShelfKey> {
        Some(ShelfKey { settings: json!({}), inputs: &[] })
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let (stall, mut bytes, mut to_paste) =
            (Duration::from_secs_f64(self.stall_seconds.unwrap_or(60.0)), 0, Vec::new());
        for (name, remote) in &self.files {
            let (path, setting) = (job.output.join(name), format!("files.{name}"));
            let place = if remote.sha256.is_some() { setting.clone() } else { format!("{setting} has no `sha256`") };
            let found = remote.provide(job, &path, stall).map_err(|error| error.within(place))?;
            to_paste.extend(remote.sha256.is_none().then(|| format!("to {setting}: sha256 = \"{found}\"")));
            bytes += fs::metadata(&path).reading(&path)?.len();
        }
        if !to_paste.is_empty() {
            return Err(Error::usage(format!("{} without a checksum", words::count(to_paste.len(), "file")))
                .remedy(format!("if you trust what was fetched, add {}", to_paste.join(" and "))));
        }
        let summary = format!("{}, {}", words::count(self.files.len(), "file"), words::size(bytes));
        Ok(Outcome::new(summary).metric("files", self.files.len()).metric("bytes", bytes))
    }
}

impl Remote {
    fn urls(&self) -> Vec<String> {
        [std::slice::from_ref(&self.url), &self.fallbacks].concat()
    }

    fn provide(&self, job: &Job, destination: &Path, stall: Duration) -> Result<Digest> {
        if let Some(pinned) = self.sha256
            && let Some(saved) = job.shelf.open(&pinned.to_string())?
        {
            return link_or_copy(&saved.join(CONTENT), destination).map(|()| pinned);
        }
        let draft = job.shelf.draft()?;
        let found = match self.copy_from_mirror(job, &draft.join(CONTENT))? {
            Ok(found) => found,
            Err(elsewhere) => self
                .fetch(job, &draft, stall)
                .map_err(|error| Error { message: error.message + &elsewhere, ..error })?,
        };
        link_or_copy(&draft.join(CONTENT), destination)?;
        job.shelf.publish(&draft, &found.to_string()).map(|()| found)
    }

    fn fetch(&self, job: &Job, draft: &Path, stall: Duration) -> Result<Digest> {
        if job.machine.offline {
            let remedy = "put that file in the folder that PIPE_MIRROR names, or run without --offline";
            return Err(Error::usage(format!("cannot fetch {} while offline", self.url)).remedy(remedy));
        }
        let path = draft.join(CONTENT);
        let mut transfer = http::Transfer::new(job, Partial::open(job.shelf, &path, self.sha256)?, stall)?;
        let fetched = transfer.fetch(&self.urls(), self.sha256);
        match &fetched {
            Ok(_) => transfer.file.remove_pieces()?,
            // Saving the rest is a favour, and its failure must not hide the cause.
            Err(_) => drop(transfer.file.save()),
        }
        fetched
    }

    /// The inner error says what the mirror had instead.
    fn copy_from_mirror(&self, job: &Job, destination: &Path) -> Result<Result<Digest, String>> {
        let Some(mirror) = &job.machine.mirror else { return Ok(Err(String::new())) };
        fs::read_dir(mirror).reading(mirror).map_err(|error| error.within("the mirror"))?;
        let urls = self.urls();
        let names: Vec<_> = urls.iter().filter_map(|url| url.split(['?', '#']).next()?.rsplit('/').next()).collect();
        let mut instead = format!("; the mirror has no {}", names[0]);
        for entry in WalkDir::new(mirror).follow_links(true).sort_by_file_name().into_iter().flatten() {
            if entry.file_type().is_file() && names.iter().any(|name| entry.file_name() == *name) {
                job.require_space(fs::metadata(entry.path()).reading(entry.path())?.len(), "")?;
                // The copy is what gets hashed, since the original may change.
                copy(entry.path(), destination)?;
                let found = Digest::of_file(destination).reading(destination)?;
                let Some(pinned) = self.sha256.filter(|pinned| *pinned != found) else { return Ok(Ok(found)) };
                instead = format!("; the checksum of {} is sha256 {found}, not {pinned}", entry.path().display());
            }
        }
        Ok(Err(instead))
    }
}

/// Unlike `fs::copy`, it leaves the copy writable.
fn copy(from: &Path, to: &Path) -> Result<()> {
    io::copy(&mut File::open(from).reading(from)?, &mut File::create(to).writing(to)?).writing(to).map(drop)
}

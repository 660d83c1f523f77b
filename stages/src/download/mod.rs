//! `download`: files by URL, pinned by checksum.

mod http;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use pipe_contract::*;
use serde::Deserialize;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::kind;

pub const KIND: StageKind = StageKind { name: "download", version: 1, configure };

/// The one file of a shelf entry.
const CONTENT: &str = "content";

#[derive(Deserialize)]
struct Download {
    files: BTreeMap<String, Remote>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Remote {
    url: String,
    sha256: Digest,
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let download: Download = settings.finish()?;
    SettingError::unless(!download.files.is_empty(), "files", "names no file")?;
    for (name, remote) in &download.files {
        let plain =
            name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        SettingError::unless(plain, &format!("files.{name}"), "a name has only letters, digits, `_`, `-` and `.`")?;
        if !http::is_url(&remote.url) {
            return Err(SettingError::new(&format!("files.{name}.url"), "is not an http or https URL")
                .remedy("a file of your own goes straight into a set of `corpus`"));
        }
    }
    Ok(Box::new(download))
}

impl Stage for Download {
    /// Where a file comes from changes nothing.
    fn keyed_settings(&self) -> Value {
        json!({"files": self.files.iter().map(|(name, remote)| (name, remote.sha256)).collect::<BTreeMap<_, _>>()})
    }

    fn inputs(&self) -> Vec<Input> {
        Vec::new()
    }

    fn outputs(&self) -> Vec<Output> {
        self.files.keys().map(|name| Output::new(name, kind::FILE, name)).collect()
    }

    /// All downloads share a shelf, so that no file is fetched twice.
    fn shelf_key(&self) -> Option<ShelfKey> {
        Some(ShelfKey { settings: json!({}), inputs: &[] })
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let mut bytes = 0;
        for (name, remote) in &self.files {
            let path = job.output.join(name);
            remote.provide(job, &path).map_err(|error| error.within(format!("files.{name}")))?;
            bytes += fs::metadata(&path).reading(&path)?.len();
        }
        let summary = format!("{}, {}", words::count(self.files.len(), "file"), words::size(bytes));
        Ok(Outcome::new(summary).metric("files", self.files.len()).metric("bytes", bytes))
    }
}

impl Remote {
    fn provide(&self, job: &Job, destination: &Path) -> Result<()> {
        let (entry, partial_entry) = (self.sha256.to_string(), format!("{}.partial", self.sha256));
        if let Some(saved) = job.shelf.open(&entry)? {
            return link_or_copy(&saved.join(CONTENT), destination);
        }
        let draft = job.shelf.draft()?;
        let file = draft.join(CONTENT);
        if let Err(elsewhere) = self.copy_from_mirror(job, &file)? {
            if job.machine.offline {
                let remedy = "put that file in the folder that PIPE_MIRROR names, or run without --offline";
                return Err(Error::usage(format!("cannot fetch {} while offline{elsewhere}", self.url)).remedy(remedy));
            }
            let start = job.shelf.open(&partial_entry)?;
            match start {
                Some(start) => copy(&start.join(CONTENT), &file)?,
                None => drop(File::create(&file).writing(&file)?),
            }
            let fetched = http::fetch(job, &self.url, self.sha256, &file);
            job.shelf.remove(&partial_entry)?;
            if let Err(error) = fetched {
                if fs::metadata(&file).is_ok_and(|file| file.len() > 0) {
                    // Saving the part is a favour, and its failure must not hide the cause.
                    drop(job.shelf.publish(&draft, &partial_entry));
                }
                return Err(Error { message: error.message + &elsewhere, ..error });
            }
        }
        link_or_copy(&file, destination)?;
        job.shelf.publish(&draft, &entry)
    }

    /// The inner error says what the mirror had instead.
    fn copy_from_mirror(&self, job: &Job, destination: &Path) -> Result<Result<(), String>> {
        let Some(mirror) = &job.machine.mirror else { return Ok(Err(String::new())) };
        fs::read_dir(mirror).reading(mirror).map_err(|error| error.within("the mirror"))?;
        let name = self.url.split(['?', '#']).next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let mut instead = format!("; the mirror has no {name}");
        for entry in WalkDir::new(mirror).follow_links(true).sort_by_file_name().into_iter().flatten() {
            if entry.file_type().is_file() && entry.file_name() == name {
                job.require_space(fs::metadata(entry.path()).reading(entry.path())?.len(), "")?;
                // The copy is what gets hashed, since the original may change.
                copy(entry.path(), destination)?;
                let found = Digest::of_file(destination).reading(destination)?;
                if found == self.sha256 {
                    return Ok(Ok(()));
                }
                instead =
                    format!("; the checksum of {} is sha256 {found}, not {}", entry.path().display(), self.sha256);
            }
        }
        Ok(Err(instead))
    }
}

/// Unlike `fs::copy`, it leaves the copy writable.
fn copy(from: &Path, to: &Path) -> Result<()> {
    io::copy(&mut File::open(from).reading(from)?, &mut File::create(to).writing(to)?).writing(to).map(drop)
}

//! The mirror: a local folder that is searched, with its subfolders, before the network.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use pipe_contract::Job;
use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};
use walkdir::WalkDir;

use super::{Remote, http};

/// The files of the mirror. Without a mirror it is empty.
#[derive(Default)]
pub struct Mirror {
    is_set: bool,
    files: Vec<PathBuf>,
}

/// The result of looking for one file in the mirror.
pub enum Lookup {
    Found(Digest),
    /// The remark, which is set if there is a mirror, says what it has instead.
    Absent {
        remark: Option<String>,
    },
}

impl Mirror {
    /// Lists the files below `folder`.
    pub fn open(folder: &Path) -> Result<Self> {
        fs::read_dir(folder)
            .reading(folder)
            .map_err(|error| error.within("the mirror"))?;
        let entries = WalkDir::new(folder)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .flatten();
        let files = entries
            .filter(|entry| entry.file_type().is_file())
            .map(|entry| entry.into_path());
        Ok(Self {
            is_set: true,
            files: files.collect(),
        })
    }

    /// Looks for the file without copying it. This reads every file that has its name.
    pub fn check(&self, job: &Job, remote: &Remote) -> Result<Lookup> {
        self.search(remote, |path| {
            job.stop_if_requested()?;
            Digest::of_file(path).reading(path)
        })
    }

    /// Copies the file to `destination`. The copy is what gets hashed, since the original may change.
    pub fn copy(&self, job: &Job, remote: &Remote, destination: &Path) -> Result<Lookup> {
        self.search(remote, |path| {
            job.require_space(fs::metadata(path).reading(path)?.len(), "")?;
            copy_writable(path, destination)?;
            Digest::of_file(destination).reading(destination)
        })
    }

    /// Returns the files that have the name of one of `remote`'s URLs, whatever they hold.
    pub fn candidates(&self, remote: &Remote) -> impl Iterator<Item = &Path> {
        let urls = remote.urls();
        self.files.iter().map(PathBuf::as_path).filter(move |path| {
            let name = path.file_name().unwrap_or_default();
            urls.iter().any(|url| name == http::file_name(url))
        })
    }

    fn search(
        &self,
        remote: &Remote,
        digest_of: impl Fn(&Path) -> Result<Digest>,
    ) -> Result<Lookup> {
        let mut remark = self
            .is_set
            .then(|| format!("the mirror has no {}", http::file_name(&remote.url)));
        for path in self.candidates(remote) {
            let found = digest_of(path)?;
            let Some(pinned) = remote.sha256.filter(|pinned| *pinned != found) else {
                return Ok(Lookup::Found(found));
            };
            remark = Some(format!(
                "the checksum of {} is sha256 {found}, not {pinned}",
                path.display()
            ));
        }
        Ok(Lookup::Absent { remark })
    }
}

/// Unlike `fs::copy`, this leaves the copy writable.
fn copy_writable(from: &Path, to: &Path) -> Result<()> {
    let mut original = File::open(from).reading(from)?;
    let mut copy = File::create(to).writing(to)?;
    io::copy(&mut original, &mut copy).writing(to)?;
    Ok(())
}

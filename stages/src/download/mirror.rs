//! The mirror is a local folder that is searched, with its subfolders, before the network is used.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use pipe_contract::Job;
use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};
use walkdir::WalkDir;

use super::settings::RemoteFile;
use super::url::file_name;

/// The files of the mirror. The default stands for no mirror, and has none.
#[derive(Default)]
pub struct Mirror {
    exists: bool,
    files: Vec<PathBuf>,
}

/// The result of looking for one file in the mirror.
pub enum Lookup {
    /// The mirror has the file, with this digest.
    Found(Digest),
    /// The mirror lacks the file.
    Absent {
        /// What the mirror has instead. It is `None` if there is no mirror.
        remark: Option<String>,
    },
}

impl Mirror {
    /// Lists the files below `folder`. Subfolders that cannot be read are passed over.
    pub fn open(folder: &Path) -> Result<Self> {
        fs::read_dir(folder)
            .reading(folder)
            .map_err(|error| error.within("the mirror"))?;
        let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name();
        let mut files = Vec::new();
        for entry in entries.into_iter().flatten() {
            if entry.file_type().is_file() {
                files.push(entry.into_path());
            }
        }
        Ok(Self {
            exists: true,
            files,
        })
    }

    /// Looks for the file without copying it. This reads every file that has its name.
    pub fn check(&self, job: &Job, remote: &RemoteFile) -> Result<Lookup> {
        self.search(remote, |path| {
            job.stop_if_requested()?;
            Digest::of_file(path).reading(path)
        })
    }

    /// Copies the file to `destination`. The copy is what is hashed, since the original may change.
    pub fn copy(&self, job: &Job, remote: &RemoteFile, destination: &Path) -> Result<Lookup> {
        self.search(remote, |path| {
            job.require_space(fs::metadata(path).reading(path)?.len(), "")?;
            copy_writable(path, destination)?;
            Digest::of_file(destination).reading(destination)
        })
    }

    /// Returns the files that have the name of one of `remote`'s URLs, whatever they hold.
    pub fn candidates(&self, remote: &RemoteFile) -> impl Iterator<Item = &Path> {
        self.files.iter().map(PathBuf::as_path).filter(|path| {
            let name = path.file_name().unwrap_or_default();
            remote.urls().any(|url| name == file_name(url))
        })
    }

    /// Calls `digest_of` on each candidate, until one has the right checksum.
    fn search(
        &self,
        remote: &RemoteFile,
        digest_of: impl Fn(&Path) -> Result<Digest>,
    ) -> Result<Lookup> {
        let mut remark = format!("the mirror has no {}", file_name(&remote.url));
        for path in self.candidates(remote) {
            let found = digest_of(path)?;
            let Some(expected) = remote.expected_instead_of(found) else {
                return Ok(Lookup::Found(found));
            };
            let path = path.display();
            remark = format!("the checksum of {path} is sha256 {found}, not {expected}");
        }
        Ok(Lookup::Absent {
            remark: self.exists.then_some(remark),
        })
    }
}

/// Copies a file and, unlike `fs::copy`, leaves the copy writable even if the original is not.
fn copy_writable(from: &Path, to: &Path) -> Result<()> {
    let mut original = File::open(from).reading(from)?;
    let mut copy = File::create(to).writing(to)?;
    io::copy(&mut original, &mut copy).writing(to)?;
    Ok(())
}

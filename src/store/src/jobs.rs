//! Files about cluster jobs. The store keeps them, and the runner decides what they hold.

use std::fs;
use std::path::PathBuf;

use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::disk;
use crate::lease::Lease;
use crate::store::{Area, Store};

impl Store {
    /// Returns the folder of a job's files. `job` is the definition hash of its step.
    pub fn job_folder(&self, job: Digest) -> PathBuf {
        self.area(Area::Submitted).join(job.to_string())
    }

    /// Reads one of a job's JSON files, if it exists.
    pub fn job_file<T: DeserializeOwned>(&self, job: Digest, name: &str) -> Result<Option<T>> {
        disk::read_json(&self.job_folder(job).join(name))
    }

    /// Reads the latest submission of every run that was submitted to a cluster.
    pub fn submissions<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        disk::read_every_json(&self.submissions_folder())
    }

    fn submissions_folder(&self) -> PathBuf {
        self.area(Area::Submitted).join("runs")
    }
}

impl Lease<'_> {
    /// Writes or replaces one of a job's JSON files.
    pub fn save_job_file(&self, job: Digest, name: &str, value: &impl Serialize) -> Result<()> {
        self.write_json(&self.store.job_folder(job).join(name), value)
    }

    /// Empties a job's folder for a new job. The last job's files move to the subfolder `previous`.
    pub fn clear_job(&self, job: Digest) -> Result<()> {
        let folder = self.store.job_folder(job);
        let previous = folder.join("previous");
        disk::remove(&previous)?;
        let withdrawn = self.withdraw(&folder)?;
        disk::make_folder(&folder)?;
        disk::unless_missing(fs::rename(withdrawn, previous)).writing(&folder)?;
        Ok(())
    }

    /// Writes or replaces the submission of the run whose id is `run`.
    pub fn save_submission(&self, run: &str, value: &impl Serialize) -> Result<()> {
        let name = format!("{}.json", Digest::of(run));
        self.write_json(&self.store.submissions_folder().join(name), value)
    }
}

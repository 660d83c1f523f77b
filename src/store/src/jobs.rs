//! Files about cluster jobs. What they hold is the runner's business.

use std::fs;
use std::path::PathBuf;

use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::store::Area;
use crate::{Lease, Store, disk};

const RUNS: &str = "runs";

impl Store {
    pub fn job_folder(&self, job: Digest) -> PathBuf {
        self.area(Area::Submitted).join(job.to_string())
    }

    pub fn job_file<T: DeserializeOwned>(&self, job: Digest, name: &str) -> Result<Option<T>> {
        disk::read_json(&self.job_folder(job).join(name))
    }

    pub fn submissions<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        disk::read_every_json(&self.area(Area::Submitted).join(RUNS))
    }
}

impl Lease<'_> {
    pub fn save_job_file(&self, job: Digest, name: &str, value: &impl Serialize) -> Result<()> {
        self.write_json(&self.store.job_folder(job).join(name), value)
    }

    /// Makes way for a new job. The files of the last one stay in its subfolder `previous`.
    pub fn clear_job(&self, job: Digest) -> Result<()> {
        let folder = self.store.job_folder(job);
        disk::remove(&folder.join("previous"))?;
        let earlier = self.withdraw(&folder)?;
        disk::make_folder(&folder)?;
        disk::unless_missing(fs::rename(earlier, folder.join("previous")))
            .writing(&folder)
            .map(drop)
    }

    pub fn save_submission(&self, run: &str, value: &impl Serialize) -> Result<()> {
        self.write_json(
            &self
                .store
                .area(Area::Submitted)
                .join(RUNS)
                .join(format!("{}.json", Digest::of(run))),
            value,
        )
    }
}

//! Finds the contents that a model's name and revision stand for, which make up a step's key.

use std::collections::BTreeMap;

use pipe_contract::{HostedFiles, HostedSource, Lookup};
use pipe_hash::Digest;
use pipe_messages::{ErrorKind, OnPath, Result};
use pipe_model::{HuggingFaceFolder, ModelFolder};

use super::cache::Cache;
use super::client::Client;
use super::{HubModel, Snapshot, variables};

impl HostedSource for HubModel {
    fn name(&self) -> String {
        format!("{}@{}", self.name, self.revision)
    }

    fn look_up(&self, lookup: &Lookup) -> Result<HostedFiles> {
        if let Some(known) = lookup.known
            && self.still_stands_for(&known.revision, lookup)?
        {
            return Ok(known.clone());
        }
        let snapshot = self.fetch(lookup.offline, lookup.progress, lookup.stop)?;
        Ok(HostedFiles {
            digests: snapshot.digests()?,
            revision: snapshot.commit,
        })
    }
}

impl HubModel {
    /// Returns whether the revision is still at `commit`, as far as the Hub can be asked.
    fn still_stands_for(&self, commit: &str, lookup: &Lookup) -> Result<bool> {
        if self.is_pinned() || lookup.offline || variables::is_offline() {
            return Ok(true);
        }
        let cache = Cache::of(&self.name)?;
        let client = Client::new(&self.name, &cache, lookup.progress, lookup.stop)?;
        match self.current_commit(&client) {
            Ok(current) => Ok(current == commit),
            Err(error) if error.kind == ErrorKind::Interrupted => Err(error),
            // The store may have every result, even of a model that has since been withdrawn.
            Err(error) => {
                let warning = format!("{error}; going on with the commit {commit}");
                lookup.progress.warn(&warning);
                Ok(true)
            }
        }
    }
}

impl Snapshot {
    /// Hashes the files that an import reads. Other programs may have fetched more, such as the
    /// same weights in a second format.
    pub fn digests(&self) -> Result<BTreeMap<String, Digest>> {
        let mut names = vec![ModelFolder::CONFIG.to_owned()];
        names.extend(HuggingFaceFolder::SMALL_FILES.map(str::to_owned));
        names.extend(self.weight_files().unwrap_or_default());
        let mut digests = BTreeMap::new();
        for name in names {
            let path = self.folder.join(&name);
            if path.is_file() {
                digests.insert(name, Digest::of_file(&path).reading(&path)?);
            }
        }
        Ok(digests)
    }

    /// Returns the names of the weights in the first format of which the snapshot has all files.
    pub(super) fn weight_files(&self) -> Option<Vec<String>> {
        let has = |name: &String| self.folder.join(name).is_file();
        for whole in HuggingFaceFolder::WEIGHT_FILES.map(str::to_owned) {
            if has(&whole) {
                return Some(vec![whole]);
            }
            let index = HuggingFaceFolder::index_name(&whole);
            if let Ok(shards) = HuggingFaceFolder::shard_names(&self.folder.join(&index))
                && shards.iter().all(has)
            {
                return Some(shards.into_iter().chain([index]).collect());
            }
        }
        None
    }
}

//! Records, which map keys to outputs, and the publishing of both.

use std::fs;
use std::path::{Path, PathBuf};

use pipe_contract::Outcome;
use pipe_hash::Digest;
use pipe_messages::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::store::Area;
use crate::{Damage, Lease, Manifest, Run, Store, disk};

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// What the step was asked to do. Its digest is the key.
    pub document: Value,
    /// The name of the step that first ran it.
    pub step: String,
    pub output: Digest,
    pub files: Manifest,
    #[serde(rename = "shelf")]
    pub saved_state: Digest,
    /// A trained model is removed only by name.
    pub is_model: bool,
    pub outcome: Outcome,
    pub seconds: f64,
}

impl Record {
    pub fn key(&self) -> Digest {
        Digest::of_document(&self.document)
    }
}

pub enum Presence {
    Whole,
    /// `gc` removed the files. The record still gives later steps their keys.
    Collected,
    Damaged(Damage),
}

impl Store {
    /// A record that does not fit its own digests counts as missing.
    pub fn record(&self, key: Digest) -> Result<Option<Record>> {
        let record: Option<Record> = disk::read_json(&self.json_path(Area::Records, key))?;
        Ok(record.filter(|record| record.key() == key && record.files.digest() == record.output))
    }

    /// The record of what a step of a run made, even if another has since taken its key.
    pub fn result(&self, run: &Run, step: &str) -> Result<Option<Record>> {
        let Some((trace, output)) = run.steps.get(step).zip(run.outputs.get(step)) else {
            return Ok(None);
        };
        match self
            .record(trace.key)?
            .filter(|record| record.output == *output)
        {
            None => disk::read_json(&self.json_path(Area::Replaced, output)),
            current => Ok(current),
        }
    }

    /// Each record under its key, and each replaced one under its output's digest.
    pub(crate) fn records(&self) -> Result<Vec<(Digest, Record)>> {
        let replaced = disk::read_every_json::<Record>(&self.area(Area::Replaced))?;
        let mut records: Vec<_> = replaced
            .into_iter()
            .map(|record| (record.output, record))
            .collect();
        let key = |path: &PathBuf| path.file_stem()?.to_str()?.parse().ok();
        for key in disk::list(&self.area(Area::Records))?
            .iter()
            .filter_map(key)
        {
            records.extend(self.record(key)?.map(|record| (key, record)));
        }
        Ok(records)
    }

    /// Looks at sizes only, so it is quick for any output.
    pub fn presence(&self, record: &Record) -> Presence {
        let folder = self.object_path(record.output);
        match record.files.damage(&folder, false).next() {
            None => Presence::Whole,
            Some(_) if !folder.exists() && self.collected_marker(record.output).exists() => {
                Presence::Collected
            }
            Some(damage) => Presence::Damaged(damage),
        }
    }

    pub(crate) fn collected_marker(&self, output: Digest) -> PathBuf {
        self.object_path(output).with_extension("collected")
    }
}

impl Lease<'_> {
    /// Files a finished folder under its digest, and then the record that `describe` makes for it.
    ///
    /// Returns the record that holds: an earlier writer's, unless that has lost its files or `replace` is set.
    pub fn publish(
        &self,
        draft: &Path,
        replace: bool,
        describe: impl FnOnce(Digest, Manifest) -> Record,
    ) -> Result<Record> {
        let (store, files) = (self.store, Manifest::seal(draft)?);
        let record = describe(files.digest(), files);
        let _no_cleaning = self.pause_cleaning()?;
        let folder = store.object_path(record.output);
        self.install(draft, &folder, || {
            record.files.damage(&folder, true).next().is_some()
        })?;
        disk::remove(&store.collected_marker(record.output))?;

        let (written, path) = (
            self.draft_json(&record)?,
            store.json_path(Area::Records, record.key()),
        );
        disk::make_folder(disk::parent(&path))?;
        // A link, unlike a rename, fails if another writer came first.
        if !replace && fs::hard_link(&written, &path).is_ok() {
            return disk::sync(disk::parent(&path)).map(|()| record);
        }
        match store
            .record(record.key())?
            .filter(|first| matches!(store.presence(first), Presence::Whole))
        {
            Some(first) if !replace => return Ok(first),
            // It may be pinned, or a trained model.
            Some(first) if first.output != record.output => {
                self.write_json(&store.json_path(Area::Replaced, first.output), &first)?;
            }
            _ => {}
        }
        disk::rename(&written, &path).map(|()| record)
    }
}

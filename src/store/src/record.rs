//! Records, which lead from keys to outputs, and the publishing of a step's result.

use std::fs;
use std::path::{Path, PathBuf};

use pipe_contract::Outcome;
use pipe_hash::Digest;
use pipe_messages::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::damage::Damage;
use crate::history::Run;
use crate::lease::Lease;
use crate::manifest::{Check, Manifest};
use crate::store::{Area, Store};
use crate::{disk, record_file};

/// What the store knows about one finished step.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// What the step was asked to do: its stage, settings and inputs. Its digest is the key.
    pub document: Value,
    /// The name of the step that first ran with this key.
    pub step: String,
    /// The digest of `files`, under which the output is filed.
    pub output: Digest,
    /// The output's files.
    pub files: Manifest,
    /// The key of the saved state that the step used.
    #[serde(rename = "shelf")]
    pub saved_state: Digest,
    /// Whether the output is a trained model, which `gc` removes only when the user names it.
    pub is_model: bool,
    /// What the stage reported.
    pub outcome: Outcome,
    /// How long the step ran.
    pub seconds: f64,
}

impl Record {
    /// Returns the key under which the record is filed.
    pub fn key(&self) -> Digest {
        Digest::of_document(&self.document)
    }

    /// Returns whether the record has this key, and names its output by the digest of its files.
    pub fn is_sound_for(&self, key: Digest) -> bool {
        self.key() == key && self.files.digest() == self.output
    }
}

/// Whether a record's output is still in the store.
pub enum Presence {
    /// Every file is there, at its recorded size.
    Whole,
    /// `gc` removed the files, or they were left on a remote. The record still gives later steps their keys.
    Collected,
    /// A file is missing, has changed, or cannot be looked at.
    Damaged(Damage),
}

/// What [`Lease::publish`] does if the key already has a record whose output is whole.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfRecorded {
    /// Keeps that record, so that all processes agree on the first writer's result.
    Keep,
    /// Replaces that record, as a forced run does.
    Replace,
}

/// A record, with the digest that names its file: its key, or its output's digest if it has been
/// replaced.
pub(crate) struct FiledRecord {
    pub filed_under: Digest,
    pub record: Record,
}

impl Store {
    /// Returns the record for a key. One that does not match its own digests counts as missing.
    pub fn record(&self, key: Digest) -> Result<Option<Record>> {
        let record = record_file::read(&self.json_path(Area::Records, key))?;
        Ok(record.filter(|record| record.is_sound_for(key)))
    }

    /// Returns whether a key has a record that the first release wrote.
    pub fn has_first_release_record(&self, key: Digest) -> Result<bool> {
        record_file::is_from_first_release(&self.json_path(Area::Records, key))
    }

    /// Returns the record of what a step made in a given run, even if a forced run has since
    /// replaced it.
    pub fn result(&self, run: &Run, step: &str) -> Result<Option<Record>> {
        let (Some(trace), Some(output)) = (run.steps.get(step), run.outputs.get(step)) else {
            return Ok(None);
        };
        match self.record(trace.key)? {
            Some(current) if current.output == *output => Ok(Some(current)),
            _ => record_file::read(&self.json_path(Area::Replaced, output)),
        }
    }

    /// Returns whether a record's output is still there. It checks only the files' sizes, so it is
    /// quick for any output.
    pub fn presence(&self, record: &Record) -> Presence {
        let folder = self.object_path(record.output);
        let Some(damage) = record.files.find_damage(&folder, Check::Sizes).next() else {
            return Presence::Whole;
        };
        if !folder.exists() && self.collected_marker(record.output).exists() {
            Presence::Collected
        } else {
            Presence::Damaged(damage)
        }
    }

    /// Returns the record for a key, if its output is whole.
    pub fn whole_record(&self, key: Digest) -> Result<Option<Record>> {
        let record = self.record(key)?;
        Ok(record.filter(|record| matches!(self.presence(record), Presence::Whole)))
    }

    /// Returns the outputs of all the records that are `wanted`.
    pub fn outputs_where(&self, wanted: impl Fn(&Record) -> bool) -> Result<Vec<Digest>> {
        let records = self.records()?.into_iter().map(|filed| filed.record);
        Ok(records.filter(wanted).map(|record| record.output).collect())
    }

    /// Returns every readable record: first the replaced ones, and then the current ones.
    pub(crate) fn records(&self) -> Result<Vec<FiledRecord>> {
        let mut records = Vec::new();
        for path in disk::list(&self.area(Area::Replaced))? {
            if let Some(record) = record_file::read(&path)? {
                records.push(FiledRecord {
                    filed_under: record.output,
                    record,
                });
            }
        }
        for path in disk::list(&self.area(Area::Records))? {
            if let Some(key) = key_of_file(&path)
                && let Some(record) = self.record(key)?
            {
                records.push(FiledRecord {
                    filed_under: key,
                    record,
                });
            }
        }
        Ok(records)
    }

    /// Returns the path of the empty file that tells an output that `gc` removed from a lost one.
    pub(crate) fn collected_marker(&self, output: Digest) -> PathBuf {
        self.object_path(output).with_extension("collected")
    }
}

/// Returns the key that a record's file is named after.
pub(crate) fn key_of_file(path: &Path) -> Option<Digest> {
    path.file_stem()?.to_str()?.parse().ok()
}

impl Lease<'_> {
    /// Files a finished draft as an output, and then its record. The record comes last, so that it
    /// never leads to an incomplete output.
    ///
    /// `describe` makes the record from the output's digest and files. Returns the record that the
    /// key has afterwards, which may be an earlier writer's.
    pub fn publish(
        &self,
        draft: &Path,
        if_recorded: IfRecorded,
        describe: impl FnOnce(Digest, Manifest) -> Record,
    ) -> Result<Record> {
        let files = Manifest::seal(draft)?;
        let record = describe(files.digest(), files);

        // Until it has a record, the output looks like garbage.
        let _no_cleaning = self.pause_cleaning()?;
        let folder = self.store.object_path(record.output);
        self.install(draft, &folder, || {
            record.files.find_damage(&folder, Check::Contents).next()
        })?;
        disk::remove(&self.store.collected_marker(record.output))?;
        self.write_record(record, if_recorded)
    }

    pub(crate) fn write_record(&self, record: Record, if_recorded: IfRecorded) -> Result<Record> {
        let draft = self.draft_json(&record_file::contents(&record))?;
        let path = self.store.json_path(Area::Records, record.key());
        disk::make_folder(disk::parent(&path))?;

        // A link, unlike a rename, fails if another writer came first.
        if if_recorded == IfRecorded::Keep && fs::hard_link(&draft, &path).is_ok() {
            disk::sync(disk::parent(&path))?;
            return Ok(record);
        }
        if let Some(earlier) = self.store.whole_record(record.key())? {
            if if_recorded == IfRecorded::Keep {
                return Ok(earlier);
            }
            // The earlier output may be pinned, or a trained model, so its record must stay.
            if earlier.output != record.output {
                let replaced = self.store.json_path(Area::Replaced, earlier.output);
                self.write_json(&replaced, &record_file::contents(&earlier))?;
            }
        }
        disk::rename(&draft, &path)?;
        Ok(record)
    }
}

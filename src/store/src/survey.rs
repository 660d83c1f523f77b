//! Decides what garbage collection keeps and what it removes, without changing anything.
//!
//! The *roots* are the keys that live runs, queued jobs, pins and each pipeline's latest run refer
//! to. Whatever they lead to is kept, and so is every trained model that the user has not named.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pipe_hash::Digest;
use pipe_messages::{Error, Result};
use walkdir::WalkDir;

use crate::history::{Latest, Pin, StepTrace};
use crate::record::FiledRecord;
use crate::saved_state::Label;
use crate::store::{Area, Store};
use crate::{disk, saved_state};

/// One output, or some saved state, that garbage collection keeps or removes.
pub struct Garbage {
    /// The name of the step that made it, or a remark in parentheses if that is unknown.
    pub step: String,
    /// Its path in the store.
    pub path: PathBuf,
    /// Its size. A file with several hard links counts once, and as kept if any link is kept.
    pub bytes: u64,
}

/// What garbage collection does, or would do.
#[derive(Default)]
pub struct Sweep {
    /// What is removed.
    pub removed: Vec<Garbage>,
    /// What is kept.
    pub kept: Vec<Garbage>,
    /// The key and the step of each trained model that no root leads to. These are kept only
    /// because they are models, and the user can remove one by its key.
    pub unused_models: Vec<(Digest, String)>,
}

/// A folder in the store, with the step that made it.
struct Item {
    step: String,
    path: PathBuf,
}

/// A survey in progress.
struct Survey<'a> {
    store: &'a Store,
    /// The keys of the models that the user wants removed.
    unwanted_models: &'a BTreeSet<Digest>,
    records: Vec<FiledRecord>,
    /// The keys of records and saved states, and the digests of outputs, that must stay.
    roots: BTreeSet<Digest>,
    kept: Vec<Item>,
    removed: Vec<Item>,
    /// Entries of saved state that nothing needs, and that go only if that frees space.
    unneeded_entries: Vec<Item>,
    unused_models: Vec<(Digest, String)>,
}

impl Store {
    /// Returns what [`Self::collect`] would do.
    ///
    /// `models` are those of [`Self::model_keys`] that the user wants removed, and `wanted` are
    /// further keys and outputs to keep. Fails if one of the `models` is pinned or
    /// in use.
    pub fn survey(&self, models: &BTreeSet<Digest>, wanted: &BTreeSet<Digest>) -> Result<Sweep> {
        // A process on another host may not see the lock of `gc`, and publish meanwhile. In this
        // order, each listed output either has its record, or its writer was seen to be at work.
        let outputs = self.folders_by_digest(Area::Objects)?;
        let in_use = self.in_use()?;
        let mut survey = Survey {
            store: self,
            unwanted_models: models,
            records: self.records()?,
            roots: BTreeSet::new(),
            kept: Vec::new(),
            removed: Vec::new(),
            unneeded_entries: Vec::new(),
            unused_models: Vec::new(),
        };
        survey.mark_live_runs(&in_use | wanted)?;
        survey.mark_pins()?;
        survey.mark_latest_runs()?;
        survey.mark_models();
        survey.mark_outputs();
        survey.mark_outputs_without_records(&outputs, !in_use.is_empty())?;

        survey.classify_outputs(outputs);
        survey.classify_saved_states()?;
        for path in disk::list(&self.area(Area::Aside))? {
            let step = "(set aside)".to_owned();
            survey.removed.push(Item { step, path });
        }
        if in_use.is_empty() {
            for path in disk::list(&self.area(Area::Incoming))? {
                let step = "(half fetched)".to_owned();
                survey.removed.push(Item { step, path });
            }
        }
        Ok(survey.into_sweep())
    }

    /// Returns every key by which [`Self::survey`] can be told to remove a model: those of
    /// finished models, and those of all saved states.
    pub fn model_keys(&self) -> Result<Vec<Digest>> {
        let mut keys = Vec::new();
        for filed in self.records()? {
            if filed.record.is_model {
                keys.push(filed.filed_under);
            }
        }
        for (key, _) in self.folders_by_digest(Area::SavedStates)? {
            keys.push(key);
        }
        Ok(keys)
    }

    /// Returns the paths in an area whose names are digests, each after its digest.
    fn folders_by_digest(&self, area: Area) -> Result<Vec<(Digest, PathBuf)>> {
        let mut folders = Vec::new();
        for path in disk::list(&self.area(area))? {
            if let Ok(digest) = disk::name(&path).parse() {
                folders.push((digest, path));
            }
        }
        Ok(folders)
    }

    fn latest_of_every_pipeline(&self) -> Result<Vec<Latest>> {
        disk::read_every_json(&self.area(Area::Latest))
    }
}

impl Survey<'_> {
    fn mark_live_runs(&mut self, keys: BTreeSet<Digest>) -> Result<()> {
        if let Some(model) = keys.intersection(self.unwanted_models).next() {
            let message = format!("a running pipe uses the model {}", model.short());
            return Err(Error::usage(message).remedy("wait for it"));
        }
        self.roots.extend(keys);
        Ok(())
    }

    fn mark_pins(&mut self) -> Result<()> {
        for path in disk::list(&self.store.area(Area::Pins))? {
            let Some(Pin { name, run }) = disk::read_json(&path)? else {
                let message = format!(
                    "the pin {} is damaged, so what it keeps is unknown",
                    path.display()
                );
                let remedy = "pin that run again, and then let `pipe verify` set the file aside";
                return Err(Error::failure(message).remedy(remedy));
            };
            let mut pinned: BTreeSet<_> = run.steps.values().flat_map(StepTrace::keys).collect();
            pinned.extend(run.outputs.into_values());
            if let Some(model) = pinned.intersection(self.unwanted_models).next() {
                let message = format!("the pin `{name}` keeps the model {}", model.short());
                let remedy = "release it first, with `pipe pin --remove`";
                return Err(Error::usage(message).remedy(remedy));
            }
            self.roots.extend(pinned);
        }
        Ok(())
    }

    /// Marks each pipeline's latest steps, except for the models that the user wants removed.
    fn mark_latest_runs(&mut self) -> Result<()> {
        for latest in self.store.latest_of_every_pipeline()? {
            for keys in latest.attempted.values().map(StepTrace::keys) {
                if !keys.iter().any(|key| self.unwanted_models.contains(key)) {
                    self.roots.extend(keys);
                }
            }
        }
        Ok(())
    }

    /// Marks every finished model that the user has not named, and notes those that no earlier
    /// root led to.
    fn mark_models(&mut self) {
        for filed in &self.records {
            let record = &filed.record;
            let stays = record.is_model && !self.unwanted_models.contains(&filed.filed_under);
            if stays && self.store.object_path(record.output).exists() {
                let was_unmarked = self.roots.insert(filed.filed_under);
                if was_unmarked {
                    let step = record.step.clone();
                    self.unused_models.push((filed.filed_under, step));
                }
                self.roots.insert(record.saved_state);
            }
        }
    }

    /// Marks the outputs of the marked records.
    fn mark_outputs(&mut self) {
        let outputs: Vec<Digest> = self
            .records
            .iter()
            .filter(|filed| self.roots.contains(&filed.filed_under))
            .map(|filed| filed.record.output)
            .collect();
        self.roots.extend(outputs);
    }

    /// Marks the outputs that have no record and might still be wanted: those that some run made,
    /// and all of them if a live process may be about to write the record.
    fn mark_outputs_without_records(
        &mut self,
        outputs: &[(Digest, PathBuf)],
        has_live_process: bool,
    ) -> Result<()> {
        let records = self.records.iter();
        let recorded: HashSet<Digest> = records.map(|filed| filed.record.output).collect();
        let runs = self.store.runs()?.into_iter();
        let made_by_runs: HashSet<Digest> =
            runs.flat_map(|run| run.outputs.into_values()).collect();
        for (output, _) in outputs {
            if !recorded.contains(output) && (has_live_process || made_by_runs.contains(output)) {
                self.roots.insert(*output);
            }
        }
        Ok(())
    }

    fn classify_outputs(&mut self, outputs: Vec<(Digest, PathBuf)>) {
        let step_by_output: HashMap<Digest, &str> = self
            .records
            .iter()
            .map(|filed| (filed.record.output, filed.record.step.as_str()))
            .collect();
        for (output, path) in outputs {
            let step = step_by_output.get(&output).copied();
            let step = step.unwrap_or("(no record)").to_owned();
            if self.roots.contains(&output) {
                self.kept.push(Item { step, path });
            } else {
                self.removed.push(Item { step, path });
            }
        }
    }

    fn classify_saved_states(&mut self) -> Result<()> {
        let unwanted = self.unwanted_saved_states()?;
        let resumable = self.resumable_saved_states()?;
        for (key, path) in self.store.folders_by_digest(Area::SavedStates)? {
            // Saved state that has lost its label might hold a training, so it counts as a model.
            let Label { step, is_model } = saved_state::read_label(&path)?.unwrap_or(Label {
                step: "(unknown)".to_owned(),
                is_model: true,
            });
            if !is_model && !resumable.contains(&key) {
                for path in saved_state::entries(&path)? {
                    let step = step.clone();
                    self.unneeded_entries.push(Item { step, path });
                }
            } else if !is_model || self.roots.contains(&key) {
                self.kept.push(Item { step, path });
            } else if unwanted.contains(&key) {
                self.removed.push(Item { step, path });
            } else {
                let description = format!("{step}, unfinished");
                self.unused_models.push((key, description));
                self.kept.push(Item { step, path });
            }
        }
        Ok(())
    }

    /// Returns the saved states that the user has named, or whose models the user has named.
    ///
    /// A model's saved state is spared if a training that never finished is saved there too.
    fn unwanted_saved_states(&self) -> Result<BTreeSet<Digest>> {
        let mut unwanted: BTreeSet<Digest> = self
            .records
            .iter()
            .filter(|filed| self.unwanted_models.contains(&filed.filed_under))
            .map(|filed| filed.record.saved_state)
            .collect();
        for run in self.store.runs()? {
            for trace in run.steps.values() {
                if unwanted.contains(&trace.saved_state) && self.store.record(trace.key)?.is_none()
                {
                    unwanted.remove(&trace.saved_state);
                }
            }
        }
        unwanted.extend(self.unwanted_models);
        Ok(unwanted)
    }

    /// Returns the saved states that a live run uses, or that a pipeline's latest run would
    /// resume from.
    fn resumable_saved_states(&self) -> Result<BTreeSet<Digest>> {
        let mut resumable = self.store.in_use()?;
        for latest in self.store.latest_of_every_pipeline()? {
            for (step, trace) in &latest.attempted {
                if latest.finished.get(step) != Some(&trace.key) {
                    resumable.insert(trace.saved_state);
                }
            }
        }
        Ok(resumable)
    }

    /// Measures everything. What is kept comes first, so that shared files count as kept.
    fn into_sweep(mut self) -> Sweep {
        let mut counted_inodes = HashSet::new();
        let kept = measure(self.kept, &mut counted_inodes);
        for entry in self.unneeded_entries {
            // A download's entry is a hard link to its output, and costs nothing while that stays.
            let frees_space = files_below(&entry.path).any(|file| {
                file.name != saved_state::MANIFEST && !counted_inodes.contains(&file.inode)
            });
            if frees_space {
                self.removed.push(entry);
            }
        }
        Sweep {
            removed: measure(self.removed, &mut counted_inodes),
            kept,
            unused_models: self.unused_models,
        }
    }
}

struct StoredFile {
    name: String,
    inode: u64,
    bytes: u64,
}

/// Returns the regular files at or below `path`, except for any that cannot be read.
fn files_below(path: &Path) -> impl Iterator<Item = StoredFile> {
    let entries = WalkDir::new(path).into_iter().flatten();
    entries.filter_map(|entry| {
        let metadata = entry.metadata().ok()?;
        metadata.is_file().then(|| StoredFile {
            name: disk::name(entry.path()),
            inode: metadata.ino(),
            bytes: metadata.len(),
        })
    })
}

/// Adds up the size of each item, from the files whose inodes have not been counted yet.
fn measure(items: Vec<Item>, counted_inodes: &mut HashSet<u64>) -> Vec<Garbage> {
    let mut measured = Vec::new();
    for Item { step, path } in items {
        let mut bytes = 0;
        for file in files_below(&path) {
            if counted_inodes.insert(file.inode) {
                bytes += file.bytes;
            }
        }
        measured.push(Garbage { step, path, bytes });
    }
    measured
}

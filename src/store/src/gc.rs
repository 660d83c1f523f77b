//! Cleaning: mark from the roots, and remove the rest. Records stay, so later keys can still be computed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pipe_hash::Digest;
use pipe_messages::{Error, OnPath, Result};
use walkdir::WalkDir;

use crate::store::Area;
use crate::{Latest, Pin, Record, Store, disk, lease, saved_state};

/// One output, or one step's saved work.
pub struct Garbage {
    pub step: String,
    pub path: PathBuf,
    /// A file with several names counts once, and not at all if one of them stays.
    pub bytes: u64,
}

#[derive(Default)]
pub struct Sweep {
    pub removed: Vec<Garbage>,
    pub kept: Vec<Garbage>,
    /// The trained models that only their being models keeps, each with the key that names it.
    pub unused_models: Vec<(Digest, String)>,
}

/// A step's name and a folder.
type Item = (String, PathBuf);

impl Store {
    /// What cleaning would do. `models` are what the user wants removed, from [`Self::model_keys`], and
    /// `awaited` the keys of what cluster jobs will read.
    pub fn survey(&self, models: &BTreeSet<Digest>, awaited: &BTreeSet<Digest>) -> Result<Sweep> {
        let (records, mut sweep) = (self.records()?, Sweep::default());
        let mut roots = self.roots(models, awaited)?;
        for (name, record) in records
            .iter()
            .filter(|(name, record)| record.is_model && !models.contains(name))
        {
            if self.object_path(record.output).exists() {
                sweep
                    .unused_models
                    .extend(roots.insert(*name).then(|| (*name, record.step.clone())));
                roots.insert(record.saved_state);
            }
        }
        let outputs: Vec<_> = records
            .iter()
            .filter(|(name, _)| roots.contains(name))
            .map(|(_, record)| record.output)
            .collect();
        roots.extend(outputs);

        let (mut kept, mut removed, mut if_free) = (Vec::new(), Vec::new(), Vec::new());
        let steps: HashMap<_, _> = records
            .iter()
            .map(|(_, record)| (record.output, &record.step))
            .collect();
        for (output, path) in self.folders_by_digest(Area::Objects)? {
            let step = steps
                .get(&output)
                .map_or("(no record)", |step| step)
                .to_owned();
            if roots.contains(&output) {
                &mut kept
            } else {
                &mut removed
            }
            .push((step, path));
        }
        let (named, to_resume) = (
            self.named_shelves(models, &records)?,
            self.shelves_to_resume()?,
        );
        for (key, path) in self.folders_by_digest(Area::Shelves)? {
            // A shelf that has lost its label might hold a training.
            let unknown = || saved_state::Label {
                step: "(unknown)".to_owned(),
                is_model: true,
            };
            let saved_state::Label { step, is_model } =
                disk::read_json(&path.join(saved_state::LABEL))?.unwrap_or_else(unknown);
            if !is_model && !to_resume.contains(&key) {
                if_free.extend(
                    saved_state::entries(&path)?
                        .into_iter()
                        .map(|entry| (step.clone(), entry)),
                );
            } else if !is_model || roots.contains(&key) {
                kept.push((step, path));
            } else if named.contains(&key) {
                removed.push((step, path));
            } else {
                sweep
                    .unused_models
                    .push((key, format!("{step}, unfinished")));
                kept.push((step, path));
            }
        }
        removed.extend(
            disk::list(&self.area(Area::Aside))?
                .into_iter()
                .map(|path| ("(set aside)".to_owned(), path)),
        );

        let mut counted = HashSet::new();
        sweep.kept = measure(kept, &mut counted);
        // A download's shelf entry is the output's own file under a second name, and costs nothing while that stays.
        if_free.retain(|(_, entry)| {
            files(entry)
                .any(|(name, inode, _)| name != saved_state::MANIFEST && !counted.contains(&inode))
        });
        sweep.removed = measure(removed.into_iter().chain(if_free), &mut counted);
        Ok(sweep)
    }

    /// The keys, shelves and outputs of live runs, pins and each pipeline's latest run.
    fn roots(
        &self,
        models: &BTreeSet<Digest>,
        awaited: &BTreeSet<Digest>,
    ) -> Result<BTreeSet<Digest>> {
        let mut roots = &self.in_use()? | awaited;
        if let Some(busy) = roots.intersection(models).next() {
            return Err(
                Error::usage(format!("a running pipe uses the model {}", busy.short()))
                    .remedy("wait for it"),
            );
        }
        for path in disk::list(&self.area(Area::Pins))? {
            let Pin { name, run } = disk::read_json(&path)?.ok_or_else(|| {
                Error::failure(format!(
                    "the pin {} is damaged, so what it keeps is unknown",
                    path.display()
                ))
                .remedy("pin that run again, and then let `pipe verify` set the file aside")
            })?;
            let traces = run
                .steps
                .values()
                .flat_map(|trace| [trace.key, trace.saved_state]);
            let pinned: BTreeSet<_> = traces.chain(run.outputs.into_values()).collect();
            if let Some(model) = pinned.intersection(models).next() {
                return Err(Error::usage(format!(
                    "the pin `{name}` keeps the model {}",
                    model.short()
                ))
                .remedy("release it first, with `pipe pin --remove`"));
            }
            roots.extend(pinned);
        }
        for latest in disk::read_every_json::<Latest>(&self.area(Area::Latest))? {
            let traces = latest
                .attempted
                .values()
                .map(|trace| [trace.key, trace.saved_state]);
            roots.extend(
                traces
                    .filter(|keys| keys.iter().all(|key| !models.contains(key)))
                    .flatten(),
            );
        }
        Ok(roots)
    }

    /// A named model takes its shelf with it, unless a training that never finished is saved there too.
    fn named_shelves(
        &self,
        models: &BTreeSet<Digest>,
        records: &[(Digest, Record)],
    ) -> Result<BTreeSet<Digest>> {
        let mut shelves: BTreeSet<_> = records
            .iter()
            .filter(|(name, _)| models.contains(name))
            .map(|(_, record)| record.saved_state)
            .collect();
        for trace in self.runs()?.iter().flat_map(|run| run.steps.values()) {
            if shelves.contains(&trace.saved_state) && self.record(trace.key)?.is_none() {
                shelves.remove(&trace.saved_state);
            }
        }
        Ok(&shelves | models)
    }

    /// The shelves that a live run uses, or that a pipeline's latest run would go on from.
    fn shelves_to_resume(&self) -> Result<BTreeSet<Digest>> {
        let mut shelves = self.in_use()?;
        for latest in disk::read_every_json::<Latest>(&self.area(Area::Latest))? {
            let open = latest
                .attempted
                .iter()
                .filter(|(step, trace)| latest.finished.get(*step) != Some(&trace.key));
            shelves.extend(open.map(|(_, trace)| trace.saved_state));
        }
        Ok(shelves)
    }

    fn folders_by_digest(&self, area: Area) -> Result<Vec<(Digest, PathBuf)>> {
        Ok(disk::list(&self.area(area))?
            .into_iter()
            .filter_map(|path| Some((disk::name(&path).parse().ok()?, path)))
            .collect())
    }

    /// Every key that can name a model to [`Self::survey`].
    pub fn model_keys(&self) -> Result<Vec<Digest>> {
        let finished = self
            .records()?
            .into_iter()
            .filter(|(_, record)| record.is_model)
            .map(|(name, _)| name);
        Ok(finished
            .chain(
                self.folders_by_digest(Area::Shelves)?
                    .into_iter()
                    .map(|(key, _)| key),
            )
            .collect())
    }

    /// Runs hold this up only while they plan or publish, and it holds them up only while it renames the garbage.
    pub fn collect(&self, models: &BTreeSet<Digest>, awaited: &BTreeSet<Digest>) -> Result<Sweep> {
        self.clear_dead_leases()?;
        let lock = self.cleaning_lock()?;
        drop(lock.lock());
        let (sweep, mut withdrawn) = (self.survey(models, awaited)?, Vec::new());
        // Nothing here needs a free block, since a full disk is when this runs.
        for Garbage { path, .. } in &sweep.removed {
            if let (true, Ok(output)) = (
                disk::parent(path) == self.area(Area::Objects),
                disk::name(path).parse(),
            ) {
                disk::write_synced(&self.collected_marker(output), b"")?;
            }
            let hidden = self.area(Area::Temporary).join(lease::unique_name());
            disk::make_folder(disk::parent(&hidden))?;
            withdrawn.extend(
                disk::unless_missing(std::fs::rename(path, &hidden))
                    .writing(path)?
                    .map(|()| hidden),
            );
        }
        drop(lock);
        withdrawn
            .iter()
            .try_for_each(|path| disk::remove(path))
            .map(|()| sweep)
    }
}

/// Each file's name, inode and size.
fn files(path: &Path) -> impl Iterator<Item = (String, u64, u64)> {
    WalkDir::new(path)
        .into_iter()
        .flatten()
        .filter_map(|entry| {
            let file = entry.metadata().ok().filter(|file| file.is_file())?;
            Some((disk::name(entry.path()), file.ino(), file.len()))
        })
}

fn measure(items: impl IntoIterator<Item = Item>, counted: &mut HashSet<u64>) -> Vec<Garbage> {
    let mut bytes = |path: &Path| {
        files(path)
            .filter(|(_, inode, _)| counted.insert(*inode))
            .map(|file| file.2)
            .sum()
    };
    items
        .into_iter()
        .map(|(step, path)| Garbage {
            step,
            bytes: bytes(&path),
            path,
        })
        .collect()
}

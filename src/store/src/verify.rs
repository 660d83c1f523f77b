//! Checks every file of the store, and sets the damaged ones aside.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pipe_contract::HostedFiles;
use pipe_hash::Digest;
use pipe_messages::Result;
use serde::de::DeserializeOwned;

use crate::damage::{Damage, Problem};
use crate::history::{Latest, Pin, Run};
use crate::lease::Lease;
use crate::manifest::Check;
use crate::record::{Presence, Record, key_of_file};
use crate::store::{Area, Store};
use crate::{disk, record_file, saved_state};

/// What [`Lease::verify`] checked and found.
#[derive(Default)]
pub struct Verification {
    /// The number of outputs that were checked.
    pub outputs: usize,
    /// The total size of those outputs.
    pub bytes: u64,
    /// Each damaged file, after the name of its step if that is known.
    pub damage: Vec<(Option<String>, Damage)>,
    /// Each file that could not be read, in the same form. These stay where they are.
    pub unreadable: Vec<(Option<String>, Damage)>,
    /// The damaged files, or the entries of saved state that hold them.
    to_set_aside: Vec<PathBuf>,
}

impl Verification {
    fn add(&mut self, step: Option<String>, damage: Damage) {
        if damage.is_proven() {
            self.damage.push((step, damage));
        } else {
            self.unreadable.push((step, damage));
        }
    }

    fn add_malformed(&mut self, path: PathBuf) {
        let problem = Problem::Malformed;
        self.add(None, Damage { path, problem });
    }

    /// Finds the records that do not parse, or do not match their own digests.
    fn check_records(&mut self, store: &Store) -> Result<()> {
        for path in disk::list(&store.area(Area::Records))? {
            if let Some(key) = key_of_file(&path)
                && store.record(key)?.is_none()
            {
                self.add_malformed(path);
            }
        }
        for path in disk::list(&store.area(Area::Replaced))? {
            if record_file::read(&path)?.is_none() {
                self.add_malformed(path);
            }
        }
        Ok(())
    }

    fn check_output(&mut self, store: &Store, record: &Record) {
        let folder = store.object_path(record.output);
        let found: Vec<_> = record.files.find_damage(&folder, Check::Contents).collect();
        // This is asked after hashing, because `gc` may have removed the output in the meantime.
        if matches!(store.presence(record), Presence::Collected) {
            return;
        }
        self.outputs += 1;
        self.bytes += record.files.bytes();
        for damage in found {
            self.add(Some(record.step.clone()), damage);
        }
    }

    /// Finds the runs that do not parse, or whose scores are not those of their steps' records.
    fn check_runs(&mut self, store: &Store) -> Result<()> {
        self.check_json::<Run>(store, Area::Runs)?;
        for path in disk::list(&store.area(Area::Runs))? {
            let Some(run) = disk::read_json::<Run>(&path)? else {
                continue;
            };
            for (step, scores) in &run.scores {
                let record = store.result(&run, step)?;
                if record.is_some_and(|record| record.outcome.metrics != *scores) {
                    self.add_malformed(path);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Finds the files of an area that do not parse as a `T`.
    fn check_json<T: DeserializeOwned>(&mut self, store: &Store, area: Area) -> Result<()> {
        for path in disk::list(&store.area(area))? {
            if disk::read_json::<T>(&path)?.is_none() && path.exists() {
                self.add_malformed(path);
            }
        }
        Ok(())
    }
}

impl Lease<'_> {
    /// Hashes everything in the store again. Whatever is damaged is set aside, so that the next
    /// run that needs it rebuilds it.
    pub fn verify(&self) -> Result<Verification> {
        let verification = self.store.verify()?;
        for path in &verification.to_set_aside {
            self.set_aside(path)?;
        }
        Ok(verification)
    }
}

impl Store {
    /// Hashes everything in the store again, and changes nothing.
    pub fn verify(&self) -> Result<Verification> {
        // Several keys can lead to one output, which is then hashed only once.
        let mut by_output = BTreeMap::<Digest, Record>::new();
        for filed in self.records()? {
            by_output.insert(filed.record.output, filed.record);
        }

        let mut verification = Verification::default();
        verification.check_records(self)?;
        for record in by_output.values() {
            verification.check_output(self, record);
        }
        verification.check_runs(self)?;
        verification.check_json::<Latest>(self, Area::Latest)?;
        verification.check_json::<Pin>(self, Area::Pins)?;
        verification.check_json::<HostedFiles>(self, Area::Sources)?;
        for (_, damage) in &verification.damage {
            verification.to_set_aside.push(damage.path.clone());
        }

        self.verify_saved_states(&mut verification)?;
        Ok(verification)
    }

    /// Finds each entry of saved state that has a damaged file. It is set aside as a whole.
    fn verify_saved_states(&self, verification: &mut Verification) -> Result<()> {
        for folder in disk::list(&self.area(Area::SavedStates))? {
            if !folder.is_dir() {
                continue;
            }
            let label_path = folder.join(saved_state::LABEL);
            let has_label = label_path.exists();
            let step = saved_state::read_label(&folder)?.map(|label| label.step);
            // A live process may have removed the saved state in the meantime.
            if has_label && step.is_none() && label_path.exists() {
                verification.to_set_aside.push(label_path.clone());
                verification.add_malformed(label_path);
            }
            for entry in saved_state::entries(&folder)? {
                // An entry that has vanished is no damage: a live training removes old snapshots.
                if let Some(damage) = saved_state::first_damage(&entry, Check::Contents)
                    && entry.exists()
                {
                    if damage.is_proven() {
                        verification.to_set_aside.push(entry);
                    }
                    verification.add(step.clone(), damage);
                }
            }
        }
        Ok(())
    }
}

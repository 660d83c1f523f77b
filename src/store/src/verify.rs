use std::collections::BTreeMap;

use pipe_contract::{Digest, Result};
use serde::de::IgnoredAny;

use crate::store::Area;
use crate::{Damage, Lease, Presence, Record, disk, shelf};

#[derive(Default)]
pub struct Verification {
    pub outputs: usize,
    pub bytes: u64,
    /// Each with the step that it belongs to, where that is known.
    pub damage: Vec<(Option<String>, Damage)>,
}

impl Lease<'_> {
    /// Rehashes everything. What is damaged is set aside, so that the next run that wants it rebuilds it.
    pub fn verify(&self) -> Result<Verification> {
        let (store, mut found) = (self.store, Verification::default());
        let unreadable = |path| (None, Damage { path, problem: "is damaged" });
        let outputs: BTreeMap<Digest, Record> =
            store.records()?.into_iter().map(|(_, record)| (record.output, record)).collect();
        for path in disk::list(&store.area(Area::Records))? {
            let Some(key) = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok()) else { continue };
            if store.record(key)?.is_none() {
                found.damage.push(unreadable(path));
            }
        }
        for record in outputs.into_values() {
            let collected = || matches!(store.presence(&record), Presence::Collected);
            let damage: Vec<_> = record.files.damage(&store.object_path(record.output), true).collect();
            // Asked last, since `gc` may be at work beside this.
            if !collected() {
                (found.outputs, found.bytes) = (found.outputs + 1, found.bytes + record.files.bytes());
                found.damage.extend(damage.into_iter().map(|damage| (Some(record.step.clone()), damage)));
            }
        }
        for area in [Area::Replaced, Area::Runs, Area::Latest, Area::Pins] {
            for path in disk::list(&store.area(area))? {
                if disk::read_json::<IgnoredAny>(&path)?.is_none() && path.exists() {
                    found.damage.push(unreadable(path));
                }
            }
        }
        found.damage.iter().try_for_each(|(_, damage)| self.set_aside(&damage.path))?;

        for folder in disk::list(&store.area(Area::Shelves))?.iter().filter(|folder| folder.is_dir()) {
            let step = disk::read_json::<shelf::Label>(&folder.join(shelf::LABEL))?.map(|label| label.step);
            for entry in shelf::entries(folder)? {
                // A live training removes its old snapshots.
                if let Some(damage) = shelf::damage(&entry, true).filter(|_| entry.exists()) {
                    self.set_aside(&entry)?;
                    found.damage.push((step.clone(), damage));
                }
            }
        }
        Ok(found)
    }
}

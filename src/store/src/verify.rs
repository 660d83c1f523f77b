use std::collections::BTreeMap;
use std::path::PathBuf;

use pipe_hash::Digest;
use pipe_messages::Result;
use serde::de::DeserializeOwned;

use crate::store::Area;
use crate::{Damage, Latest, Lease, Pin, Presence, Record, Run, Store, disk, saved_state};

#[derive(Default)]
pub struct Verification {
    pub outputs: usize,
    pub bytes: u64,
    /// Each with the step that it belongs to, where that is known.
    pub damage: Vec<(Option<String>, Damage)>,
}

impl Store {
    fn unreadable<T: DeserializeOwned>(&self, area: Area) -> Result<Vec<PathBuf>> {
        let paths = disk::list(&self.area(area))?.into_iter();
        Ok(paths
            .filter(|path| matches!(disk::read_json::<T>(path), Ok(None)) && path.exists())
            .collect())
    }
}

impl Lease<'_> {
    /// Rehashes everything. What is damaged is set aside, so that the next run that wants it rebuilds it.
    pub fn verify(&self) -> Result<Verification> {
        let (store, mut found) = (self.store, Verification::default());
        let unreadable = |path| {
            (
                None,
                Damage {
                    path,
                    problem: "is damaged",
                },
            )
        };
        let outputs: BTreeMap<Digest, Record> = store
            .records()?
            .into_iter()
            .map(|(_, record)| (record.output, record))
            .collect();
        for path in disk::list(&store.area(Area::Records))? {
            let Some(key) = path
                .file_stem()
                .and_then(|stem| stem.to_str()?.parse().ok())
            else {
                continue;
            };
            if store.record(key)?.is_none() {
                found.damage.push(unreadable(path));
            }
        }
        for record in outputs.into_values() {
            let collected = || matches!(store.presence(&record), Presence::Collected);
            let damage: Vec<_> = record
                .files
                .damage(&store.object_path(record.output), true)
                .collect();
            // Asked last, since `gc` may be at work beside this.
            if !collected() {
                (found.outputs, found.bytes) =
                    (found.outputs + 1, found.bytes + record.files.bytes());
                found.damage.extend(
                    damage
                        .into_iter()
                        .map(|damage| (Some(record.step.clone()), damage)),
                );
            }
        }
        let history = [
            store.unreadable::<Record>(Area::Replaced)?,
            store.unreadable::<Run>(Area::Runs)?,
            store.unreadable::<Latest>(Area::Latest)?,
            store.unreadable::<Pin>(Area::Pins)?,
        ];
        found
            .damage
            .extend(history.into_iter().flatten().map(unreadable));
        found
            .damage
            .iter()
            .try_for_each(|(_, damage)| self.set_aside(&damage.path))?;

        for folder in disk::list(&store.area(Area::Shelves))?
            .iter()
            .filter(|folder| folder.is_dir())
        {
            let step = disk::read_json::<saved_state::Label>(&folder.join(saved_state::LABEL))?
                .map(|label| label.step);
            for entry in saved_state::entries(folder)? {
                // A live training removes its old snapshots.
                if let Some(damage) = saved_state::damage(&entry, true).filter(|_| entry.exists()) {
                    self.set_aside(&entry)?;
                    found.damage.push((step.clone(), damage));
                }
            }
        }
        Ok(found)
    }
}

//! A process's own folder in the store, which holds its drafts and says what it uses.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pipe_hash::Digest;
use pipe_messages::{OnPath, Result};
use rustix::process::{Pid, test_kill_process};
use serde::Serialize;

use crate::store::Area;
use crate::{Store, disk, lock};

/// Without locks, another host's lease counts as dead when it has been still for this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Lease<'a> {
    pub(crate) store: &'a Store,
    folder: PathBuf,
    drafts: AtomicU64,
    used: Mutex<(File, BTreeSet<Digest>)>,
}

impl Store {
    /// Makes the store if need be, and clears away what dead processes left.
    pub fn lease(&self) -> Result<Lease<'_>> {
        self.create()?;
        self.clear_dead_leases()?;
        let folder = self.area(Area::Temporary).join(unique_name());
        // The file gets its name only once it is locked, so that nobody takes the new lease for a dead one.
        let uses = lock::open(&folder.join("new"))?;
        drop(uses.try_lock());
        fs::rename(folder.join("new"), folder.join("uses")).writing(&folder)?;
        Ok(Lease {
            store: self,
            folder,
            drafts: AtomicU64::new(0),
            used: Mutex::new((uses, BTreeSet::new())),
        })
    }

    pub(crate) fn clear_dead_leases(&self) -> Result<()> {
        for folder in disk::list(&self.area(Area::Temporary))?
            .iter()
            .filter(|folder| !is_live(folder))
        {
            // Another process may be at the same task, or the folder may be another user's.
            drop(disk::remove(folder));
        }
        Ok(())
    }

    /// The keys and shelves that running processes rely on.
    pub(crate) fn in_use(&self) -> Result<BTreeSet<Digest>> {
        let mut used = BTreeSet::new();
        for folder in disk::list(&self.area(Area::Temporary))?
            .iter()
            .filter(|folder| folder.is_dir() && is_live(folder))
        {
            let listed =
                disk::unless_missing(fs::read_to_string(folder.join("uses"))).reading(folder)?;
            used.extend(
                listed
                    .unwrap_or_default()
                    .lines()
                    .filter_map(|line| line.parse::<Digest>().ok()),
            );
        }
        Ok(used)
    }
}

impl Lease<'_> {
    /// Keeps `gc` away from these keys and shelves until the process ends.
    pub fn protect(&self, keys: impl IntoIterator<Item = Digest>) -> Result<()> {
        let (file, used) = &mut *self.used.lock().unwrap_or_else(PoisonError::into_inner);
        let new: String = keys
            .into_iter()
            .filter(|key| used.insert(*key))
            .map(|key| format!("{key}\n"))
            .collect();
        file.write_all(new.as_bytes()).writing(&self.folder)
    }

    /// An empty folder on the store's file system.
    pub fn draft(&self) -> Result<PathBuf> {
        let folder = self.fresh_path();
        fs::create_dir(&folder).writing(&folder).map(|()| folder)
    }

    /// Gives a sealed draft its name. A folder that is already there wins, unless it is damaged.
    pub(crate) fn install(
        &self,
        draft: &Path,
        to: &Path,
        is_damaged: impl FnOnce() -> bool,
    ) -> Result<()> {
        if !disk::claim(draft, to)? && is_damaged() {
            self.set_aside(to)?;
            disk::claim(draft, to)?;
        }
        disk::remove(draft)
    }

    /// Moves something damaged or superseded out of use. It stays until the next `gc`.
    pub fn set_aside(&self, path: &Path) -> Result<()> {
        let to =
            self.store
                .area(Area::Aside)
                .join(format!("{}-{}", unique_name(), disk::name(path)));
        disk::make_folder(disk::parent(&to))?;
        disk::unless_missing(fs::rename(path, &to))
            .writing(&to)
            .map(drop)
    }

    /// Takes a folder's name away at once, and returns where its files now wait to be removed.
    pub(crate) fn withdraw(&self, path: &Path) -> Result<PathBuf> {
        let to = self.fresh_path();
        disk::unless_missing(fs::rename(path, &to))
            .writing(path)
            .map(|_| to)
    }

    pub(crate) fn draft_json(&self, value: &impl Serialize) -> Result<PathBuf> {
        let path = self.fresh_path();
        disk::write_synced(
            &path,
            &serde_json::to_vec_pretty(value).expect("the store's files are plain data"),
        )?;
        Ok(path)
    }

    pub(crate) fn write_json(&self, path: &Path, value: &impl Serialize) -> Result<()> {
        disk::rename(&self.draft_json(value)?, path)
    }

    fn fresh_path(&self) -> PathBuf {
        self.folder
            .join(self.drafts.fetch_add(1, Ordering::Relaxed).to_string())
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // What stays is cleared by the next process.
        drop(disk::remove(&self.folder));
    }
}

pub fn host() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .replace('/', "_")
}

/// `PID-RANDOM-HOST`
pub fn unique_name() -> String {
    format!(
        "{}-{:016x}-{}",
        std::process::id(),
        RandomState::new().hash_one(0),
        host()
    )
}

fn is_live(folder: &Path) -> bool {
    let name = disk::name(folder);
    let own_process = match name.splitn(3, '-').collect::<Vec<_>>()[..] {
        [pid, _, owner] if owner == host() => pid
            .parse()
            .ok()
            .filter(|pid| *pid > 0)
            .and_then(Pid::from_raw),
        _ => None,
    };
    let locked = File::open(folder.join("uses")).map(|file| file.try_lock_shared());
    match (locked, own_process) {
        (Ok(Err(TryLockError::WouldBlock)), _) => true,
        (_, Some(pid)) => test_kill_process(pid) != Err(rustix::io::Errno::SRCH),
        (Ok(Ok(())), None) => false,
        _ => !fs::metadata(folder)
            .and_then(|found| found.modified())
            .is_ok_and(|time| {
                time.elapsed()
                    .is_ok_and(|silence| silence > LONGEST_SILENCE)
            }),
    }
}

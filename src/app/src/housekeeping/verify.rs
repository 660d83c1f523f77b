//! Checks every file of the store against its digest.

use pipe_messages::{Error, Result, words};
use pipe_store::{Store, Verification};

/// Hashes the store's files again, and sets the damaged ones aside. It never creates a store.
pub fn verify(store: &Store) -> Result<Verification> {
    store.require_existing()?;
    match store.lease() {
        Ok(lease) => lease.verify(),
        // A read-only store can be checked too, although nothing can be moved.
        Err(_) => store.verify(),
    }
}

/// Fails if the verification found a damaged or missing file, or could not read one.
pub fn require_no_damage(verification: &Verification) -> Result<()> {
    if !verification.damage.is_empty() {
        let files = words::count(verification.damage.len(), "damaged or missing file");
        let remedy =
            "`pipe run` rebuilds what a pipeline needs, and `pipe gc` clears away the rest";
        return Err(Error::failure(format!("found {files}")).remedy(remedy));
    }
    if !verification.unreadable.is_empty() {
        let files = words::count(verification.unreadable.len(), "file");
        let remedy = "check the permissions and the disk; nothing was moved";
        return Err(Error::failure(format!("cannot read {files}")).remedy(remedy));
    }
    Ok(())
}

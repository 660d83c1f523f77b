//! Checks every file of the store against its digest.

use pipe_messages::{Error, Result, words};
use pipe_store::{Store, Verification};

use crate::Reporter;

/// Hashes the store's files again, and sets the damaged ones aside. It never creates a store.
pub fn verify(store: &Store, reporter: &dyn Reporter) -> Result<Verification> {
    if !store.exists() {
        reporter.warn(&format!("there is no store at {}", store.root().display()));
        return Ok(Verification::default());
    }
    store.lease()?.verify()
}

/// Fails if the verification found a damaged or missing file.
pub fn require_no_damage(verification: &Verification) -> Result<()> {
    if verification.damage.is_empty() {
        return Ok(());
    }
    let files = words::count(verification.damage.len(), "damaged or missing file");
    Err(Error::failure(format!("found {files}"))
        .remedy("`pipe run` rebuilds what a pipeline needs, and `pipe gc` clears away the rest"))
}

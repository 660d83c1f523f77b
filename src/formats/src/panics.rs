//! Turns the panics of the Parquet and spreadsheet libraries into errors.
//!
//! Both libraries panic on some damaged files, and offer no way to check a file beforehand.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use pipe_messages::Result;

use crate::errors::damaged;

thread_local!(static IS_CATCHING: Cell<bool> = const { Cell::new(false) });

/// Calls a library that reads `file`, and reports its error or its panic as damage to the file.
pub fn catch_damage<T, E: Display>(file: &str, call: impl FnOnce() -> Result<T, E>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);

    IS_CATCHING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(call));
    IS_CATCHING.set(false);

    match outcome {
        Ok(result) => result.map_err(|cause| damaged(file, cause)),
        Err(_) => Err(damaged(file, "its contents make no sense")),
    }
}

/// Keeps a caught panic from being printed. Any other panic still reaches the previous hook.
fn install_hook() {
    let previous_hook = panic::take_hook();
    panic::set_hook(Box::new(move |details| {
        if !IS_CATCHING.get() {
            previous_hook(details);
        }
    }));
}

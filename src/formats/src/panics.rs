//! The Parquet and spreadsheet libraries panic on some damaged files. Here that is an error like any other.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use pipe_messages::{Error, Result};

thread_local!(static EXPECTED: Cell<bool> = const { Cell::new(false) });

pub fn guarded<T, E: Display>(file: &str, work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |details| {
            if !EXPECTED.get() {
                report(details);
            }
        }));
    });
    EXPECTED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    EXPECTED.set(false);
    result
        .map_err(|_| damaged(file, "its contents make no sense"))?
        .map_err(|cause| damaged(file, cause))
}

pub fn damaged(file: &str, cause: impl Display) -> Error {
    Error::usage(format!("cannot read {file}: {cause}"))
        .remedy("the file is damaged or cut short; replace it")
}

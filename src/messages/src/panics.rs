//! Turns the panics of other people's crates into errors.
//!
//! polars, parquet, calamine and tokenizers panic on some damaged files and odd queries, and offer
//! no way to check those beforehand.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};

/// How many calls of [`catch_panic`] are under way, or have ended in a panic.
static CATCHING_CALLS: AtomicUsize = AtomicUsize::new(0);

/// Calls a library that may panic on bad input, and returns the panic's message if it does.
pub fn catch_panic<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    CATCHING_CALLS.fetch_add(1, Ordering::SeqCst);
    let outcome = panic::catch_unwind(AssertUnwindSafe(call));
    // After a panic the call stays counted, since the library's other threads may still be failing.
    if outcome.is_ok() {
        CATCHING_CALLS.fetch_sub(1, Ordering::SeqCst);
    }
    outcome.map_err(|payload| panic_message(payload.as_ref()))
}

/// Returns whether a panic now would be reported as an error, so that a program's panic hook need
/// not print it as well.
pub fn is_panic_caught() -> bool {
    CATCHING_CALLS.load(Ordering::SeqCst) > 0
}

/// Returns the text that a panic was started with.
pub fn panic_message(payload: &(dyn Any + Send)) -> String {
    if let Some(text) = payload.downcast_ref::<String>() {
        return text.clone();
    }
    let text = payload.downcast_ref::<&str>();
    text.copied().unwrap_or("an unknown fault").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_gives_its_message() {
        assert_eq!(catch_panic(|| 7), Ok(7));
        let plain = catch_panic(|| panic!("out of range"));
        assert_eq!(plain.err().as_deref(), Some("out of range"));
        let row = 3;
        let formatted = catch_panic(|| panic!("row {row}"));
        assert_eq!(formatted.err().as_deref(), Some("row 3"));
    }
}

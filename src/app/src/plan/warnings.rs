//! What a user should know of a budget before starting the work.

use pipe_messages::words;
use pipe_model::MemoryLimit;
use pipe_runner::Budget;
use pipe_store::Store;

/// Returns the steps' own warnings, and says if the work is unlikely to fit on this machine.
pub fn budget_warnings(budget: &Budget, store: &Store) -> Vec<String> {
    let mut warnings = Vec::new();
    for item in &budget.items {
        if let Some(warning) = &item.estimate.warning {
            warnings.push(format!("{}: {warning}", item.step));
            // Variants would repeat the same advice, so the first step that has any speaks for all.
            break;
        }
    }

    let total = budget.total();
    if let (Some(needed), Some(free)) = (total.bytes, store.free_bytes())
        && needed > free
    {
        warnings.push(format!(
            "this may need {} of disk space, and the store's disk has {}",
            words::size(needed),
            words::size(free)
        ));
    }
    if let (Some(needed), Some(limit)) = (total.memory_bytes, MemoryLimit::find())
        && needed > limit.bytes
    {
        warnings.push(format!(
            "this may need {} of memory, and {} {}",
            words::size(needed),
            limit.origin,
            words::size(limit.bytes)
        ));
    }
    warnings
}

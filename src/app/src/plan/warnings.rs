//! What a user should know of a budget before starting the work.

use pipe_messages::words;
use pipe_model::HostMemory;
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
    if let (Some(needed), Some(memory)) = (total.memory_bytes, HostMemory::read())
        && needed > memory.total_bytes
    {
        warnings.push(format!(
            "this may need {} of memory, and this machine has {}",
            words::size(needed),
            words::size(memory.total_bytes)
        ));
    }
    warnings
}

//! Reads chosen rows of a table, in any order.

use pipe_messages::Result;
use pipe_tables::{Chunk, TableReader};

/// Returns a value for each of `rows`, which may repeat and stand in any order.
///
/// `take` is given a chunk of the table and the indices of the wanted rows in it, and returns a
/// value for each.
pub fn pick_rows<T: Clone + Send>(
    table: &TableReader,
    rows: &[u32],
    take: impl Fn(&Chunk, &[usize]) -> Result<Vec<T>> + Sync,
) -> Result<Vec<T>> {
    let mut sorted = rows.to_vec();
    sorted.sort_unstable();
    sorted.dedup();
    let values = table.pick(&sorted, take)?.concat();
    let value_of = |row| {
        let index = sorted.binary_search(row).ok()?;
        values.get(index).cloned()
    };
    Ok(rows.iter().filter_map(value_of).collect())
}

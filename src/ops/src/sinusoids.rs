//! The fixed position embeddings. The host computes them, so every back end gets the same bits.

use std::sync::{Arc, Mutex, PoisonError};

/// Returns the table of section 3.5 of the paper, as `[positions, width]`.
///
/// Each pair of columns holds the sine and then the cosine of one frequency.
pub fn sinusoids(positions: usize, width: usize) -> Vec<f32> {
    let mut table = Vec::with_capacity(positions * width);
    for position in 0..positions {
        for column in 0..width {
            let even_column = column / 2 * 2;
            let frequency = 10_000f64.powf(-(even_column as f64) / width as f64);
            let angle = position as f64 * frequency;
            let value = if column == even_column {
                angle.sin()
            } else {
                angle.cos()
            };
            table.push(value as f32);
        }
    }
    table
}

/// A cache of the table in a back end's memory `T`. It grows when more positions are needed.
pub struct Sinusoids<T>(Mutex<Option<Table<T>>>);

struct Table<T> {
    positions: usize,
    width: usize,
    values: Arc<T>,
}

impl<T> Default for Sinusoids<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Sinusoids<T> {
    /// Returns a table with at least `positions` rows of `width` values.
    ///
    /// If a new one must be computed, `store` moves it to the back end's memory.
    pub fn table<E>(
        &self,
        positions: usize,
        width: usize,
        store: impl FnOnce(Vec<f32>) -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let mut cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(table) = &*cached
            && table.positions >= positions
            && table.width == width
        {
            return Ok(Arc::clone(&table.values));
        }

        // Decoding asks for one more position at each step, so the table grows by doubling.
        let positions = positions.next_power_of_two();
        let values = Arc::new(store(sinusoids(positions, width))?);
        *cached = Some(Table {
            positions,
            width,
            values: Arc::clone(&values),
        });
        Ok(values)
    }
}

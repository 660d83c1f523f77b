//! The fixed position embeddings. The host computes them, so every back end gets the same bits.

use std::sync::{Arc, Mutex, PoisonError};

/// How the sines and cosines of a position are laid out in its row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SinusoidLayout {
    /// Each pair of columns holds the sine and the cosine of one frequency, as in the paper.
    Interleaved,
    /// The same frequencies, with all sines in the first half and all cosines in the second.
    Halves,
    /// In halves too, with the frequencies stretched so that the last is exactly 1 / 10,000.
    Stretched,
}

/// A table of section 3.5 of the paper.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Sinusoids {
    pub layout: SinusoidLayout,
    /// The position of a sentence's first token.
    pub offset: usize,
}

impl Sinusoids {
    /// Returns the table as `[positions, width]`.
    pub fn table(self, positions: usize, width: usize) -> Vec<f32> {
        let mut table = Vec::with_capacity(positions * width);
        for position in self.offset..self.offset + positions {
            for column in 0..width {
                table.push(self.value(position, column, width) as f32);
            }
        }
        table
    }

    fn value(self, position: usize, column: usize, width: usize) -> f64 {
        // The exponent of a frequency is `2 · index / span`.
        let (sines, span) = match self.layout {
            SinusoidLayout::Interleaved | SinusoidLayout::Halves => (width.div_ceil(2), width),
            SinusoidLayout::Stretched => (width / 2, 2 * (width / 2).saturating_sub(1).max(1)),
        };
        let (index, is_sine) = match self.layout {
            SinusoidLayout::Interleaved => (column / 2, column.is_multiple_of(2)),
            _ if column < sines => (column, true),
            _ => (column - sines, false),
        };
        // An odd width has one column that a stretched table leaves empty.
        if index >= sines {
            return 0.0;
        }
        let frequency = 10_000f64.powf(-((2 * index) as f64) / span as f64);
        let angle = position as f64 * frequency;
        if is_sine { angle.sin() } else { angle.cos() }
    }
}

/// The tables that a back end has needed, in its memory `T`. An ensemble may need several.
pub struct SinusoidCache<T>(Mutex<Vec<Table<T>>>);

struct Table<T> {
    sinusoids: Sinusoids,
    positions: usize,
    width: usize,
    values: Arc<T>,
}

impl<T> Default for SinusoidCache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> SinusoidCache<T> {
    /// Returns a table with at least `positions` rows of `width` values.
    ///
    /// If a new one must be computed, `store` moves it to the back end's memory.
    pub fn table<E>(
        &self,
        sinusoids: Sinusoids,
        positions: usize,
        width: usize,
        store: impl FnOnce(Vec<f32>) -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let mut tables = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_wanted = |table: &Table<T>| table.sinusoids == sinusoids && table.width == width;
        if let Some(table) = tables.iter().find(|table| is_wanted(table))
            && table.positions >= positions
        {
            return Ok(Arc::clone(&table.values));
        }

        // Decoding asks for one more position at each step, so the table grows by doubling.
        let positions = positions.next_power_of_two();
        let values = Arc::new(store(sinusoids.table(positions, width))?);
        tables.retain(|table| !is_wanted(table));
        tables.push(Table {
            sinusoids,
            positions,
            width,
            values: Arc::clone(&values),
        });
        Ok(values)
    }
}

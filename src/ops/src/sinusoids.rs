//! The fixed table of positions. The host makes it, so it has the same bits on every back end.

use std::sync::{Arc, Mutex, PoisonError};

/// Section 3.5 of the paper, as `[positions, width]`: the sine in even columns, the cosine in odd ones.
pub fn sinusoids(positions: usize, width: usize) -> Vec<f32> {
    let value = |position: usize, column: usize| {
        let angle = position as f64 * 10_000f64.powf(-((column / 2 * 2) as f64) / width as f64);
        (if column.is_multiple_of(2) {
            angle.sin()
        } else {
            angle.cos()
        }) as f32
    };
    (0..positions * width)
        .map(|at| value(at / width, at % width))
        .collect()
}

/// The table with its shape, made as far as it has been needed.
pub struct Sinusoids<T>(Mutex<Option<([usize; 2], Arc<T>)>>);

impl<T> Default for Sinusoids<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Sinusoids<T> {
    /// `keep` puts a new table's values where the back end computes.
    pub fn table<E>(
        &self,
        positions: usize,
        width: usize,
        keep: impl FnOnce(Vec<f32>) -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let mut made = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, table)) = made
            .as_ref()
            .filter(|([rows, columns], _)| *rows >= positions && *columns == width)
        {
            return Ok(Arc::clone(table));
        }
        let rows = positions.next_power_of_two();
        Ok(Arc::clone(
            &made
                .insert(([rows, width], Arc::new(keep(sinusoids(rows, width))?)))
                .1,
        ))
    }
}

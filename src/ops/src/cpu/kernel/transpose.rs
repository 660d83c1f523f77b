//! Transposes matrices of words, in vector registers where the CPU path allows it.

use crate::cpu::path::{CpuPath, Instructions};
use crate::cpu::view::{View, ViewMut};

/// The side of the square blocks that vector code transposes. What they leave is copied slowly.
pub const TRANSPOSE_BLOCK: usize = 8;

/// The top left part of the source that vector code has transposed.
#[derive(Default)]
struct Transposed {
    /// It may exceed the source's rows, if the last block was padded.
    rows: usize,
    columns: usize,
}

/// Writes `to[column][row] = from[row][column]`.
///
/// `to` may have more columns than that needs. Their values are then unspecified.
pub fn transpose(path: CpuPath, from: View, mut to: ViewMut) {
    assert!(to.rows() == from.columns && to.columns() >= from.rows);
    let done = match path.0 {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: either path exists only if the CPU has AVX2.
        Instructions::Avx2 | Instructions::Avx512 { .. } => unsafe {
            avx2::transpose_blocks(from, &mut to)
        },
        Instructions::Plain => Transposed::default(),
        #[cfg(test)]
        Instructions::Wide => Transposed::default(),
        #[cfg(target_arch = "aarch64")]
        Instructions::Neon => Transposed::default(),
    };

    let first_unfinished_column = if done.rows >= from.rows {
        done.columns
    } else {
        0
    };
    for column in first_unfinished_column..from.columns {
        let first_row = if column < done.columns { done.rows } else { 0 };
        let targets = &mut to.row(column)[..from.rows];
        for (row, target) in targets.iter_mut().enumerate().skip(first_row) {
            *target = from.values[row * from.stride + column];
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{
        __m256, _mm256_loadu2_m128, _mm256_shuffle_ps, _mm256_storeu_ps, _mm256_unpackhi_ps,
        _mm256_unpacklo_ps,
    };

    use super::{TRANSPOSE_BLOCK as BLOCK, Transposed};
    use crate::cpu::view::{View, ViewMut};

    /// Transposes all the whole blocks of `from`.
    ///
    /// If `to` has room, the last rows count as a whole block, padded with copies of the last row.
    #[target_feature(enable = "avx2")]
    pub(super) fn transpose_blocks(from: View, to: &mut ViewMut) -> Transposed {
        let room = to.columns() / BLOCK * BLOCK;
        let rows = from.rows.next_multiple_of(BLOCK).min(room);
        let columns = from.columns / BLOCK * BLOCK;
        assert!(to.rows() >= columns);
        let (target, stride) = to.raw();

        for row in (0..rows).step_by(BLOCK) {
            let sources: [*const f32; BLOCK] = std::array::from_fn(|index| {
                let source_row = (row + index).min(from.rows - 1);
                from.row(source_row).as_ptr()
            });
            for block_column in (0..columns).step_by(BLOCK) {
                for half in [0, 4] {
                    let column = block_column + half;
                    // SAFETY: every source row has `columns` values, and `to` has `columns` rows of
                    // at least `rows` values.
                    unsafe {
                        // Each register gets four values of one row, and of the fourth row below.
                        let load = |index: usize| {
                            let lower_half = sources[index].add(column);
                            let upper_half = sources[index + 4].add(column);
                            _mm256_loadu2_m128(upper_half, lower_half)
                        };
                        let transposed = transpose_halves(load(0), load(1), load(2), load(3));
                        let address = |index: usize| target.add((column + index) * stride + row);
                        _mm256_storeu_ps(address(0), transposed[0]);
                        _mm256_storeu_ps(address(1), transposed[1]);
                        _mm256_storeu_ps(address(2), transposed[2]);
                        _mm256_storeu_ps(address(3), transposed[3]);
                    }
                }
            }
        }
        Transposed { rows, columns }
    }

    /// Transposes the 4 × 4 values in the registers' lower halves, and those in their upper halves.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn transpose_halves(a: __m256, b: __m256, c: __m256, d: __m256) -> [__m256; 4] {
        // These shuffles take the first two values of both operands, or the last two.
        const FIRST_PAIRS: i32 = 0x44;
        const LAST_PAIRS: i32 = 0xee;

        let a0_b0_a1_b1 = _mm256_unpacklo_ps(a, b);
        let a2_b2_a3_b3 = _mm256_unpackhi_ps(a, b);
        let c0_d0_c1_d1 = _mm256_unpacklo_ps(c, d);
        let c2_d2_c3_d3 = _mm256_unpackhi_ps(c, d);
        [
            _mm256_shuffle_ps::<FIRST_PAIRS>(a0_b0_a1_b1, c0_d0_c1_d1),
            _mm256_shuffle_ps::<LAST_PAIRS>(a0_b0_a1_b1, c0_d0_c1_d1),
            _mm256_shuffle_ps::<FIRST_PAIRS>(a2_b2_a3_b3, c2_d2_c3_d3),
            _mm256_shuffle_ps::<LAST_PAIRS>(a2_b2_a3_b3, c2_d2_c3_d3),
        ]
    }
}

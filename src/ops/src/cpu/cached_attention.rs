//! Attention for one new token of each hypothesis.

use super::Cpu;
use super::lanes::{self, SHORT};
use super::memory::{Matrix, with_scratch};
use super::path::vectorised;
use super::view::View;
use crate::{Heads, Visible};

/// The running sums of a dot product.
const PARTS: usize = 8;

pub fn forward(cpu: &Cpu, heads: Heads, queries: &Matrix, cache: &Matrix, visible: &Visible) -> Matrix {
    let mut output = cpu.pool.matrix(queries.rows, heads.value_width());
    let (queries, cache) = (queries.view(), cache.view());
    cpu.threads.by_rows([output.view_mut()], 8, |first, [mut output]| {
        for row in 0..output.rows() {
            let (query, seen, output) = (queries.row(first + row), visible.rows(first + row), output.row(row));
            with_scratch(heads.count * seen.len().next_multiple_of(SHORT) * (PARTS + PARTS / 2), |scratch| {
                // The usual sizes get loops of a known length.
                match (heads.d_k, heads.d_v) {
                    (32, 32) => vectorised!(
                        cpu.path,
                        attend(Heads { d_k: 32, d_v: 32, ..heads }, query, cache, seen, scratch, output)
                    ),
                    (64, 64) => vectorised!(
                        cpu.path,
                        attend(Heads { d_k: 64, d_v: 64, ..heads }, query, cache, seen, scratch, output)
                    ),
                    _ => vectorised!(cpu.path, attend(heads, query, cache, seen, scratch, output)),
                }
            });
        }
    });
    output
}

/// Reads each cached row from end to end, for all heads at once.
#[inline(always)]
fn attend(heads: Heads, query: &[f32], cache: View, seen: &[u32], scratch: &mut [f32], output: &mut [f32]) {
    let (padded, scale) = (seen.len().next_multiple_of(SHORT), heads.scale());
    // `[heads, padded, PARTS]`. Adding across a vector is slow, so the parts of all dot products are joined together.
    let (parts, halves) = scratch.split_at_mut(heads.count * padded * PARTS);
    let by_product = parts.as_chunks_mut::<PARTS>().0;
    for unseen in by_product.chunks_exact_mut(padded) {
        unseen[seen.len()..].fill([f32::NEG_INFINITY; PARTS]);
    }
    for (index, row) in seen.iter().enumerate() {
        let keys = cache.row(*row as usize).chunks_exact(heads.d_k);
        for (head, (query, key)) in query.chunks_exact(heads.d_k).zip(keys).enumerate() {
            by_product[head * padded + index] = partial_dot(query, key);
        }
    }
    let halves = add_neighbours(parts, halves, 1.0);
    let quarters = add_neighbours(halves, parts, 1.0);
    let scores = add_neighbours(quarters, halves, scale);
    for scores in scores.chunks_exact_mut(padded) {
        let largest = lanes::maximum::<SHORT>(scores);
        let share = lanes::exponentiate::<SHORT>(scores, largest).recip();
        scores.iter_mut().for_each(|score| *score *= share);
    }
    output.fill(0.0);
    for (index, row) in seen.iter().enumerate() {
        let values = cache.row(*row as usize)[heads.key_width()..].chunks_exact(heads.d_v);
        for (head, (output, value)) in output.chunks_exact_mut(heads.d_v).zip(values).enumerate() {
            lanes::add_scaled(output, scores[head * padded + index], value);
        }
    }
}

#[inline(always)]
fn partial_dot(query: &[f32], key: &[f32]) -> [f32; PARTS] {
    let ((queries, query_rest), (keys, key_rest)) = (query.as_chunks::<PARTS>(), key.as_chunks::<PARTS>());
    let mut parts = [0.0; PARTS];
    for (query, key) in queries.iter().zip(keys) {
        parts = lanes::lanewise(|lane| query[lane].mul_add(key[lane], parts[lane]));
    }
    parts[0] = query_rest.iter().zip(key_rest).fold(parts[0], |part, (query, key)| query.mul_add(*key, part));
    parts
}

/// Returns the part of `sums` that it filled.
#[inline(always)]
fn add_neighbours<'a>(values: &[f32], sums: &'a mut [f32], scale: f32) -> &'a mut [f32] {
    let sums = &mut sums[..values.len() / 2];
    sums.iter_mut().zip(values.as_chunks().0).for_each(|(sum, [even, odd])| *sum = (even + odd) * scale);
    sums
}

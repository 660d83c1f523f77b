//! The output layer in decoding. Logits are made a stretch of the vocabulary at a time, and never leave the cache.

use super::Cpu;
use super::kernel::Start;
use super::lanes;
use super::memory::Matrix;
use super::path::vectorised;
use super::product::{Finish, Matmul};
use super::simd::{Simd, WIDEST};
use super::view::pieces;
use crate::{Candidate, Choice, ParameterRange, Weights};

/// Whole panels on every path, and no power of two, whose rows would compete for the same cache sets.
const STRETCH: usize = 15 * 64;
const RUN: usize = 2 * WIDEST;
const TASK_ROWS: usize = 8;

/// A softmax's denominator so far: the sum of `exp(logit - largest)`.
#[derive(Clone, Copy)]
struct Denominator {
    largest: f32,
    sum: f32,
}

type Rows<'a> = (&'a mut [Candidate], &'a mut [Denominator]);

pub fn find(
    cpu: &Cpu,
    weights: &Weights<Cpu>,
    table: ParameterRange,
    hidden: &Matrix,
    choice: Choice,
) -> Vec<Candidate> {
    let (rows, width) = (hidden.rows, 1 + choice.others);
    let mut best = vec![
        Candidate {
            token: choice.end,
            log_prob: f32::NEG_INFINITY
        };
        rows * width
    ];
    let mut denominators = vec![
        Denominator {
            largest: f32::NEG_INFINITY,
            sum: 0.0
        };
        rows
    ];
    let mut logits = cpu.pool.matrix(rows, STRETCH);
    let product = Matmul::new(
        hidden.view(),
        weights.operand(table),
        Start::Zero,
        Finish::Keep,
    );
    for tokens in pieces(table.rows, STRETCH) {
        product
            .starting_at(tokens.start)
            .write(cpu, logits.view_mut().block(0..rows, 0..tokens.len()));
        let logits = logits.view().block(0..rows, 0..tokens.len());
        let split = |whole, first, middle| split_rows(whole, (middle - first) * TASK_ROWS, width);
        let whole: Rows = (&mut best, &mut denominators);
        cpu.threads
            .divide(0..rows.div_ceil(TASK_ROWS), whole, &split, &|task,
                                                                  (
                best,
                denominators,
            )| {
                vectorised!(cpu.path, |simd| {
                    for ((best, denominator), row) in best
                        .chunks_mut(width)
                        .zip(denominators)
                        .zip(task * TASK_ROWS..)
                    {
                        take_in(
                            simd,
                            logits.row(row),
                            tokens.start,
                            choice,
                            best,
                            denominator,
                        );
                    }
                })
            });
    }
    for (best, Denominator { largest, sum }) in best.chunks_mut(width).zip(denominators) {
        let log_sum = sum.ln();
        best.iter_mut()
            .for_each(|candidate| candidate.log_prob = candidate.log_prob - largest - log_sum);
    }
    best
}

pub fn logits(cpu: &Cpu, weights: &Weights<Cpu>, table: ParameterRange, hidden: &Matrix) -> Matrix {
    let mut logits = cpu.pool.matrix(hidden.rows, table.rows);
    Matmul::new(
        hidden.view(),
        weights.operand(table),
        Start::Zero,
        Finish::Keep,
    )
    .write(cpu, logits.view_mut());
    logits
}

fn split_rows((best, denominators): Rows, at: usize, width: usize) -> (Rows, Rows) {
    let (best, denominators) = (best.split_at_mut(at * width), denominators.split_at_mut(at));
    ((best.0, denominators.0), (best.1, denominators.1))
}

/// Until the end, a candidate's `log_prob` is its logit.
#[inline(always)]
fn take_in(
    simd: impl Simd,
    logits: &[f32],
    first_token: usize,
    choice: Choice,
    best: &mut [Candidate],
    denominator: &mut Denominator,
) {
    if let Some(logit) = (choice.end as usize)
        .checked_sub(first_token)
        .and_then(|place| logits.get(place))
    {
        best[0].log_prob = *logit;
    }
    let peak = lanes::maximum(simd, logits);
    if peak > best[choice.others].log_prob {
        let offered = &logits[..logits.len().min(choice.limit.saturating_sub(first_token))];
        keep_best(simd, offered, first_token, choice, &mut best[1..]);
    }
    let largest = denominator.largest.max(peak);
    let sum = lanes::sum_of_exponentials(simd, logits, largest);
    let shrink = if largest > denominator.largest {
        (denominator.largest - largest).exp()
    } else {
        1.0
    };
    *denominator = Denominator {
        largest,
        sum: sum + denominator.sum * shrink,
    };
}

/// Keeps a short sorted list. Nearly every run of logits falls below its last entry, and is passed over whole.
#[inline(always)]
fn keep_best(
    simd: impl Simd,
    logits: &[f32],
    first_token: usize,
    choice: Choice,
    others: &mut [Candidate],
) {
    let mut floor = others[choice.others - 1].log_prob;
    for (run, values) in logits.chunks(RUN).enumerate() {
        if lanes::maximum(simd, values) <= floor {
            continue;
        }
        for (token, &logit) in ((first_token + run * RUN) as u32..).zip(values) {
            if logit > floor && token != choice.end && !choice.banned.contains(&token) {
                let place = others.partition_point(|kept| kept.log_prob >= logit);
                others.copy_within(place..choice.others - 1, place + 1);
                others[place] = Candidate {
                    token,
                    log_prob: logit,
                };
                floor = others[choice.others - 1].log_prob;
            }
        }
    }
}

//! Chooses next tokens on the GPU, for one model or an ensemble, so that the logits never leave it.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Address, Argument, Element, arguments};
use super::launch::Grid;
use super::matrix::Matrix;
use super::memory::Buffer;
use super::output::{Chunk, Logits};
use crate::{Candidate, Choice, DecoderOutput, Draw};

pub fn best_tokens(
    cuda: &Cuda,
    members: &[DecoderOutput<Cuda>],
    choice: Choice,
) -> Result<Vec<Candidate>> {
    let mut scores = Scores::new(cuda, members)?;
    let best = Candidates::new(cuda, scores.rows, 1 + choice.others)?;
    let banned = cuda.pool.upload(choice.banned)?;
    let choice = choice_argument(choice, &banned, scores.logits.size)?;
    for chunk in scores.logits.chunks(scores.rows) {
        let logits = scores.compute(chunk)?;
        let arguments = arguments![
            best.address_of(chunk),
            logits.address_of(chunk),
            logits.size,
            logits.stride(),
            choice.clone()
        ];
        // SAFETY: each row has `size` logits and room for its candidates, and the choice stays within `size`.
        unsafe { cuda.launch("best_tokens", Grid::block_for_each(chunk.rows), arguments) }?;
    }
    best.read()
}

pub fn draw_tokens(
    cuda: &Cuda,
    members: &[DecoderOutput<Cuda>],
    choice: Choice,
    temperature: f64,
    draws: &[Draw],
) -> Result<Vec<Candidate>> {
    let mut scores = Scores::new(cuda, members)?;
    assert_eq!(draws.len(), scores.rows);
    let drawn = Candidates::new(cuda, scores.rows, 1)?;
    let banned = cuda.pool.upload(choice.banned)?;
    let choice = choice_argument(choice, &banned, scores.logits.size)?;
    let draws: Vec<_> = draws.iter().map(draw_record).collect();
    let draws = cuda.pool.upload(&draws)?;
    for chunk in scores.logits.chunks(scores.rows) {
        let logits = scores.compute(chunk)?;
        let arguments = arguments![
            drawn.address_of(chunk),
            logits.address_of(chunk),
            draws.start().after(size_of::<[u32; 3]>() * chunk.first),
            logits.size,
            logits.stride(),
            temperature as f32,
            choice.clone(),
        ];
        // SAFETY: each row has `size` logits, a draw and room for one candidate, and the choice stays within `size`.
        unsafe { cuda.launch("draw_token", Grid::block_for_each(chunk.rows), arguments) }?;
    }
    drawn.read()
}

/// Lays a draw out as the kernel's `Draw`.
fn draw_record(draw: &Draw) -> [u32; 3] {
    [
        (draw.unit as f32).to_bits(),
        draw.may_end.into(),
        draw.may_continue.into(),
    ]
}

/// Lays a choice out as the kernel's `Choice`. `banned` holds its banned tokens.
fn choice_argument(choice: Choice, banned: &Buffer, size: usize) -> Result<Argument> {
    assert!((choice.end as usize) < size);
    Ok(Argument::record(arguments![
        banned.start(),
        choice.banned.len(),
        choice.end,
        choice.others,
        choice.limit.min(size),
    ]))
}

/// The logits of one model, or the logarithm of the summed probabilities of several. Softmax serves both alike.
struct Scores<'a> {
    cuda: &'a Cuda,
    members: &'a [DecoderOutput<'a, Cuda>],
    rows: usize,
    logits: Logits,
    /// An ensemble adds up its members here.
    sums: Option<Logits>,
}

impl<'a> Scores<'a> {
    fn new(cuda: &'a Cuda, members: &'a [DecoderOutput<'a, Cuda>]) -> Result<Self> {
        let rows = members[0].hidden.rows();
        let size = members[0].table.rows;
        let logits = Logits::new(cuda, rows, size)?;
        let sums = if members.len() > 1 {
            Some(Logits::new(cuda, rows, size)?)
        } else {
            None
        };
        Ok(Self {
            cuda,
            members,
            rows,
            logits,
            sums,
        })
    }

    fn compute(&mut self, chunk: Chunk) -> Result<&Logits> {
        for (index, member) in self.members.iter().enumerate() {
            self.logits.compute(
                self.cuda,
                member.weights,
                member.table,
                member.hidden,
                chunk,
            )?;
            if let Some(sums) = &self.sums {
                let is_first = index == 0;
                let logits = self.logits.address_of(chunk);
                let arguments = arguments![
                    sums.address_of(chunk),
                    logits,
                    sums.size,
                    sums.stride(),
                    is_first
                ];
                // SAFETY: both have the chunk's rows, with the same size and stride.
                unsafe {
                    self.cuda.launch(
                        "add_probabilities",
                        Grid::block_for_each(chunk.rows),
                        arguments,
                    )
                }?;
            }
        }
        Ok(self.sums.as_ref().unwrap_or(&self.logits))
    }
}

/// Room for some of the kernels' `Candidate`s in each row. One takes two 32-bit values.
struct Candidates(Matrix);

impl Candidates {
    fn new(cuda: &Cuda, rows: usize, per_row: usize) -> Result<Self> {
        Matrix::new(&cuda.pool, Element::F32, rows, 2 * per_row).map(Self)
    }

    fn address_of(&self, chunk: Chunk) -> Address {
        let columns = self.0.columns();
        self.0.address_of(
            Element::F32,
            chunk.first * columns..(chunk.first + chunk.rows) * columns,
        )
    }

    fn read(&self) -> Result<Vec<Candidate>> {
        let values = self.0.read()?;
        let (pairs, _) = values.as_chunks();
        Ok(pairs
            .iter()
            .map(|&[token, log_prob]: &[f32; 2]| Candidate {
                token: token.to_bits(),
                log_prob,
            })
            .collect())
    }
}

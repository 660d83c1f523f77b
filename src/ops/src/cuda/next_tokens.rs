//! Chooses next tokens on the GPU, for one model or an ensemble, so that the logits never leave it.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Argument, Element, arguments};
use super::launch::Grid;
use super::logits::{Chunk, Logits};
use super::matrix::Matrix;
use super::memory::Buffer;
use super::shortlists::{keep_listed, restore_infinity};
use crate::{Candidate, Choice, DecoderOutput, Draw};

/// Returns one model's logits in the host's memory, as `[hypotheses, vocabulary]`.
pub fn logits(cuda: &Cuda, output: &DecoderOutput<Cuda>) -> Result<Vec<f32>> {
    let mut ensemble = Ensemble::new(cuda, std::slice::from_ref(output))?;
    let mut all = Vec::new();
    for chunk in ensemble.chunks() {
        let values = ensemble.logits(chunk)?.read(chunk)?;
        all.extend(values.into_iter().map(restore_infinity));
    }
    Ok(all)
}

/// Returns the end token and then the best other tokens: `[hypotheses, 1 + choice.others]`.
pub fn best_tokens(
    cuda: &Cuda,
    members: &[DecoderOutput<Cuda>],
    choice: Choice,
) -> Result<Vec<Candidate>> {
    let mut ensemble = Ensemble::new(cuda, members)?;
    let best = candidate_matrix(cuda, ensemble.rows, 1 + choice.others)?;
    let banned = cuda.pool.upload(choice.banned)?;
    let choice = choice_argument(choice, &banned, ensemble.vocabulary())?;

    for chunk in ensemble.chunks() {
        let logits = ensemble.logits(chunk)?;
        let grid = Grid::block_for_each(chunk.rows);
        let arguments = arguments![
            chunk.span_in(&best),
            logits.f32_span(chunk),
            logits.vocabulary,
            logits.stride(),
            choice.clone(),
        ];
        // SAFETY: each row has its logits and room for its candidates, and the choice stays within
        // the vocabulary.
        unsafe { cuda.launch("best_tokens", grid, arguments) }?;
    }
    read_candidates(&best)
}

/// Samples one token for each hypothesis, with that hypothesis's entry of `draws`.
pub fn draw_tokens(
    cuda: &Cuda,
    members: &[DecoderOutput<Cuda>],
    choice: Choice,
    temperature: f64,
    draws: &[Draw],
) -> Result<Vec<Candidate>> {
    let mut ensemble = Ensemble::new(cuda, members)?;
    assert_eq!(draws.len(), ensemble.rows);
    let drawn = candidate_matrix(cuda, ensemble.rows, 1)?;
    let banned = cuda.pool.upload(choice.banned)?;
    let choice = choice_argument(choice, &banned, ensemble.vocabulary())?;
    let records: Vec<DrawRecord> = draws.iter().map(draw_record).collect();
    let draws = cuda.pool.upload(&records)?;

    for chunk in ensemble.chunks() {
        let logits = ensemble.logits(chunk)?;
        let grid = Grid::block_for_each(chunk.rows);
        let arguments = arguments![
            chunk.span_in(&drawn),
            logits.f32_span(chunk),
            draws.start().after(size_of::<DrawRecord>() * chunk.first),
            logits.vocabulary,
            logits.stride(),
            temperature as f32,
            choice.clone(),
        ];
        // SAFETY: each row has its logits, a draw and room for one candidate, and the choice stays
        // within the vocabulary.
        unsafe { cuda.launch("draw_token", grid, arguments) }?;
    }
    read_candidates(&drawn)
}

/// The three 32-bit fields of `Draw` in `sampling.cuh`.
type DrawRecord = [u32; 3];

fn draw_record(draw: &Draw) -> DrawRecord {
    let unit = draw.unit as f32;
    [
        unit.to_bits(),
        draw.may_end.into(),
        draw.may_continue.into(),
    ]
}

/// Lays a choice out as `Choice` in `best_tokens.cuh`. `banned` holds its banned tokens on the GPU.
fn choice_argument(choice: Choice, banned: &Buffer, vocabulary: usize) -> Result<Argument> {
    assert!((choice.end as usize) < vocabulary);
    Ok(Argument::record(arguments![
        banned.start(),
        choice.banned.len(),
        choice.end,
        choice.others,
        choice.limit.min(vocabulary),
    ]))
}

/// Makes room for `[rows, per_row]` of the kernels' `Candidate`, which is two 32-bit values.
fn candidate_matrix(cuda: &Cuda, rows: usize, per_row: usize) -> Result<Matrix> {
    Matrix::new(&cuda.pool, Element::F32, rows, 2 * per_row)
}

/// Waits for the kernels, and returns what they wrote to a [`candidate_matrix`].
fn read_candidates(matrix: &Matrix) -> Result<Vec<Candidate>> {
    let values = matrix.read()?;
    let (pairs, _) = values.as_chunks::<2>();
    let candidates = pairs.iter().map(|&[token, log_prob]| Candidate {
        token: token.to_bits(),
        log_prob: restore_infinity(log_prob),
    });
    Ok(candidates.collect())
}

/// The output layers of one or more models, which give one row of logits for each hypothesis.
struct Ensemble<'a> {
    cuda: &'a Cuda,
    members: &'a [DecoderOutput<'a, Cuda>],
    /// The number of hypotheses.
    rows: usize,
    /// Each member in turn writes its logits here.
    member_logits: Logits,
    /// The logarithms of the members' summed probabilities, if there is more than one member.
    log_sums: Option<Logits>,
}

impl<'a> Ensemble<'a> {
    fn new(cuda: &'a Cuda, members: &'a [DecoderOutput<'a, Cuda>]) -> Result<Self> {
        let rows = members[0].hidden.rows();
        let vocabulary = members[0].layer.weight.rows;
        let member_logits = Logits::new(cuda, rows, vocabulary, Element::F32)?;
        let log_sums = if members.len() > 1 {
            Some(Logits::new(cuda, rows, vocabulary, Element::F32)?)
        } else {
            None
        };
        Ok(Self {
            cuda,
            members,
            rows,
            member_logits,
            log_sums,
        })
    }

    fn vocabulary(&self) -> usize {
        self.member_logits.vocabulary
    }

    fn chunks(&self) -> impl Iterator<Item = Chunk> + use<> {
        self.member_logits.chunks(self.rows)
    }

    /// Computes logits for one chunk, whose softmax is the mean of the members' probabilities.
    fn logits(&mut self, chunk: Chunk) -> Result<&Logits> {
        let cuda = self.cuda;
        let logits = &mut self.member_logits;
        for (index, member) in self.members.iter().enumerate() {
            logits.compute(cuda, member.weights, member.layer, member.hidden, chunk)?;
            if let Some(shortlisted) = &member.shortlisted {
                keep_listed(cuda, shortlisted, logits, chunk)?;
            }
            let Some(log_sums) = &self.log_sums else {
                continue;
            };
            let grid = Grid::block_for_each(chunk.rows);
            let is_first = index == 0;
            let arguments = arguments![
                log_sums.f32_span(chunk).updated(),
                logits.f32_span(chunk),
                logits.vocabulary,
                logits.stride(),
                is_first,
            ];
            // SAFETY: both have the chunk's rows, with the same vocabulary and stride.
            unsafe { cuda.launch("add_probabilities", grid, arguments) }?;
        }
        Ok(self.log_sums.as_ref().unwrap_or(logits))
    }
}

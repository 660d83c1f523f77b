//! The output layer in decoding, for only the tokens on each sentence's shortlist.
//!
//! When a search starts, the weights of the listed tokens are copied together. One matmul then gives
//! every hypothesis the logits of the common tokens, and a small one for each sentence adds its own.

use std::ops::Range;

use super::kernel::Start;
use super::matmul::{Finish, Matmul};
use super::memory::Matrix;
use super::packing::PackedWeight;
use super::{Cpu, best_tokens};
use crate::{Candidate, Choice, DecoderOutput, Linear, Shortlisted, TokenLists, Weights};

/// The shortlists of a batch of sentences.
pub struct Shortlists {
    common: List,
    by_sentence: Vec<List>,
}

/// Some tokens in ascending order, and the output layer's parameters for them.
struct List {
    tokens: Vec<u32>,
    table: PackedWeight,
    bias: Option<Vec<f32>>,
}

impl Shortlists {
    /// Copies the rows of the output `layer` that the `lists` need.
    pub(super) fn gather(weights: &Weights<Cpu>, layer: Linear, lists: &TokenLists) -> Self {
        let whole_table = &weights.packed[&layer.weight.offset];
        let gather_bias = |tokens: &[u32]| {
            let bias = &weights.values[layer.bias?.range()];
            Some(tokens.iter().map(|&token| bias[token as usize]).collect())
        };
        let list = |tokens: &Vec<u32>| List {
            tokens: tokens.clone(),
            table: whole_table.gather(tokens),
            bias: gather_bias(tokens),
        };
        Self {
            common: list(&lists.common),
            by_sentence: lists.by_sentence.iter().map(list).collect(),
        }
    }

    /// Returns how many tokens one sentence may use.
    fn length(&self, sentence: u32) -> usize {
        self.common.tokens.len() + self.by_sentence[sentence as usize].tokens.len()
    }

    /// Returns the token that has a column of one sentence's logits.
    fn token(&self, sentence: u32, column: usize) -> u32 {
        match column.checked_sub(self.common.tokens.len()) {
            None => self.common.tokens[column],
            Some(index) => self.by_sentence[sentence as usize].tokens[index],
        }
    }
}

/// Returns a matrix in which each row starts with the logits of the common tokens, followed by those
/// of its sentence's own.
fn listed_logits(cpu: &Cpu, hidden: &Matrix, shortlisted: &Shortlisted<Cpu>) -> Matrix {
    let Shortlisted { lists, sentences } = *shortlisted;
    let longest = sentences
        .iter()
        .map(|&sentence| lists.length(sentence))
        .max();
    // The pool sorts its buffers by width, so there should be few widths. Rows whose length is a
    // power of two would compete for the same cache sets.
    let width = longest.unwrap_or(0).next_power_of_two() + 16;
    let mut logits = cpu.pool.matrix(hidden.rows, width);

    let mut write = |list: &List, rows: Range<usize>, first_column: usize| {
        if list.tokens.is_empty() {
            return;
        }
        let columns = first_column..first_column + list.tokens.len();
        let input = hidden.view().rows(rows.clone());
        let bias = list.bias.as_deref().map_or(Start::Zero, Start::Bias);
        let matmul = Matmul::new(input, list.table.operand(), bias, Finish::Keep);
        matmul.write(cpu, logits.view_mut().block(rows, columns));
    };
    write(&lists.common, 0..hidden.rows, 0);
    let mut first_row = 0;
    for run in sentences.chunk_by(PartialEq::eq) {
        let rows = first_row..first_row + run.len();
        first_row = rows.end;
        write(
            &lists.by_sentence[run[0] as usize],
            rows,
            lists.common.tokens.len(),
        );
    }
    logits
}

/// Returns the end token and then the best other listed tokens: `[rows, 1 + choice.others]`.
pub fn best_tokens(
    cpu: &Cpu,
    hidden: &Matrix,
    shortlisted: &Shortlisted<Cpu>,
    choice: Choice,
) -> Vec<Candidate> {
    let Shortlisted { lists, sentences } = *shortlisted;
    let logits = listed_logits(cpu, hidden, shortlisted);
    let end_column = lists.common.tokens.binary_search(&choice.end);
    // The lists hold only tokens that are offered.
    let among_columns = Choice {
        end: end_column.expect("the end token is a common one") as u32,
        others: choice.others,
        limit: usize::MAX,
        banned: &[],
    };

    let mut best = Vec::with_capacity(hidden.rows * (1 + choice.others));
    for (row, &sentence) in sentences.iter().enumerate() {
        let listed = &logits.view().row(row)[..lists.length(sentence)];
        let first = best.len();
        best_tokens::push_best_of_row(cpu, listed, among_columns, &mut best);
        for candidate in &mut best[first..] {
            candidate.token = lists.token(sentence, candidate.token as usize);
        }
    }
    best
}

/// Returns `[rows, vocabulary]`, with negative infinity for each token that is not listed.
pub fn logits(cpu: &Cpu, output: &DecoderOutput<Cpu>, shortlisted: &Shortlisted<Cpu>) -> Vec<f32> {
    let Shortlisted { lists, sentences } = *shortlisted;
    let listed = listed_logits(cpu, output.hidden, shortlisted);
    let vocabulary = output.layer.weight.rows;
    let mut all = vec![f32::NEG_INFINITY; listed.rows * vocabulary];
    for (row, (logits, &sentence)) in all.chunks_mut(vocabulary).zip(sentences).enumerate() {
        for column in 0..lists.length(sentence) {
            logits[lists.token(sentence, column) as usize] = listed.view().row(row)[column];
        }
    }
    all
}

//! The output layer, with its loss and its best tokens.

use std::cmp::Ordering;

use candle_core::{Device, Result, Tensor};

use super::linear;
use crate::{Candidate, Choice, DecoderOutput, Linear, Loss, Portable, TokenLists, TokenLoss};

/// The fields of a [`TokenLoss`], each as `[tokens]`.
pub struct Losses {
    pub smoothed: Tensor,
    pub nll: Tensor,
}

/// Returns `[sentences, vocabulary]`: zero for each listed token, and else negative infinity.
pub fn shortlist_masks(vocabulary: usize, lists: &TokenLists, device: &Device) -> Result<Tensor> {
    let sentences = lists.by_sentence.len();
    let mut masks = vec![f32::NEG_INFINITY; sentences * vocabulary];
    for (sentence, mask) in masks.chunks_mut(vocabulary).enumerate() {
        for token in lists.of_sentence(sentence) {
            mask[token] = 0.0;
        }
    }
    Tensor::from_vec(masks, (sentences, vocabulary), device)
}

/// Returns a decoder's logits, with negative infinity for those that a shortlist leaves out.
pub fn listed_logits(output: &DecoderOutput<Portable>) -> Result<Tensor> {
    let all = linear::forward(&output.weights.values, output.layer, output.hidden)?;
    let Some(shortlisted) = &output.shortlisted else {
        return Ok(all);
    };
    let sentences = Tensor::new(shortlisted.sentences, all.device())?;
    all + shortlisted.lists.index_select(&sentences, 0)?
}

/// Returns the log-softmax of the logits, `[tokens, vocabulary]`.
pub fn log_probs(parameters: &Tensor, layer: Linear, hidden: &Tensor) -> Result<Tensor> {
    candle_nn::ops::log_softmax(&linear::forward(parameters, layer, hidden)?, 1)
}

/// Returns the targets as `[tokens, 1]`, on the device of `beside`.
fn target_column(loss: Loss, beside: &Tensor) -> Result<Tensor> {
    Tensor::new(loss.targets, beside.device())?.unsqueeze(1)
}

/// Returns the losses of `log_probs`, which is `[tokens, vocabulary]`.
pub fn losses(log_probs: &Tensor, loss: Loss) -> Result<Losses> {
    let targets = target_column(loss, log_probs)?;
    let nll = log_probs.gather(&targets, 1)?.squeeze(1)?.neg()?;
    let smoothing = f64::from(loss.smoothing);
    let mut smoothed = ((&nll * (1.0 - smoothing))? - log_probs.mean(1)? * smoothing)?;
    if let Some(alpha) = loss.r_drop {
        let penalties = divergences(log_probs)? * f64::from(alpha / 2.0);
        smoothed = (smoothed + penalties?.squeeze(1))?;
    }
    Ok(Losses { smoothed, nll })
}

/// Exchanges the two halves of the rows, so that each row of R-Drop gets its copy's values.
fn of_copies(values: &Tensor) -> Result<Tensor> {
    let half = values.dim(0)? / 2;
    let originals = values.narrow(0, 0, half)?;
    let copies = values.narrow(0, half, half)?;
    Tensor::cat(&[copies, originals], 0)
}

/// Returns `KL(row ‖ its copy)` as `[tokens, 1]`.
fn divergences(log_probs: &Tensor) -> Result<Tensor> {
    let log_ratios = (log_probs - of_copies(log_probs)?)?;
    (log_probs.exp()? * log_ratios)?.sum_keepdim(1)
}

/// Returns the gradient of the logits for the sum of all [`divergences`].
fn divergences_backward(log_probs: &Tensor) -> Result<Tensor> {
    let probabilities = log_probs.exp()?;
    let log_ratios = (log_probs - of_copies(log_probs)?)?;
    let centred = log_ratios.broadcast_sub(&divergences(log_probs)?)?;
    let of_own_divergence = (&probabilities * centred)?;
    let of_copys_divergence = (&probabilities - of_copies(&probabilities)?)?;
    of_own_divergence + of_copys_divergence
}

/// Returns the [`losses`] in the host's memory.
pub fn token_losses(log_probs: &Tensor, loss: Loss) -> Result<Vec<TokenLoss>> {
    let Losses { smoothed, nll } = losses(log_probs, loss)?;
    let pairs = smoothed.to_vec1()?.into_iter().zip(nll.to_vec1()?);
    Ok(pairs
        .map(|(smoothed, nll)| TokenLoss { smoothed, nll })
        .collect())
}

/// Adds to the layer's gradients, and returns the losses and the gradient of `hidden`. It rounds
/// nothing.
pub fn loss_backward(
    parameters: &Tensor,
    gradients: Option<&Tensor>,
    loss: Loss,
    hidden: &Tensor,
    scale: f32,
) -> Result<(Vec<TokenLoss>, Tensor)> {
    let log_probs = log_probs(parameters, loss.layer, hidden)?;

    // The gradient of the logits is the softmax less the smoothed target, which has a uniform part
    // and a peak.
    let uniform_part = f64::from(loss.smoothing) / loss.layer.weight.rows as f64;
    let less_uniform = (log_probs.exp()? - uniform_part)?;
    let shape = (loss.targets.len(), 1);
    let negated_peaks = Tensor::full(loss.smoothing - 1.0, shape, hidden.device())?.contiguous()?;
    let targets = target_column(loss, hidden)?;
    let mut d_logits = less_uniform.scatter_add(&targets, &negated_peaks, 1)?;
    if let Some(alpha) = loss.r_drop {
        d_logits = (d_logits + divergences_backward(&log_probs)? * f64::from(alpha / 2.0))?;
    }
    let d_logits = (d_logits * f64::from(scale))?;

    if let Some(gradients) = gradients {
        linear::weight_backward(gradients, loss.layer, hidden, &d_logits)?;
    }
    let losses = token_losses(&log_probs, loss)?;
    let d_hidden = linear::input_backward(parameters, loss.layer, &d_logits, None)?;
    Ok((losses, d_hidden))
}

/// Returns the end token and then the best others, for each row of `logits`, which is
/// `[hypotheses, vocabulary]`.
pub fn best_tokens(logits: &Tensor, choice: Choice) -> Result<Vec<Candidate>> {
    let log_probs = candle_nn::ops::log_softmax(logits, 1)?;
    let mut best = Vec::new();
    for row in log_probs.to_vec2::<f32>()? {
        best.push(candidate(&row, choice.end));
        best.extend(best_others(&row, choice));
    }
    Ok(best)
}

fn best_others(log_probs: &[f32], choice: Choice) -> Vec<Candidate> {
    let mut others: Vec<_> = (0..choice.limit as u32)
        .filter(|token| *token != choice.end && !choice.banned.contains(token))
        .map(|token| candidate(log_probs, token))
        .collect();
    if others.len() > choice.others {
        others.select_nth_unstable_by(choice.others, better_first);
        others.truncate(choice.others);
    }
    others.sort_by(better_first);
    let filler = Candidate {
        token: choice.end,
        log_prob: f32::NEG_INFINITY,
    };
    others.resize(choice.others, filler);
    others
}

fn candidate(log_probs: &[f32], token: u32) -> Candidate {
    Candidate {
        token,
        log_prob: log_probs[token as usize],
    }
}

/// Orders by falling probability, and equally likely tokens by their ids.
fn better_first(one: &Candidate, other: &Candidate) -> Ordering {
    let by_probability = other.log_prob.total_cmp(&one.log_prob);
    by_probability.then(one.token.cmp(&other.token))
}

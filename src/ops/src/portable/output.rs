use candle_core::Tensor;

use super::{CandleResult as Result, accumulate, parameter};
use crate::{Candidate, Choice, Loss, ParameterRange, TokenLoss};

/// `[tokens, vocabulary]`
pub fn log_probs(parameters: &Tensor, table: ParameterRange, hidden: &Tensor) -> Result<Tensor> {
    candle_nn::ops::log_softmax(&hidden.matmul(&parameter(parameters, table)?.t()?)?, 1)
}

fn targets(loss: Loss, beside: &Tensor) -> Result<Tensor> {
    Tensor::new(loss.targets, beside.device())?.unsqueeze(1)
}

/// The smoothed and the plain losses, each `[tokens]`.
pub fn losses(log_probs: &Tensor, loss: Loss) -> Result<(Tensor, Tensor)> {
    let nll = log_probs
        .gather(&targets(loss, log_probs)?, 1)?
        .squeeze(1)?
        .neg()?;
    let smoothing = f64::from(loss.smoothing);
    Ok((
        ((&nll * (1.0 - smoothing))? - log_probs.mean(1)? * smoothing)?,
        nll,
    ))
}

pub fn token_losses(log_probs: &Tensor, loss: Loss) -> Result<Vec<TokenLoss>> {
    let (smoothed, nll) = losses(log_probs, loss)?;
    Ok(smoothed
        .to_vec1()?
        .into_iter()
        .zip(nll.to_vec1()?)
        .map(|(smoothed, nll)| TokenLoss { smoothed, nll })
        .collect())
}

pub fn loss_backward(
    parameters: &Tensor,
    gradients: &Tensor,
    loss: Loss,
    hidden: &Tensor,
    scale: f32,
) -> Result<(Vec<TokenLoss>, Tensor)> {
    let log_probs = log_probs(parameters, loss.table, hidden)?;
    let spread = (log_probs.exp()? - f64::from(loss.smoothing) / loss.table.rows as f64)?;
    let at_targets = Tensor::full(
        loss.smoothing - 1.0,
        (loss.targets.len(), 1),
        hidden.device(),
    )?
    .contiguous()?;
    let d_logits =
        (spread.scatter_add(&targets(loss, hidden)?, &at_targets, 1)? * f64::from(scale))?;
    accumulate(gradients, loss.table, &d_logits.t()?.matmul(hidden)?)?;
    Ok((
        token_losses(&log_probs, loss)?,
        d_logits.matmul(&parameter(parameters, loss.table)?)?,
    ))
}

pub fn best_tokens(log_probs: &Tensor, choice: Choice) -> Result<Vec<Candidate>> {
    let mut best = Vec::new();
    for row in log_probs.to_vec2::<f32>()? {
        let candidate = |token: u32| Candidate {
            token,
            log_prob: row[token as usize],
        };
        let offered = (0..choice.limit as u32)
            .filter(|token| *token != choice.end && !choice.banned.contains(token));
        let mut others: Vec<_> = offered.map(candidate).collect();
        let order = |a: &Candidate, b: &Candidate| {
            b.log_prob
                .total_cmp(&a.log_prob)
                .then(a.token.cmp(&b.token))
        };
        if others.len() > choice.others {
            others.select_nth_unstable_by(choice.others, order);
            others.truncate(choice.others);
        }
        others.sort_by(order);
        others.resize(
            choice.others,
            Candidate {
                token: choice.end,
                log_prob: f32::NEG_INFINITY,
            },
        );
        best.push(candidate(choice.end));
        best.extend(others);
    }
    Ok(best)
}

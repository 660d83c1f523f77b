//! The check of ensembles and sampling.

use pipe_messages::Result;

use crate::check::{Bench, Case, Finding};
use crate::{Backend, Candidate, Choice, DecoderOutput, Draw, Linear, ParameterRange};

/// Two models of different widths that share a vocabulary.
#[derive(Debug)]
pub struct EnsembleCase {
    pub vocabulary: usize,
}

impl EnsembleCase {
    pub const VOCABULARIES: [usize; 3] = [701, 64, 5];

    const WIDTHS: [usize; 2] = [8, 5];

    const DRAWS: [Draw; 5] = [
        Draw {
            unit: 0.13,
            may_end: true,
            may_continue: true,
        },
        Draw {
            unit: 0.97,
            may_end: false,
            may_continue: true,
        },
        Draw {
            unit: 0.42,
            may_end: true,
            may_continue: false,
        },
        Draw {
            unit: 0.58,
            may_end: true,
            may_continue: true,
        },
        Draw {
            unit: 0.31,
            may_end: false,
            may_continue: true,
        },
    ];
}

impl Case for EnsembleCase {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let mut models = Vec::new();
        for (seed, width) in (1..).zip(Self::WIDTHS) {
            let table = ParameterRange {
                offset: 0,
                rows: self.vocabulary,
                columns: width,
            };
            let values = bench.draw(seed, table.range().end, 0.7);
            let weights = bench.weights(&values, &[table])?;
            let hidden = bench.matrix(seed + 10, Self::DRAWS.len(), width)?;
            models.push((weights, table, hidden));
        }
        let members: Vec<_> = models
            .iter()
            .map(|(weights, table, hidden)| DecoderOutput {
                weights,
                layer: Linear::unbiased(*table),
                hidden,
                shortlisted: None,
            })
            .collect();
        let choice = Choice {
            end: 2,
            others: 4,
            limit: self.vocabulary - 1,
            banned: &[0, 1],
        };

        let best = bench.backend.best_of_ensemble(&members, choice)?;
        let drawn = bench
            .backend
            .draw_tokens(&members[..1], choice, 0.8, &Self::DRAWS)?;
        let mut findings = Vec::new();
        findings.extend(tokens_and_log_probs("add_probabilities", &best));
        findings.extend(tokens_and_log_probs("draw_token", &drawn));
        Ok(findings)
    }
}

fn tokens_and_log_probs(kernel: &'static str, candidates: &[Candidate]) -> [Finding; 2] {
    let tokens = candidates.iter().map(|candidate| candidate.token as f32);
    let log_probs = candidates
        .iter()
        .map(|candidate| candidate.log_prob.clamp(-30.0, 1.0));
    [tokens.collect(), log_probs.collect()].map(|values| Finding {
        kernel,
        values,
        rounded: false,
    })
}

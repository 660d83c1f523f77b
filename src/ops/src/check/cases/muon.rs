//! The check of Muon.

use pipe_messages::Result;

use super::inputs::tensor_at;
use crate::check::{Bench, Case, Finding, random};
use crate::{Backend, MuonBuffers, MuonMatrix, OptimiserStep};

/// Two clipped updates of a tall and a wide matrix, with a gap between them that must stay as it is.
#[derive(Debug)]
pub struct MuonCase {
    /// The longer side of both matrices, and the shorter one.
    pub shape: [usize; 2],
}

impl MuonCase {
    pub const SHAPES: [[usize; 2]; 3] = [[53, 19], [96, 32], [520, 136]];
    const GAP: usize = 8;
}

impl Case for MuonCase {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let backend = bench.backend;
        let [longer, shorter] = self.shape;
        let size = longer * shorter;
        let tall = MuonMatrix {
            location: tensor_at(0, longer, shorter),
            first_moment: 0,
        };
        let wide = MuonMatrix {
            location: tensor_at(size + Self::GAP, shorter, longer),
            first_moment: size,
        };
        let whole = tensor_at(0, 1, 2 * size + Self::GAP);

        // The tolerance follows the size of the values. In bf16 the iterations magnify their own
        // rounding to a tenth of a change, so the values are several times as large as their changes.
        let mut values = bench.buffer(&bench.draw(0, whole.columns, 0.3))?;
        let mut momenta = backend.zeros(2 * size)?;
        let mut findings = Vec::new();
        for update in 1..=2 {
            let mut gradients = bench.buffer(&random(update, whole.columns))?;
            let norm = backend.norm(&gradients)?;
            let step = OptimiserStep {
                clip_norm: Some(10.0 * update as f64),
                weight_decay: 2.0,
                ..OptimiserStep::adam(0.1, update)
            };
            let buffers = MuonBuffers {
                values: &mut values,
                gradients: &mut gradients,
                momenta: &mut momenta,
            };
            backend.muon(step, &[tall, wide], &norm, buffers)?;
            let all_momenta = tensor_at(0, 2, size);
            findings.push(bench.found_in("muon_momentum", &momenta, all_momenta, false)?);
            findings.push(bench.found_in("muon_normalise", &gradients, whole, false)?);
            findings.push(bench.found_in("muon_step", &values, whole, true)?);
        }
        Ok(findings)
    }
}

//! Divides the trained parameters between Muon and Adam.

use std::ops::Range;

use pipe_ops::{MuonMatrix, Optimiser};

use crate::freezing::Freezing;
use crate::layout::Layout;

/// Which rule changes each trained parameter. Both lists are in ascending order.
pub struct Assignment {
    pub muon: Vec<MuonMatrix>,
    pub adam: Vec<AdamPart>,
}

/// Neighbouring parameters that Adam changes in one pass.
pub struct AdamPart {
    pub values: Range<usize>,
    /// Where they start among the moments.
    pub first_moment: usize,
}

impl Assignment {
    /// Muon gets the matrices of the layers, with each projection on its own. It suits neither
    /// embeddings nor the output layer, whose rows are independent of each other.
    pub fn new(optimiser: Optimiser, layout: &Layout, freezing: &Freezing) -> Self {
        let mut assignment = Self {
            muon: Vec::new(),
            adam: Vec::new(),
        };
        let mut first_moment = 0;
        for tensor in &layout.tensors {
            let location = tensor.location;
            if !freezing.trains(location) {
                continue;
            }
            let is_in_layer = layout.layers().contains(&location.offset);
            if optimiser == Optimiser::Muon && is_in_layer && tensor.shape.len() == 2 {
                assignment.muon.push(MuonMatrix {
                    location,
                    first_moment,
                });
            } else {
                assignment.add_to_adam(location.range(), first_moment);
            }
            first_moment += location.range().len();
        }
        assignment
    }

    fn add_to_adam(&mut self, values: Range<usize>, first_moment: usize) {
        match self.adam.last_mut() {
            Some(last) if last.values.end == values.start => last.values.end = values.end,
            _ => self.adam.push(AdamPart {
                values,
                first_moment,
            }),
        }
    }
}

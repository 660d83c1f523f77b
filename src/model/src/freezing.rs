//! Which parameters a training changes, and which it leaves alone.

use std::ops::Range;

use pipe_messages::{Error, Result};
use pipe_ops::{Linear, Norm, ParameterRange};

use crate::config::Config;
use crate::layers::{Embeddings, FinalNorm};
use crate::layout::{Layout, SHARED_TABLE};
use crate::parameters::Tensor;

/// Ranges of the parameters, in ascending order. Together they cover the whole model.
pub struct Freezing {
    pub trained: Vec<Range<usize>>,
    pub frozen: Vec<Range<usize>>,
}

impl Freezing {
    /// Returns whether any parameter in `range` is trained.
    pub fn trains_any(&self, range: Range<usize>) -> bool {
        let overlaps =
            |trained: &Range<usize>| trained.start < range.end && range.start < trained.end;
        self.trained.iter().any(overlaps)
    }

    /// Returns whether a tensor, or one of several that run as one, is trained.
    pub fn trains(&self, tensor: ParameterRange) -> bool {
        self.trains_any(tensor.range())
    }

    /// Returns whether a linear layer's weight or its bias is trained.
    pub fn trains_linear(&self, layer: Linear) -> bool {
        self.trains(layer.weight) || self.trains(layer.bias)
    }

    /// Returns the lowest of one side's `layers` that a backward pass must come down to, if any.
    pub fn lowest_trained_layer(
        &self,
        embeddings: &Embeddings,
        layers: impl Iterator<Item = Range<usize>>,
        final_norm: &FinalNorm,
    ) -> Option<usize> {
        if embeddings.is_trained(self) {
            return Some(0);
        }
        // The final norm counts as a layer above all others.
        let norm_range = |norm: Norm| norm.gain.offset..norm.bias.range().end;
        let mut ranges = layers.chain(final_norm.norm.map(norm_range));
        ranges.position(|range| self.trains_any(range))
    }
}

impl Layout {
    /// Divides the parameters by whether they lie in one of the `parts`, such as
    /// `encoder.layers.0`.
    ///
    /// It is an error if a part has no tensor, or if nothing is left to train.
    pub fn freeze(&self, parts: &[String]) -> Result<Freezing> {
        for part in parts {
            if !self.tensors.iter().any(|tensor| lies_in(tensor, part)) {
                let message = format!("there is no part {part:?} to freeze in this model");
                let remedy = "name embeddings, encoder, decoder, or the start of a tensor's name, \
                              such as encoder.layers.0";
                return Err(Error::usage(message).remedy(remedy));
            }
        }

        let is_frozen = |tensor: &Tensor| parts.iter().any(|part| lies_in(tensor, part));
        let mut trained = Vec::new();
        let mut frozen = Vec::new();
        for run in self
            .tensors
            .chunk_by(|one, next| is_frozen(one) == is_frozen(next))
        {
            let first = &run[0];
            let last = &run[run.len() - 1];
            let range = first.location.offset..last.location.range().end;
            if is_frozen(first) {
                frozen.push(range);
            } else {
                trained.push(range);
            }
        }
        if trained.is_empty() {
            return Err(Error::usage(
                "with all of it frozen, nothing is left to train",
            ));
        }
        Ok(Freezing { trained, frozen })
    }
}

/// Returns whether `part` is the tensor's name, or that name up to one of its dots.
fn lies_in(tensor: &Tensor, part: &str) -> bool {
    let prefix = if part == "embeddings" {
        SHARED_TABLE
    } else {
        part
    };
    let rest = tensor.name.strip_prefix(prefix);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Config {
    /// Checks that such a model has all the `parts` to freeze, and something left to train.
    pub fn check_frozen(&self, parts: &[String]) -> Result<()> {
        Layout::new(self).freeze(parts)?;
        Ok(())
    }
}

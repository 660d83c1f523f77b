//! Which parameters a training changes, and which it leaves alone.

use std::ops::Range;

use pipe_messages::{Error, Result};
use pipe_ops::{Linear, Norm, ParameterRange};

use crate::config::Config;
use crate::layers::{Attention, Embeddings, FinalNorm};
use crate::layout::{Layout, OUTPUT_LAYER, SHARED_TABLE};
use crate::parameters::Tensor;

/// Which parameters are trained. Each list of ranges is in ascending order.
pub struct Freezing {
    pub trained: Vec<Range<usize>>,
    /// The frozen parameters to whose gradients a backward pass may still add, so that those must
    /// be cleared. The other frozen gradients are never touched, and on the CPU take no memory.
    pub stray: Vec<Range<usize>>,
    /// The trained tensors, placed one after another, as Adam's moments hold them.
    pub moment_tensors: Vec<Tensor>,
}

impl Freezing {
    /// Returns the number of trained parameters.
    pub fn trained_count(&self) -> usize {
        self.trained.iter().map(Range::len).sum()
    }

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
        self.trains(layer.weight) || layer.bias.is_some_and(|bias| self.trains(bias))
    }

    /// Returns the lowest of one side's `layers` that a backward pass must come down to, if any.
    pub fn lowest_trained_layer(
        &self,
        embeddings: &Embeddings,
        first_attention: &Attention,
        layers: impl Iterator<Item = Range<usize>>,
        final_norm: &FinalNorm,
    ) -> Option<usize> {
        let positions = first_attention.relative_positions.as_ref();
        let trains_positions = positions.is_some_and(|positions| self.trains(positions.table));
        if trains_positions || embeddings.is_trained(self) {
            return Some(0);
        }
        // The final norm counts as a layer above all others.
        let mut ranges = layers.chain(final_norm.norm.map(Norm::parameters));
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
        let (frozen, mut moment_tensors): (Vec<_>, Vec<_>) =
            self.tensors.iter().cloned().partition(is_frozen);
        if moment_tensors.is_empty() {
            return Err(Error::usage(
                "with all of it frozen, nothing is left to train",
            ));
        }
        let trained = joined_ranges(&moment_tensors);
        let mut offset = 0;
        for tensor in &mut moment_tensors {
            tensor.location.offset = offset;
            offset = tensor.location.range().end;
        }

        let mut freezing = Freezing {
            trained,
            stray: Vec::new(),
            moment_tensors,
        };
        let mut skipped_layers = self.linears.clone();
        skipped_layers.retain(|layer| !freezing.trains_linear(*layer));
        let may_get_gradient = |tensor: &&Tensor| {
            let holds_it = |layer: &Linear| layer.weight.range().contains(&tensor.location.offset);
            !skipped_layers.iter().any(holds_it)
        };
        freezing.stray = joined_ranges(frozen.iter().filter(may_get_gradient));
        Ok(freezing)
    }
}

/// Returns where the `tensors` lie. Neighbours share a range.
fn joined_ranges<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for tensor in tensors {
        let range = tensor.location.range();
        match ranges.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => ranges.push(range),
        }
    }
    ranges
}

/// Returns whether `part` is the tensor's name, or that name up to one of its dots.
fn lies_in(tensor: &Tensor, part: &str) -> bool {
    if part == "embeddings" {
        return lies_in(tensor, SHARED_TABLE) || lies_in(tensor, OUTPUT_LAYER);
    }
    let rest = tensor.name.strip_prefix(part);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Config {
    /// Returns how many parameters are trained if the `parts` are frozen.
    ///
    /// It is an error if such a model lacks one of the parts, or has nothing left to train.
    pub fn trained_parameters(&self, parts: &[String]) -> Result<usize> {
        Ok(Layout::new(self).freeze(parts)?.trained_count())
    }
}

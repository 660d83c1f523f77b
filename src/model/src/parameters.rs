//! The named tensors of a model: where each lies among the parameters, and its first values.

use pipe_hash::Random;
use pipe_ops::{Linear, Norm, ParameterRange};

use crate::{Config, NormKind};

/// One tensor of a model, as it is stored in a weights file.
#[derive(Clone)]
pub struct Tensor {
    pub name: String,
    /// `[rows, columns]` for a matrix, and `[length]` for a vector.
    pub shape: Vec<usize>,
    pub location: ParameterRange,
    initialiser: Initialiser,
}

/// How a tensor's values are drawn before training.
#[derive(Clone, Copy)]
enum Initialiser {
    Constant(f32),
    /// Glorot's uniform distribution, with its bounds multiplied by `gain`.
    Glorot {
        gain: f64,
    },
    /// A normal distribution whose variance is one over the width.
    Embedding,
}

impl Tensor {
    /// Writes the tensor's first `values`. They depend on the seed and the tensor's name alone.
    pub fn initialise(&self, seed: u64, values: &mut [f32]) {
        let mut key = vec![seed];
        key.extend(self.name.bytes().map(u64::from));
        let mut random = Random::keyed(&key);
        let ParameterRange { rows, columns, .. } = self.location;
        match self.initialiser {
            Initialiser::Constant(value) => values.fill(value),
            Initialiser::Glorot { gain } => {
                let bound = gain * (6.0 / (rows + columns) as f64).sqrt();
                values.fill_with(|| (bound * (2.0 * random.unit() - 1.0)) as f32);
            }
            Initialiser::Embedding => {
                let root_of_width = (columns as f64).sqrt();
                values.fill_with(|| (random.normal() / root_of_width) as f32);
            }
        }
    }
}

/// A linear layer that has tensors of its own in a file, but may share a matmul with others.
pub struct Projection {
    pub name: String,
    pub outputs: usize,
}

/// Collects a model's tensors as its layers ask for them, and places each after the last.
///
/// Sums over all parameters follow that order, so changing it changes the bits of a training.
pub struct ParameterList<'a> {
    config: &'a Config,
    pub tensors: Vec<Tensor>,
    /// The linear layers, whose weights a back end packs.
    pub linears: Vec<Linear>,
}

impl<'a> ParameterList<'a> {
    /// Starts an empty list. The `config` decides which biases its layers get.
    pub fn new(config: &'a Config) -> Self {
        Self {
            config,
            tensors: Vec::new(),
            linears: Vec::new(),
        }
    }

    /// Returns the number of parameters so far, which is the offset of the next one.
    pub fn length(&self) -> usize {
        let last = self.tensors.last();
        last.map_or(0, |tensor| tensor.location.range().end)
    }

    /// Adds a table of embeddings, `[rows, width]`.
    pub fn embedding(&mut self, name: &str, rows: usize, width: usize) -> ParameterRange {
        self.matrix(
            format!("{name}.weight"),
            rows,
            width,
            Initialiser::Embedding,
        )
    }

    /// Adds a linear layer from `inputs` to `outputs` columns.
    pub fn linear(&mut self, name: String, inputs: usize, outputs: usize) -> Linear {
        self.fused_linear(&[Projection { name, outputs }], inputs, 1.0)
    }

    /// Adds `projections` of one input that run as one matmul, with their outputs side by side.
    ///
    /// `gain` scales the first values of their weights.
    pub fn fused_linear(&mut self, projections: &[Projection], inputs: usize, gain: f64) -> Linear {
        let all_outputs = projections.iter().map(|part| part.outputs).sum();

        let weight = self.next_location(all_outputs, inputs);
        for Projection { name, outputs } in projections {
            self.matrix(
                format!("{name}.weight"),
                *outputs,
                inputs,
                Initialiser::Glorot { gain },
            );
        }

        let mut layer = Linear::unbiased(weight);
        if self.config.biases != Some(false) {
            layer.bias = Some(self.next_location(1, all_outputs));
            for Projection { name, outputs } in projections {
                self.bias(name, *outputs);
            }
        }
        self.linears.push(layer);
        layer
    }

    /// Adds the gain of a norm, and its bias unless it is an RMS norm.
    pub fn norm(&mut self, name: &str) -> Norm {
        let width = self.config.d_model;
        let gain = self.vector(format!("{name}.weight"), width, 1.0);
        let has_bias = self.config.norm != Some(NormKind::Rms);
        Norm {
            gain,
            bias: has_bias.then(|| self.bias(name, width)),
            epsilon: self.config.epsilon() as f32,
        }
    }

    /// Adds the bias of the layer `name`.
    pub fn bias(&mut self, name: &str, length: usize) -> ParameterRange {
        self.vector(format!("{name}.bias"), length, 0.0)
    }

    fn matrix(
        &mut self,
        name: String,
        rows: usize,
        columns: usize,
        initialiser: Initialiser,
    ) -> ParameterRange {
        let location = self.next_location(rows, columns);
        self.tensors.push(Tensor {
            name,
            shape: vec![rows, columns],
            location,
            initialiser,
        });
        location
    }

    fn vector(&mut self, name: String, length: usize, first_value: f32) -> ParameterRange {
        let location = self.next_location(1, length);
        self.tensors.push(Tensor {
            name,
            shape: vec![length],
            location,
            initialiser: Initialiser::Constant(first_value),
        });
        location
    }

    fn next_location(&self, rows: usize, columns: usize) -> ParameterRange {
        ParameterRange {
            offset: self.length(),
            rows,
            columns,
        }
    }
}

/// Pairs each of the `tensors` with its own part of `values`, which they fill in order.
pub fn split<'t, 'v>(
    tensors: &'t [Tensor],
    mut values: &'v mut [f32],
) -> Vec<(&'t Tensor, &'v mut [f32])> {
    let mut parts = Vec::new();
    for tensor in tensors {
        let (own, rest) = values.split_at_mut(tensor.location.range().len());
        parts.push((tensor, own));
        values = rest;
    }
    parts
}

//! Where each tensor lies in the one flat vector of parameters, and how it starts.

use std::ops::Range;

use pipe_hash::Random;
use pipe_messages::{Error, Result};
use pipe_ops::{Embedding, Heads, Linear, Norm, ParameterRange};
use rayon::prelude::*;

use crate::{Config, Positions};

/// The rows of a learned table of positions.
const POSITIONS: usize = 1024;

/// One `LayerNorm(x + Dropout(branch(x)))`, or under pre-norm `x + Dropout(branch(LayerNorm(x)))`.
pub struct Sublayer {
    pub branch: Branch,
    /// The branch's last projection, back to the model's width.
    pub output: Linear,
    pub norm: Norm,
}

pub enum Branch {
    Attention {
        query: Linear,
        key_value: Linear,
        over: Keys,
    },
    FeedForward {
        expand: Linear,
    },
}

impl Sublayer {
    /// The offset of its first value. The rest follow with no gap, and its norm's bias is the last.
    pub fn start(&self) -> usize {
        let (Branch::Attention { query: first, .. } | Branch::FeedForward { expand: first }) =
            self.branch;
        first.weight.offset
    }
}

/// What an attention looks at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    OwnSentence,
    EarlierPositions,
    Source,
}

pub struct Tensor {
    pub name: String,
    /// As in the file: a vector has one dimension.
    pub shape: Vec<usize>,
    pub slot: ParameterRange,
    start: Start,
}

#[derive(Clone, Copy)]
enum Start {
    Constant(f32),
    Glorot { gain: f64 },
    Embedding,
}

pub struct Layout {
    pub heads: Heads,
    /// Both embeddings and the output layer.
    pub table: ParameterRange,
    /// The encoder's and the decoder's.
    pub embeddings: [Embedding; 2],
    pub encoder: Vec<Sublayer>,
    pub decoder: Vec<Sublayer>,
    /// Under pre-norm, what ends the encoder and the decoder.
    pub last_norms: Option<[Norm; 2]>,
    /// In order, with no gaps.
    pub tensors: Vec<Tensor>,
    /// The right sides of products.
    pub matrices: Vec<ParameterRange>,
    pub length: usize,
}

impl Layout {
    pub fn new(config: &Config) -> Self {
        let mut plan = Plan {
            config,
            tensors: Vec::new(),
            matrices: Vec::new(),
        };
        let table = plan.tensor(
            "shared.weight".to_owned(),
            vec![config.vocab_size, config.d_model],
            Start::Embedding,
        );
        plan.matrices.push(table);
        let encoder = plan.stack(
            "encoder",
            config.depths()[0],
            &[("self_attn", Keys::OwnSentence)],
        );
        let decoder = plan.stack(
            "decoder",
            config.depths()[1],
            &[
                ("self_attn", Keys::EarlierPositions),
                ("encoder_attn", Keys::Source),
            ],
        );
        let embeddings = ["encoder", "decoder"].map(|side| {
            let learned = || {
                plan.tensor(
                    format!("{side}.embed_positions.weight"),
                    vec![POSITIONS, config.d_model],
                    Start::Embedding,
                )
            };
            Embedding {
                words: table,
                positions: (config.positions == Some(Positions::Learned)).then(learned),
            }
        });
        let last_norms = (config.pre_norm == Some(true))
            .then(|| ["encoder", "decoder"].map(|side| plan.norm(&format!("{side}.layer_norm"))));
        let (
            length,
            Plan {
                tensors, matrices, ..
            },
        ) = (plan.length(), plan);
        Self {
            heads: config.attention_heads(),
            table,
            embeddings,
            encoder,
            decoder,
            last_norms,
            tensors,
            matrices,
            length,
        }
    }

    /// The values of every sub-layer. The backward pass completes their gradients from the last to the first.
    pub fn layers(&self) -> Range<usize> {
        self.encoder[0].start()..self.decoder[self.decoder.len() - 1].norm.bias.range().end
    }

    /// The runs of values that are trained, and those that lie in a `frozen` part, such as `encoder.layers.0`.
    pub fn trained_and_frozen(&self, frozen: &[String]) -> Result<[Vec<Range<usize>>; 2]> {
        let holds = |part: &str, tensor: &Tensor| {
            let part = if part == "embeddings" { "shared" } else { part };
            tensor
                .name
                .strip_prefix(part)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        if let Some(part) = frozen
            .iter()
            .find(|part| !self.tensors.iter().any(|tensor| holds(part, tensor)))
        {
            return Err(Error::usage(format!("there is no part {part:?} to freeze in this model")).remedy(
                "name embeddings, encoder, decoder, or the start of a tensor's name, such as encoder.layers.0",
            ));
        }
        let (is_frozen, mut runs) = (
            |tensor: &Tensor| frozen.iter().any(|part| holds(part, tensor)),
            [vec![], vec![]],
        );
        for run in self
            .tensors
            .chunk_by(|one, next| is_frozen(one) == is_frozen(next))
        {
            runs[usize::from(is_frozen(&run[0]))]
                .push(run[0].slot.offset..run[run.len() - 1].slot.range().end);
        }
        if runs[0].is_empty() {
            Err(Error::usage(
                "with all of it frozen, nothing is left to train",
            ))
        } else {
            Ok(runs)
        }
    }

    /// Each tensor with its own part of `values`.
    pub fn split<'a>(&self, mut values: &'a mut [f32]) -> Vec<(&Tensor, &'a mut [f32])> {
        let mut next = |length| {
            values
                .split_off_mut(..length)
                .expect("the values are as long as the layout")
        };
        self.tensors
            .iter()
            .map(|tensor| (tensor, next(tensor.slot.range().len())))
            .collect()
    }

    /// A tensor's first values depend on the seed and its name alone.
    pub fn initialise(&self, seed: u64, values: &mut [f32]) {
        self.split(values)
            .into_par_iter()
            .for_each(|(tensor, values)| {
                let key: Vec<u64> = [seed]
                    .into_iter()
                    .chain(tensor.name.bytes().map(u64::from))
                    .collect();
                let (mut random, ParameterRange { rows, columns, .. }) =
                    (Random::keyed(&key), tensor.slot);
                match tensor.start {
                    Start::Constant(value) => values.fill(value),
                    Start::Embedding => {
                        values.fill_with(|| (random.normal() / (columns as f64).sqrt()) as f32)
                    }
                    Start::Glorot { gain } => {
                        let bound = gain * (6.0 / (rows + columns) as f64).sqrt();
                        values.fill_with(|| (bound * (2.0 * random.unit() - 1.0)) as f32);
                    }
                }
            });
    }
}

struct Plan<'a> {
    config: &'a Config,
    tensors: Vec<Tensor>,
    matrices: Vec<ParameterRange>,
}

impl Plan<'_> {
    fn length(&self) -> usize {
        self.tensors
            .last()
            .map_or(0, |tensor| tensor.slot.range().end)
    }

    fn tensor(&mut self, name: String, shape: Vec<usize>, start: Start) -> ParameterRange {
        let columns = shape[shape.len() - 1];
        let slot = ParameterRange {
            offset: self.length(),
            rows: shape.iter().product::<usize>() / columns,
            columns,
        };
        self.tensors.push(Tensor {
            name,
            shape,
            slot,
            start,
        });
        slot
    }

    /// Several named projections of one input lie side by side, and run as one product.
    fn linear(&mut self, parts: &[(String, usize)], inputs: usize, gain: f64) -> Linear {
        let outputs = parts.iter().map(|(_, outputs)| outputs).sum();
        let weight = ParameterRange {
            offset: self.length(),
            rows: outputs,
            columns: inputs,
        };
        for (name, outputs) in parts {
            self.tensor(
                format!("{name}.weight"),
                vec![*outputs, inputs],
                Start::Glorot { gain },
            );
        }
        let bias = ParameterRange {
            offset: self.length(),
            rows: 1,
            columns: outputs,
        };
        for (name, outputs) in parts {
            self.tensor(format!("{name}.bias"), vec![*outputs], Start::Constant(0.0));
        }
        self.matrices.push(weight);
        Linear { weight, bias }
    }

    fn sublayer(
        &mut self,
        branch: Branch,
        (output, inputs): (String, usize),
        norm: String,
    ) -> Sublayer {
        let width = self.config.d_model;
        let output = self.linear(&[(output, width)], inputs, 1.0);
        Sublayer {
            branch,
            output,
            norm: self.norm(&norm),
        }
    }

    fn norm(&mut self, name: &str) -> Norm {
        let gain = self.tensor(
            format!("{name}.weight"),
            vec![self.config.d_model],
            Start::Constant(1.0),
        );
        let bias = self.tensor(
            format!("{name}.bias"),
            vec![self.config.d_model],
            Start::Constant(0.0),
        );
        Norm { gain, bias }
    }

    fn attention(&mut self, name: &str, over: Keys) -> Sublayer {
        let (heads, width, gain) = (
            self.config.attention_heads(),
            self.config.d_model,
            0.5f64.sqrt(),
        );
        let part = |letter: &str, outputs| (format!("{name}.{letter}_proj"), outputs);
        let query = self.linear(&[part("q", heads.key_width())], width, gain);
        let key_value = self.linear(
            &[part("k", heads.key_width()), part("v", heads.value_width())],
            width,
            gain,
        );
        let branch = Branch::Attention {
            query,
            key_value,
            over,
        };
        self.sublayer(
            branch,
            part("out", heads.value_width()),
            format!("{name}_layer_norm"),
        )
    }

    fn stack(&mut self, side: &str, layers: usize, attentions: &[(&str, Keys)]) -> Vec<Sublayer> {
        let Config { d_model, d_ff, .. } = *self.config;
        let mut sublayers = Vec::new();
        for layer in (0..layers).map(|layer| format!("{side}.layers.{layer}")) {
            sublayers.extend(
                attentions
                    .iter()
                    .map(|(name, over)| self.attention(&format!("{layer}.{name}"), *over)),
            );
            let branch = Branch::FeedForward {
                expand: self.linear(&[(format!("{layer}.fc1"), d_ff)], d_model, 1.0),
            };
            sublayers.push(self.sublayer(
                branch,
                (format!("{layer}.fc2"), d_ff),
                format!("{layer}.final_layer_norm"),
            ));
        }
        sublayers
    }
}

//! Each list of shapes starts with the two of the short check.

use pipe_hash::Random;
use pipe_messages::Result;

use super::{Bench, Case, Finding, random};
use crate::*;

pub const LENGTHS: [usize; 9] = [17, 1, 7, 33, 2, 15, 16, 64, 135];

fn sentences(lengths: impl IntoIterator<Item = usize>, vocabulary: usize) -> Sentences {
    let (mut text, mut stream) = (Sentences::default(), Random::keyed(&[9]));
    for (length, place) in lengths.into_iter().zip(0..) {
        text.push(
            (0..length).map(|_| stream.below(vocabulary) as u32),
            place,
            0,
        );
    }
    text
}

fn exact(kernel: &'static str, values: impl IntoIterator<Item = f32>) -> Finding {
    Finding {
        kernel,
        values: values.into_iter().collect(),
        rounded: false,
    }
}

#[derive(Debug)]
pub struct LinearCase {
    /// Tokens, inputs and outputs.
    pub shape: [usize; 3],
    pub backward: bool,
}

impl LinearCase {
    /// Around every edge: strips, vectors, panels, words, depth blocks and tasks.
    pub const SHAPES: [[usize; 3]; 14] = [
        [4, 17, 33],
        [136, 64, 96],
        [1, 1, 1],
        [2, 3, 5],
        [3, 8, 16],
        [5, 64, 48],
        [6, 31, 64],
        [7, 257, 65],
        [13, 515, 127],
        [50, 40, 600],
        [193, 130, 9],
        [530, 7, 261],
        [9, 1030, 200],
        [256, 256, 256],
    ];
}

impl Case for LinearCase {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let (backend, [tokens, inputs, outputs]) = (bench.backend, self.shape);
        // An odd width also gets an odd address.
        let weight = ParameterRange {
            offset: if inputs % 8 == 0 { 0 } else { 3 },
            rows: outputs,
            columns: inputs,
        };
        let layer = Linear {
            weight,
            bias: ParameterRange {
                offset: weight.range().end,
                rows: 1,
                columns: outputs,
            },
        };
        let with_bias = |bias| {
            bench.weights(
                &[bench.draw(1, layer.bias.offset, 1.0), bias].concat(),
                &[weight],
            )
        };
        let (weights, input) = (
            with_bias(random(2, outputs))?,
            bench.matrix(3, tokens, inputs)?,
        );
        let mut findings = vec![
            bench.found(
                "product",
                &backend.linear(&with_bias(vec![0.0; outputs])?, layer, &input, false)?,
            )?,
            bench.found("add_bias", &backend.linear(&weights, layer, &input, false)?)?,
            bench.found("add_bias", &backend.linear(&weights, layer, &input, true)?)?,
        ];
        if self.backward {
            findings.push(bench.found("round_weights", &input)?);
            let mut gradients = bench.flat(&random(4, layer.bias.range().end))?;
            let d_output = bench.matrix(5, tokens, outputs)?;
            for (kernel, d_input) in [
                ("product_backward", InputGradient::New),
                (
                    "product_backward",
                    InputGradient::AddedTo(bench.matrix(6, tokens, inputs)?),
                ),
                ("relu_backward", InputGradient::ThroughRelu),
            ] {
                let d_input = backend.linear_backward(
                    &weights,
                    &mut gradients,
                    layer,
                    &input,
                    &d_output,
                    d_input,
                )?;
                findings.push(bench.found(kernel, &d_input)?);
            }
            findings.push(bench.found_in(
                "product_backward",
                &gradients,
                ParameterRange {
                    offset: 0,
                    rows: 1,
                    columns: layer.bias.offset,
                },
                false,
            )?);
            findings.push(bench.found_in("column_sums", &gradients, layer.bias, false)?);
        }
        Ok(findings)
    }
}

#[derive(Debug)]
pub struct AttentionCase {
    /// Their number, `d_k` and `d_v`.
    pub heads: [usize; 3],
    pub causal: bool,
    pub lengths: &'static [usize],
}

impl AttentionCase {
    /// With every `d_k` and `d_v` of the paper's Table 3.
    pub const HEADS: [[usize; 3]; 10] = [
        [3, 5, 7],
        [2, 64, 64],
        [1, 1, 1],
        [2, 16, 72],
        [2, 16, 16],
        [4, 32, 32],
        [1, 16, 64],
        [1, 32, 64],
        [1, 128, 128],
        [1, 512, 512],
    ];
}

impl Case for AttentionCase {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let (backend, heads) = (
            bench.backend,
            Heads {
                count: self.heads[0],
                d_k: self.heads[1],
                d_v: self.heads[2],
                scaled: true,
            },
        );
        let key_lengths = self
            .lengths
            .iter()
            .cycle()
            .skip(if self.causal { 0 } else { 2 })
            .take(self.lengths.len());
        let (query_text, key_text) = (
            sentences(self.lengths.to_vec(), 1),
            sentences(key_lengths.copied(), 1),
        );
        let matrix = |seed, columns| bench.matrix(seed, key_text.tokens(), columns);
        let (queries, both) = (
            matrix(1, heads.key_width())?,
            matrix(2, heads.key_width() + heads.value_width())?,
        );
        let (with_text, keys_values) = ((&queries, &query_text), (&both, &key_text));
        let mut findings = Vec::new();
        for rate in [0.0, 0.25] {
            let masks = Masks {
                causal: self.causal,
                dropout: Dropout::new(rate, 1, 2, 3, &query_text),
            };
            let (d_queries, d_keys_values) = backend.attention_backward(
                heads,
                with_text,
                keys_values,
                masks,
                &matrix(3, heads.value_width())?,
            )?;
            findings.extend([
                bench.found(
                    "attention",
                    &backend.attention(heads, with_text, keys_values, masks)?,
                )?,
                bench.found("attention_backward_queries", &d_queries)?,
                bench.found("attention_backward_keys", &d_keys_values)?,
            ]);
        }

        let cache = backend.append(matrix(4, heads.key_width() + heads.value_width())?, &both)?;
        let (mut visible, rows) = (Visible::default(), 2 * key_text.tokens() as u32);
        (0..rows / 2)
            .for_each(|query| visible.push((0..=query % 40).map(|key| (query + 5 * key) % rows)));
        findings.push(bench.found(
            "cached_attention",
            &backend.cached_attention(heads, &queries, &cache, &visible)?,
        )?);
        Ok(findings)
    }
}

#[derive(Debug)]
pub struct EmbedAndNorm {
    pub width: usize,
}

impl EmbedAndNorm {
    pub const WIDTHS: [usize; 5] = [33, 264, 7, 16, 130];
}

impl Case for EmbedAndNorm {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let (backend, width, text) = (bench.backend, self.width, sentences(LENGTHS, 11));
        let table = ParameterRange {
            offset: 0,
            rows: 11,
            columns: width,
        };
        // Fewer than the sentences have.
        let positions = ParameterRange {
            offset: 13 * width,
            rows: 20,
            columns: width,
        };
        let learned = Embedding {
            words: table,
            positions: Some(positions),
        };
        let [gain, bias] = [11, 12].map(|row| ParameterRange {
            offset: row * width,
            rows: 1,
            columns: width,
        });
        let (weights, mut gradients) = (
            bench.weights(&random(1, 33 * width), &[])?,
            bench.flat(&random(2, 33 * width))?,
        );
        let matrix = |seed| bench.matrix(seed, text.tokens(), width);
        let (norm, dropout) = (Norm { gain, bias }, |site| {
            Dropout::new(0.25, 1, 2, site, &text)
        });

        let (output, kept) =
            backend.add_norm(&weights, norm, &matrix(5)?, matrix(3)?, dropout(1))?;
        let (d_residual, d_branch) = backend.add_norm_backward(
            &weights,
            &mut gradients,
            norm,
            kept,
            matrix(4)?,
            dropout(1),
        )?;
        let dropped = |residual: Option<&B::Matrix>| {
            bench.found(
                "add_dropped",
                &backend.add_dropped(residual, &matrix(3)?, dropout(1))?,
            )
        };
        let (alone, added) = (dropped(None)?, dropped(Some(&matrix(5)?))?);
        backend.embed_backward(&mut gradients, learned, &text, dropout(0), &matrix(6)?)?;
        Ok(vec![
            bench.found(
                "embed",
                &backend.embed(&weights, learned, &text, dropout(0))?,
            )?,
            bench.found(
                "embed",
                &backend.embed(
                    &weights,
                    Embedding {
                        positions: None,
                        ..learned
                    },
                    &text,
                    dropout(0),
                )?,
            )?,
            bench.found_in("embed_backward", &gradients, positions, false)?,
            bench.found_in("embed_backward", &gradients, table, false)?,
            alone,
            added,
            bench.found("add_norm", &output)?,
            bench.found("add_norm_backward", &d_residual)?,
            bench.found("add_norm_backward", &d_branch)?,
            bench.found_in("column_sums", &gradients, gain, true)?,
            bench.found_in("column_sums", &gradients, bias, false)?,
        ])
    }
}

#[derive(Debug)]
pub struct OutputCase {
    /// Tokens, vocabulary and width.
    pub shape: [usize; 3],
}

impl OutputCase {
    pub const SHAPES: [[usize; 3]; 5] = [
        [3, 2881, 8],
        [9, 64, 16],
        [1, 5, 3],
        [800, 131, 10],
        [20, 1100, 270],
    ];
}

impl Case for OutputCase {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let (backend, [tokens, vocabulary, width]) = (bench.backend, self.shape);
        let table = ParameterRange {
            offset: 0,
            rows: vocabulary,
            columns: width,
        };
        // Where other parameters follow the table, a GPU reads them as padding, and must leave their gradients alone.
        let following = ParameterRange {
            offset: table.range().end,
            rows: if tokens > 1 { 7 } else { 1 },
            columns: width,
        };
        let values = bench.draw(1, following.range().end, (width as f32).sqrt().recip());
        let (weights, mut gradients) = (bench.weights(&values, &[table])?, bench.flat(&values)?);
        let hidden = bench.matrix(2, tokens, width)?;
        let loss = Loss {
            table,
            targets: &sentences([tokens], vocabulary).ids,
            smoothing: 0.1,
        };
        let (losses, d_hidden) =
            backend.loss_backward(&weights, &mut gradients, loss, &hidden, 0.5)?;
        let choice = Choice {
            end: 2,
            others: 6,
            limit: vocabulary - 1,
            banned: &[0, 1],
        };
        let best = backend.best_tokens(&weights, table, &hidden, choice)?;
        let read = |losses| -> Result<_> {
            Ok(exact(
                "cross_entropy",
                backend
                    .read_losses(losses)?
                    .iter()
                    .flat_map(|loss| [loss.smoothed, loss.nll]),
            ))
        };
        Ok(vec![
            read(losses)?,
            read(backend.loss(&weights, loss, &hidden)?)?,
            bench.found("cross_entropy", &d_hidden)?,
            bench.found_in("cross_entropy", &gradients, table, true)?,
            bench.found_in("cross_entropy", &gradients, following, false)?,
            exact("product", backend.logits(&weights, table, &hidden)?),
            exact(
                "best_tokens",
                best.iter().map(|candidate| candidate.token as f32),
            ),
            exact(
                "best_tokens",
                best.iter()
                    .map(|candidate| candidate.log_prob.clamp(-30.0, 1.0)),
            ),
        ])
    }
}

/// Three updates, of which the last two are clipped. Each goes in two parts.
#[derive(Debug)]
pub struct AdamCase;

impl AdamCase {
    pub const LENGTH: usize = 70_001;
    pub const CLIP_NORM: f64 = 300.0;
    pub const WEIGHT_DECAY: f64 = 0.5;

    pub fn gradients(update: u64) -> Vec<f32> {
        random(update, Self::LENGTH)
            .into_iter()
            .map(|value| value * update as f32)
            .collect()
    }
}

impl Case for AdamCase {
    fn run<B: Backend>(&self, bench: Bench<B>) -> Result<Vec<Finding>> {
        let (backend, whole) = (
            bench.backend,
            ParameterRange {
                offset: 0,
                rows: 1,
                columns: Self::LENGTH,
            },
        );
        let zeros = || backend.flat(Self::LENGTH, |_| Ok(()));
        let (mut total, mut part) = (
            bench.flat(&Self::gradients(1))?,
            bench.flat(&Self::gradients(2))?,
        );
        backend.absorb(&mut total, &mut part)?;
        let mut findings = vec![
            bench.found_in("absorb", &total, whole, false)?,
            bench.found_in("absorb", &part, whole, false)?,
        ];
        let (mut values, mut moments) = (zeros()?, [zeros()?, zeros()?]);
        for update in 1..4 {
            let mut gradients = bench.flat(&Self::gradients(update))?;
            let (norm, step) = (
                backend.norm(&gradients)?,
                Adam {
                    learning_rate: 0.1,
                    update,
                    clip_norm: Some(Self::CLIP_NORM),
                    weight_decay: Self::WEIGHT_DECAY,
                },
            );
            for part in [0..13, 13..Self::LENGTH] {
                backend.adam(
                    step,
                    part,
                    &mut values,
                    (&mut gradients, &norm),
                    &mut moments,
                )?;
            }
            findings.push(exact("norms", [backend.read_scalar(&norm)? as f32]));
            findings.push(bench.found_in("adam", &gradients, whole, false)?);
            findings.push(bench.found_in("adam", &values, whole, false)?);
        }
        Ok(findings)
    }
}

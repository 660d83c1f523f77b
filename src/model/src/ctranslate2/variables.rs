//! Gives a model's parameters the names and shapes that CTranslate2 expects.

use std::collections::BTreeMap;

use pipe_ops::{Activation, Linear, Norm, ParameterRange, PositionTable, QueriesKeysValues};
use pipe_text::Subwords;

use super::model_file::{Alias, Variable};
use crate::layers::{Attention, Embeddings, FeedForward, FinalNorm, Sublayer};
use crate::layout::Layout;
use crate::{Config, Translator};

const EMBEDDINGS: &str = "decoder/embeddings/weight";
const OUTPUT_WEIGHT: &str = "decoder/projection/weight";
const POSITIONS: usize = Translator::EXPORTED_POSITIONS;
/// An output bias that keeps a token from being chosen, and that f16 can hold.
const BANNED_BIAS: f32 = -1e4;

/// Returns the tensors that are tied to the decoder's embeddings.
pub fn aliases(config: &Config) -> Vec<Alias> {
    let mut names = vec!["encoder/embeddings_0/weight"];
    if config.has_tied_output() {
        names.insert(0, OUTPUT_WEIGHT);
    }
    let alias = |name| Alias {
        name,
        variable: EMBEDDINGS,
    };
    names.into_iter().map(alias).collect()
}

/// Returns all variables of the model whose parameters are `values`, by name.
pub fn convert(
    config: &Config,
    subwords: &Subwords,
    layout: &Layout,
    values: &[f32],
) -> BTreeMap<String, Variable> {
    let mut converter = Converter {
        config,
        values,
        variables: BTreeMap::new(),
    };
    let Layout {
        encoder, decoder, ..
    } = layout;
    converter.add_matrix(EMBEDDINGS.to_owned(), decoder.embeddings.tables.words);
    converter.add_output(layout.output.layer, &config.unwritten_ids(subwords));

    converter.add_side("encoder", &encoder.embeddings, &encoder.final_norm);
    for (index, layer) in encoder.layers.iter().enumerate() {
        let scope = format!("encoder/layer_{index}");
        converter.add_attention(&scope, &layer.self_attention);
        converter.add_feed_forward(&scope, &layer.feed_forward);
    }
    converter.add_side("decoder", &decoder.embeddings, &decoder.final_norm);
    for (index, layer) in decoder.layers.iter().enumerate() {
        let scope = format!("decoder/layer_{index}");
        converter.add_attention(&scope, &layer.self_attention);
        converter.add_attention(&scope, &layer.cross_attention);
        converter.add_feed_forward(&scope, &layer.feed_forward);
    }
    converter.variables
}

/// Returns the number that CTranslate2 has for an activation.
fn activation_number(activation: Activation) -> u8 {
    match activation {
        Activation::Relu => 0,
        Activation::GeluTanh => 1,
        Activation::Silu => 2,
        Activation::Gelu => 3,
    }
}

/// Returns the layer that has the first (0) or the second (1) half of a layer's outputs.
fn half_of(layer: Linear, half: usize) -> Linear {
    let outputs = layer.weight.rows / 2;
    let weight = ParameterRange {
        offset: layer.weight.offset + half * outputs * layer.weight.columns,
        rows: outputs,
        ..layer.weight
    };
    let bias = layer
        .bias
        .map(|bias| bias.part(half * outputs..(half + 1) * outputs));
    Linear { weight, bias }
}

struct Converter<'a> {
    config: &'a Config,
    values: &'a [f32],
    variables: BTreeMap<String, Variable>,
}

impl Converter<'_> {
    fn add_output(&mut self, layer: Linear, unwritten_ids: &[u32]) {
        if !self.config.has_tied_output() {
            self.add_matrix(OUTPUT_WEIGHT.to_owned(), layer.weight);
        }
        let vocabulary = layer.weight.rows;
        let mut bias = match layer.bias {
            Some(bias) => self.values[bias.range()].to_vec(),
            None if self.config.has_own_tokens() => return,
            None => vec![0.0; vocabulary],
        };
        // An imported model may count on its search to avoid some tokens, such as OPUS-MT's padding.
        for &id in unwritten_ids {
            bias[id as usize] = BANNED_BIAS;
        }
        self.add_tensor("decoder/projection/bias".to_owned(), vec![vocabulary], bias);
    }

    /// Adds what the encoder or the decoder has besides its layers.
    fn add_side(&mut self, name: &str, embeddings: &Embeddings, final_norm: &FinalNorm) {
        let config = self.config;
        if let Some(values) = self.position_encodings(embeddings.tables.positions) {
            let shape = vec![POSITIONS, config.d_model];
            self.add_tensor(
                format!("{name}/position_encodings/encodings"),
                shape,
                values,
            );
        }
        let mut options = vec![
            ("num_heads", Variable::Count(config.heads as i16)),
            // Only a pre-norm model has a final norm.
            ("pre_norm", Variable::Flag(final_norm.norm.is_some())),
            (
                "scale_embeddings",
                Variable::Flag(config.scales_embeddings()),
            ),
            (
                "activation",
                Variable::Choice(activation_number(config.activation())),
            ),
        ];
        if let Some(factor) = final_norm.scale {
            options.push(("scale_outputs", Variable::Factor(factor)));
        }
        self.add_options(name, options);
        if let Some(norm) = final_norm.norm {
            self.add_norm(&format!("{name}/layer_norm"), norm);
        }
        if let Some(norm) = embeddings.norm {
            self.add_norm(&format!("{name}/layernorm_embedding"), norm);
        }
    }

    /// Returns `[POSITIONS, width]`. Positions beyond a learned table take its last row.
    fn position_encodings(&self, positions: PositionTable) -> Option<Vec<f32>> {
        let width = self.config.d_model;
        let table = match positions {
            PositionTable::None => return None,
            PositionTable::Fixed(sinusoids) => return Some(sinusoids.table(POSITIONS, width)),
            PositionTable::Learned(table) => table,
        };
        let rows = &self.values[table.range()];
        let mut encodings = Vec::with_capacity(POSITIONS * width);
        for position in 0..POSITIONS {
            let row = position.min(table.rows - 1);
            encodings.extend_from_slice(&rows[row * width..][..width]);
        }
        Some(encodings)
    }

    fn add_attention(&mut self, layer_scope: &str, sublayer: &Sublayer<Attention>) {
        let attention = &sublayer.branch;
        let (name, mut linears) = match attention.projections {
            QueriesKeysValues::Joint(all) => ("self_attention", vec![all]),
            QueriesKeysValues::Separate {
                queries,
                keys_values,
            } => ("attention", vec![queries, keys_values]),
        };
        linears.push(attention.output);
        let scope = format!("{layer_scope}/{name}");
        self.add_sublayer(&scope, &linears, sublayer.norm);

        let heads = attention.heads;
        let mut options = vec![
            ("head_dim", Variable::Size(heads.d_k as i32)),
            ("queries_scale", Variable::Factor(heads.scale())),
        ];
        if let Some(positions) = &attention.relative_positions {
            self.add_matrix(format!("{scope}/relative_attention_bias"), positions.table);
            let distance = Variable::Size(positions.max_distance as i32);
            options.push(("relative_attention_max_distance", distance));
        }
        self.add_options(&scope, options);
    }

    fn add_feed_forward(&mut self, layer_scope: &str, sublayer: &Sublayer<FeedForward>) {
        let scope = format!("{layer_scope}/ffn");
        let mut expand = sublayer.branch.expand;
        if sublayer.branch.gated {
            self.add_linear(&format!("{scope}/linear_0_noact"), half_of(expand, 1));
            expand = half_of(expand, 0);
        }
        self.add_sublayer(&scope, &[expand, sublayer.branch.contract], sublayer.norm);
    }

    fn add_sublayer(&mut self, scope: &str, linears: &[Linear], norm: Norm) {
        for (index, &linear) in linears.iter().enumerate() {
            self.add_linear(&format!("{scope}/linear_{index}"), linear);
        }
        self.add_norm(&format!("{scope}/layer_norm"), norm);
    }

    fn add_linear(&mut self, scope: &str, layer: Linear) {
        self.add_matrix(format!("{scope}/weight"), layer.weight);
        if let Some(bias) = layer.bias {
            self.add_vector(format!("{scope}/bias"), bias);
        }
    }

    /// CTranslate2 takes a norm without a bias for an RMS norm, as we do.
    fn add_norm(&mut self, scope: &str, norm: Norm) {
        self.add_vector(format!("{scope}/gamma"), norm.gain);
        if let Some(bias) = norm.bias {
            self.add_vector(format!("{scope}/beta"), bias);
        }
    }

    fn add_options(&mut self, scope: &str, options: Vec<(&str, Variable)>) {
        for (option, value) in options {
            self.variables.insert(format!("{scope}/{option}"), value);
        }
    }

    fn add_matrix(&mut self, name: String, matrix: ParameterRange) {
        let values = self.values[matrix.range()].to_vec();
        self.add_tensor(name, vec![matrix.rows, matrix.columns], values);
    }

    fn add_vector(&mut self, name: String, vector: ParameterRange) {
        let values = self.values[vector.range()].to_vec();
        self.add_tensor(name, vec![vector.columns], values);
    }

    fn add_tensor(&mut self, name: String, shape: Vec<usize>, values: Vec<f32>) {
        self.variables
            .insert(name, Variable::Tensor { shape, values });
    }
}

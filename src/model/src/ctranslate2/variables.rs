//! Gives a model's parameters the names and shapes that CTranslate2 expects.

use std::collections::BTreeMap;

use pipe_ops::{Heads, Linear, Norm, ParameterRange, QueriesKeysValues, sinusoids};

use super::model_file::{Alias, Variable};
use crate::Translator;
use crate::layers::{Attention, Embeddings, FeedForward, FinalNorm, Sublayer};
use crate::layout::Layout;

const EMBEDDINGS: &str = "decoder/embeddings/weight";

/// The output layer and the encoder's embeddings are tied to the decoder's embeddings.
pub const ALIASES: [Alias; 2] = [
    Alias {
        name: "decoder/projection/weight",
        variable: EMBEDDINGS,
    },
    Alias {
        name: "encoder/embeddings_0/weight",
        variable: EMBEDDINGS,
    },
];

/// The number of position encodings. It leaves room for the longest source that pipe reads, and for
/// its translation.
const POSITIONS: usize = 2 * Translator::LONGEST_SOURCE;

/// Returns all variables of the model whose parameters are `values`, by name.
pub fn convert(layout: &Layout, values: &[f32]) -> BTreeMap<String, Variable> {
    let mut converter = Converter {
        values,
        variables: BTreeMap::new(),
    };
    let table = layout.output.weight;
    let embeddings = values[table.range()].to_vec();
    converter.add_tensor(
        EMBEDDINGS.to_owned(),
        vec![table.rows, table.columns],
        embeddings,
    );

    let Layout {
        encoder, decoder, ..
    } = layout;
    let heads = encoder.layers[0].self_attention.branch.heads;
    converter.add_side("encoder", &encoder.embeddings, &encoder.final_norm, heads);
    for (index, layer) in encoder.layers.iter().enumerate() {
        let scope = format!("encoder/layer_{index}");
        converter.add_attention(&scope, &layer.self_attention);
        converter.add_feed_forward(&scope, &layer.feed_forward);
    }
    converter.add_side("decoder", &decoder.embeddings, &decoder.final_norm, heads);
    for (index, layer) in decoder.layers.iter().enumerate() {
        let scope = format!("decoder/layer_{index}");
        converter.add_attention(&scope, &layer.self_attention);
        converter.add_attention(&scope, &layer.cross_attention);
        converter.add_feed_forward(&scope, &layer.feed_forward);
    }
    converter.variables
}

/// A copy of a linear layer's parameters.
struct LinearValues {
    /// `[outputs, inputs]`
    weight: Vec<f32>,
    bias: Vec<f32>,
}

impl LinearValues {
    fn inputs(&self) -> usize {
        self.weight.len() / self.bias.len()
    }

    fn scale_first_outputs(&mut self, outputs: usize, factor: f32) {
        let weights = outputs * self.inputs();
        for value in self.weight[..weights]
            .iter_mut()
            .chain(&mut self.bias[..outputs])
        {
            *value *= factor;
        }
    }
}

/// CTranslate2 always divides the scores by `√d_k`. Larger queries undo that for a model that does
/// not.
fn query_factor(heads: Heads) -> f32 {
    if heads.scaled {
        1.0
    } else {
        (heads.d_k as f32).sqrt()
    }
}

struct Converter<'a> {
    values: &'a [f32],
    variables: BTreeMap<String, Variable>,
}

impl Converter<'_> {
    /// Adds what the encoder or the decoder has besides its layers.
    fn add_side(
        &mut self,
        name: &str,
        embeddings: &Embeddings,
        final_norm: &FinalNorm,
        heads: Heads,
    ) {
        let width = embeddings.tables.words.columns;
        self.add_tensor(
            format!("{name}/position_encodings/encodings"),
            vec![POSITIONS, width],
            self.position_encodings(embeddings.tables.positions, width),
        );
        let options = [
            ("num_heads", Variable::Count(heads.count as i16)),
            // Only a pre-norm model has a final norm.
            ("pre_norm", Variable::Flag(final_norm.norm.is_some())),
            ("scale_embeddings", Variable::Flag(true)),
        ];
        for (option, value) in options {
            self.variables.insert(format!("{name}/{option}"), value);
        }
        if let Some(norm) = final_norm.norm {
            self.add_norm(name, norm);
        }
    }

    /// Returns `[POSITIONS, width]`. Positions beyond a learned table take its last row.
    fn position_encodings(&self, learned: Option<ParameterRange>, width: usize) -> Vec<f32> {
        let Some(table) = learned else {
            return sinusoids(POSITIONS, width);
        };
        let rows = &self.values[table.range()];
        let mut encodings = Vec::with_capacity(POSITIONS * width);
        for position in 0..POSITIONS {
            let row = position.min(table.rows - 1);
            encodings.extend_from_slice(&rows[row * width..][..width]);
        }
        encodings
    }

    fn add_attention(&mut self, layer_scope: &str, sublayer: &Sublayer<Attention>) {
        let attention = &sublayer.branch;
        let (scope, mut linears) = match attention.projections {
            QueriesKeysValues::Joint(all) => ("self_attention", vec![self.linear(all)]),
            QueriesKeysValues::Separate {
                queries,
                keys_values,
            } => (
                "attention",
                vec![self.linear(queries), self.linear(keys_values)],
            ),
        };
        let heads = attention.heads;
        linears[0].scale_first_outputs(heads.key_width(), query_factor(heads));
        linears.push(self.linear(attention.output));
        self.add_sublayer(&format!("{layer_scope}/{scope}"), linears, sublayer.norm);
    }

    fn add_feed_forward(&mut self, layer_scope: &str, sublayer: &Sublayer<FeedForward>) {
        let expand = self.linear(sublayer.branch.expand);
        let contract = self.linear(sublayer.branch.contract);
        let scope = format!("{layer_scope}/ffn");
        self.add_sublayer(&scope, vec![expand, contract], sublayer.norm);
    }

    fn linear(&self, layer: Linear) -> LinearValues {
        LinearValues {
            weight: self.values[layer.weight.range()].to_vec(),
            bias: self.values[layer.bias.range()].to_vec(),
        }
    }

    fn add_sublayer(&mut self, scope: &str, linears: Vec<LinearValues>, norm: Norm) {
        for (index, linear) in linears.into_iter().enumerate() {
            let outputs = linear.bias.len();
            let shape = vec![outputs, linear.inputs()];
            self.add_tensor(
                format!("{scope}/linear_{index}/weight"),
                shape,
                linear.weight,
            );
            self.add_tensor(
                format!("{scope}/linear_{index}/bias"),
                vec![outputs],
                linear.bias,
            );
        }
        self.add_norm(scope, norm);
    }

    fn add_norm(&mut self, scope: &str, norm: Norm) {
        for (name, vector) in [("gamma", norm.gain), ("beta", norm.bias)] {
            let values = self.values[vector.range()].to_vec();
            self.add_tensor(
                format!("{scope}/layer_norm/{name}"),
                vec![vector.columns],
                values,
            );
        }
    }

    fn add_tensor(&mut self, name: String, shape: Vec<usize>, values: Vec<f32>) {
        self.variables
            .insert(name, Variable::Tensor { shape, values });
    }
}

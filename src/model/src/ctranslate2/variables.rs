//! Gives a model's parameters the names and shapes that CTranslate2 expects.

use std::collections::BTreeMap;

use pipe_ops::{Linear, Norm, ParameterRange, sinusoids};

use super::model_file::{Alias, Variable};
use crate::Translator;
use crate::layout::{Branch, Keys, Layout, Sublayer};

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
        layout,
        values,
        variables: BTreeMap::new(),
    };
    let table = layout.table;
    let embeddings = values[table.range()].to_vec();
    converter.add_tensor(
        EMBEDDINGS.to_owned(),
        vec![table.rows, table.columns],
        embeddings,
    );
    converter.add_stack(&Stack {
        name: "encoder",
        sublayers: &layout.encoder,
        sublayers_per_layer: 2,
        learned_positions: layout.embeddings[0].positions,
        last_norm: layout.last_norms.map(|[encoder, _]| encoder),
    });
    converter.add_stack(&Stack {
        name: "decoder",
        sublayers: &layout.decoder,
        sublayers_per_layer: 3,
        learned_positions: layout.embeddings[1].positions,
        last_norm: layout.last_norms.map(|[_, decoder]| decoder),
    });
    converter.variables
}

/// The parameters of the encoder or of the decoder.
struct Stack<'a> {
    name: &'static str,
    sublayers: &'a [Sublayer],
    sublayers_per_layer: usize,
    learned_positions: Option<ParameterRange>,
    /// The norm that ends the stack, which only a pre-norm model has.
    last_norm: Option<Norm>,
}

/// A linear layer whose weight and bias are exported times a factor.
struct ScaledLinear {
    layer: Linear,
    factor: f32,
}

fn unscaled(layer: Linear) -> ScaledLinear {
    ScaledLinear { layer, factor: 1.0 }
}

struct Converter<'a> {
    layout: &'a Layout,
    values: &'a [f32],
    variables: BTreeMap<String, Variable>,
}

impl Converter<'_> {
    fn add_stack(&mut self, stack: &Stack) {
        let name = stack.name;
        self.add_tensor(
            format!("{name}/position_encodings/encodings"),
            vec![POSITIONS, self.layout.table.columns],
            self.position_encodings(stack.learned_positions),
        );
        let options = [
            ("num_heads", Variable::Count(self.layout.heads.count as i16)),
            ("pre_norm", Variable::Flag(stack.last_norm.is_some())),
            ("scale_embeddings", Variable::Flag(true)),
        ];
        for (option, value) in options {
            self.variables.insert(format!("{name}/{option}"), value);
        }
        if let Some(norm) = stack.last_norm {
            self.add_norm(name, norm);
        }
        for (index, sublayer) in stack.sublayers.iter().enumerate() {
            let layer = index / stack.sublayers_per_layer;
            self.add_sublayer(&format!("{name}/layer_{layer}"), sublayer);
        }
    }

    /// Returns `[POSITIONS, d_model]`. Positions beyond a learned table take its last row.
    fn position_encodings(&self, learned: Option<ParameterRange>) -> Vec<f32> {
        let width = self.layout.table.columns;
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

    fn add_sublayer(&mut self, layer_scope: &str, sublayer: &Sublayer) {
        // Each inner list is one of CTranslate2's linear layers.
        let (name, mut linears) = match sublayer.branch {
            Branch::FeedForward { expand, .. } => ("ffn", vec![vec![unscaled(expand)]]),
            Branch::Attention {
                query,
                key_value,
                over,
            } => {
                let query = ScaledLinear {
                    layer: query,
                    factor: self.query_factor(),
                };
                let key_value = unscaled(key_value);
                if over == Keys::Source {
                    ("attention", vec![vec![query], vec![key_value]])
                } else {
                    ("self_attention", vec![vec![query, key_value]])
                }
            }
        };
        linears.push(vec![unscaled(sublayer.output)]);

        let scope = format!("{layer_scope}/{name}");
        for (index, fused) in linears.iter().enumerate() {
            self.add_linear(&format!("{scope}/linear_{index}"), fused);
        }
        self.add_norm(&scope, sublayer.norm);
    }

    /// CTranslate2 always divides the scores by `√d_k`. Larger queries undo that for a model that
    /// does not.
    fn query_factor(&self) -> f32 {
        let heads = self.layout.heads;
        if heads.scaled {
            1.0
        } else {
            (heads.d_k as f32).sqrt()
        }
    }

    /// Adds several linear layers that read the same input as one, whose outputs lie side by side.
    fn add_linear(&mut self, scope: &str, fused: &[ScaledLinear]) {
        let mut weight = Vec::new();
        let mut bias = Vec::new();
        for ScaledLinear { layer, factor } in fused {
            let scale = |value: &f32| value * factor;
            weight.extend(self.values[layer.weight.range()].iter().map(scale));
            bias.extend(self.values[layer.bias.range()].iter().map(scale));
        }
        let outputs = bias.len();
        let inputs = weight.len() / outputs;
        self.add_tensor(format!("{scope}/weight"), vec![outputs, inputs], weight);
        self.add_tensor(format!("{scope}/bias"), vec![outputs], bias);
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

//! The multi-head attention of the paper's section 3.2, over whole sentences and over a cache.

use pipe_messages::Result;
use pipe_ops::{
    AttentionInputs, Backend, CachedInputs, Heads, Linear, Masks, Projected, QueriesKeysValues,
    RelativePositions, Visible,
};

use super::context::{Backward, Context, EncodedSource};
use super::dropout_sites::{DropoutSite, DropoutSites, Side};
use super::sublayer::{Branch, Sublayer};
use crate::parameters::{ParameterList, Projection};
use crate::{Config, Positions};

/// The paper's three uses of attention, which differ in where the keys and values come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AttentionKind {
    /// In the encoder, each token attends to its whole sentence.
    Encoder,
    /// In the decoder, each token attends to itself and to the tokens before it.
    Decoder,
    /// In the decoder, each token attends to the encoder's output for its sentence.
    Cross,
}

impl AttentionKind {
    /// Returns the name that tables and reports give it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Encoder => "encoder",
            Self::Decoder => "decoder",
            Self::Cross => "cross",
        }
    }
}

/// Projects queries, keys and values, attends with every head, and projects the result back.
pub struct Attention {
    pub kind: AttentionKind,
    pub heads: Heads,
    /// Whatever is made from the same input is made by one matmul.
    pub projections: QueriesKeysValues<Linear>,
    pub output: Linear,
    /// All self-attentions of one side share these.
    pub relative_positions: Option<RelativePositions>,
    dropout_site: DropoutSite,
}

/// What the backward pass needs. It computes the attention weights again, to save memory.
pub struct SavedAttention<Matrix> {
    pub projected: QueriesKeysValues<Projected<Matrix>>,
    /// The results of all heads, `[query tokens, value width]`.
    attended: Matrix,
}

impl Attention {
    /// Declares the relative positions of one side's self-attentions, if the model has them.
    pub fn declare_positions(
        parameters: &mut ParameterList,
        config: &Config,
        side: Side,
    ) -> Option<RelativePositions> {
        if config.position_kind() != Positions::Relative {
            return None;
        }
        let name = format!("{}.relative_positions", side.name());
        let table = parameters.embedding(&name, config.bucket_count(), config.heads);
        let is_causal = matches!(side, Side::Decoder);
        Some(RelativePositions::new(
            table,
            config.max_distance(),
            is_causal,
        ))
    }

    /// Declares an attention sub-layer of the layer whose tensors' names start with `layer`.
    pub fn sublayer(
        parameters: &mut ParameterList,
        dropout_sites: &mut DropoutSites,
        config: &Config,
        layer: &str,
        kind: AttentionKind,
        relative_positions: Option<RelativePositions>,
    ) -> Sublayer<Self> {
        let name = match kind {
            AttentionKind::Encoder | AttentionKind::Decoder => format!("{layer}.self_attn"),
            AttentionKind::Cross => format!("{layer}.encoder_attn"),
        };
        let projection = |letter: &str, outputs| Projection {
            name: format!("{name}.{letter}_proj"),
            outputs,
        };
        let heads = config.attention_heads();
        let query = projection("q", heads.key_width());
        let key = projection("k", heads.key_width());
        let value = projection("v", heads.value_width());
        // This gain starts the three projections as if they were one matrix of thrice the height.
        let gain = 0.5f64.sqrt();

        let width = config.d_model;
        let projections = if kind == AttentionKind::Cross {
            QueriesKeysValues::Separate {
                queries: parameters.fused_linear(&[query], width, gain),
                keys_values: parameters.fused_linear(&[key, value], width, gain),
            }
        } else {
            QueriesKeysValues::Joint(parameters.fused_linear(&[query, key, value], width, gain))
        };
        let sites = dropout_sites.next_sublayer();
        let branch = Self {
            kind,
            heads,
            projections,
            output: parameters.linear(format!("{name}.out_proj"), heads.value_width(), width),
            relative_positions,
            dropout_site: sites.inner,
        };
        let norm_name = format!("{name}_layer_norm");
        Sublayer::new(parameters, config, branch, &norm_name, sites.output)
    }

    /// Describes the attention over the `projected` queries, keys and values to the back end.
    fn inputs<'a, B: Backend>(
        &'a self,
        context: &'a Context<B>,
        projected: &'a QueriesKeysValues<Projected<B::Matrix>>,
    ) -> AttentionInputs<'a, B::Matrix> {
        let masks = Masks {
            causal: self.kind == AttentionKind::Decoder,
            dropout: context.dropout(context.regularisation.attention_dropout, self.dropout_site),
        };
        let key_text = match self.kind {
            AttentionKind::Cross => source(context).text,
            AttentionKind::Encoder | AttentionKind::Decoder => context.text,
        };
        AttentionInputs {
            heads: self.heads,
            projections: projected,
            query_text: context.text,
            key_text,
            masks,
            relative_positions: self.relative_positions.as_ref(),
        }
    }

    /// Returns the cache that a search starts with.
    ///
    /// A cross-attention's holds the keys and values of the `encoded_source`, which so are made
    /// once for a sentence, and not once for each hypothesis and step.
    pub fn new_cache<B: Backend>(
        &self,
        context: &Context<B>,
        encoded_source: &B::Matrix,
    ) -> Result<KeyValueCache<B::Matrix>> {
        let QueriesKeysValues::Separate { keys_values, .. } = self.projections else {
            return Ok(KeyValueCache(None));
        };
        let rows = context
            .backend
            .linear(context.weights, keys_values, encoded_source)?;
        Ok(KeyValueCache(Some(rows)))
    }

    /// Attends from one new token of each hypothesis to its `visible` rows of the cache.
    ///
    /// A self-attention first adds the new tokens' keys and values to the cache.
    fn step<B: Backend>(
        &self,
        context: &Context<B>,
        input: &B::Matrix,
        cache: &mut KeyValueCache<B::Matrix>,
        visible: &Visible,
    ) -> Result<Projected<B::Matrix>> {
        let backend = context.backend;
        let projected = backend.linear(context.weights, *self.projections.queries(), input)?;
        if self.kind != AttentionKind::Cross {
            let columns = self.projections.key_value_columns(self.heads);
            cache.0 = Some(backend.append(cache.0.take(), &projected, columns)?);
        }
        let inputs = CachedInputs {
            heads: self.heads,
            queries: &projected,
            cache: cache.0.as_ref().expect("the cache has been filled"),
            visible,
            relative_positions: self.relative_positions.as_ref(),
        };
        let attended = backend.cached_attention(context.weights, &inputs)?;
        context.project(self.output, &attended)
    }
}

/// Returns the encoder's output, for a cross-attention.
fn source<'a, B: Backend>(context: &'a Context<B>) -> &'a EncodedSource<'a, B::Matrix> {
    let source = context.source.as_ref();
    source.expect("a decoder's context has the encoder's output")
}

impl Branch for Attention {
    type Saved<Matrix> = SavedAttention<Matrix>;

    fn first_parameter(&self) -> usize {
        self.projections.queries().weight.offset
    }

    fn forward<B: Backend>(
        &self,
        context: &Context<B>,
        input: &B::Matrix,
    ) -> Result<(Projected<B::Matrix>, SavedAttention<B::Matrix>)> {
        let projected = match self.projections {
            QueriesKeysValues::Joint(all) => QueriesKeysValues::Joint(context.project(all, input)?),
            QueriesKeysValues::Separate {
                queries,
                keys_values,
            } => QueriesKeysValues::Separate {
                queries: context.project(queries, input)?,
                keys_values: context.project(keys_values, source(context).states)?,
            },
        };
        let inputs = self.inputs(context, &projected);
        let attended = context.backend.attention(context.weights, &inputs)?;
        let output = context.project(self.output, &attended)?;
        Ok((
            output,
            SavedAttention {
                projected,
                attended,
            },
        ))
    }

    fn backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        input: &B::Matrix,
        saved: SavedAttention<B::Matrix>,
        d_output: &B::Matrix,
        d_input: Option<B::Matrix>,
    ) -> Result<B::Matrix> {
        let Context {
            backend, weights, ..
        } = *context;
        let d_attended =
            context.linear_backward(backward, self.output, &saved.attended, d_output, None)?;
        let inputs = self.inputs(context, &saved.projected);
        let d_projected =
            backend.attention_backward(weights, backward.gradients, &inputs, &d_attended)?;
        drop(d_attended);

        // A cross-attention's keys and values were made from the encoder's output.
        if self.kind == AttentionKind::Cross {
            let layer = *self.projections.keys_values();
            let d_keys_values = d_projected.keys_values();
            context.weight_backward(backward, layer, source(context).states, d_keys_values)?;
            if backward.trains_encoder {
                let earlier = backward.d_source.take();
                let d_source = backend.input_backward(weights, layer, d_keys_values, earlier)?;
                backward.d_source = Some(d_source);
            }
        }
        let layer = *self.projections.queries();
        context.linear_backward(backward, layer, input, d_projected.queries(), d_input)
    }
}

/// One attention's keys and values during a search, as `[tokens, key width + value width]`.
///
/// A self-attention's is empty until the first step.
pub struct KeyValueCache<Matrix>(Option<Matrix>);

impl Sublayer<Attention> {
    /// Runs the sub-layer on one new token of each hypothesis, `[hypotheses, d_model]`.
    pub fn step<B: Backend>(
        &self,
        context: &Context<B>,
        input: B::Matrix,
        cache: &mut KeyValueCache<B::Matrix>,
        visible: &Visible,
    ) -> Result<B::Matrix> {
        let cached_attention = |input: &B::Matrix| {
            let output = self.branch.step(context, input, cache, visible)?;
            Ok((output, ()))
        };
        let (output, _) = self.forward_with(context, input, cached_attention)?;
        Ok(output)
    }
}

//! The multi-head attention of the paper's section 3.2, over whole sentences and over a cache.

use pipe_messages::Result;
use pipe_ops::{
    AttentionGradients, AttentionInputs, Backend, Heads, InputGradient, Linear, Masks, Visible,
};

use super::context::{Backward, Context, EncodedSource};
use super::dropout_sites::{DropoutSite, DropoutSites};
use super::sublayer::{Branch, Sublayer};
use crate::config::Config;
use crate::parameters::{ParameterList, Projection};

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
    pub query: Linear,
    /// Makes the keys and the values side by side, in one matmul.
    pub key_value: Linear,
    pub output: Linear,
    dropout_site: DropoutSite,
}

/// What the backward pass needs. It computes the attention weights again, to save memory.
pub struct SavedAttention<Matrix> {
    /// `[query tokens, key width]`
    pub queries: Matrix,
    /// `[key tokens, key width + value width]`
    pub keys_values: Matrix,
    /// The results of all heads, `[query tokens, value width]`.
    attended: Matrix,
}

impl Attention {
    /// Declares an attention sub-layer of the layer whose tensors' names start with `layer`.
    pub fn sublayer(
        parameters: &mut ParameterList,
        dropout_sites: &mut DropoutSites,
        config: &Config,
        layer: &str,
        kind: AttentionKind,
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
        let sites = dropout_sites.next_sublayer();
        let branch = Self {
            kind,
            heads,
            query: parameters.fused_linear(&[query], width, gain),
            key_value: parameters.fused_linear(&[key, value], width, gain),
            output: parameters.linear(format!("{name}.out_proj"), heads.value_width(), width),
            dropout_site: sites.inner,
        };
        let norm_name = format!("{name}_layer_norm");
        Sublayer::new(parameters, config, branch, &norm_name, sites.output)
    }

    /// Returns the encoder's output if this is a cross-attention, and else nothing.
    fn source<'a, B: Backend>(
        &self,
        context: &'a Context<B>,
    ) -> Option<&'a EncodedSource<'a, B::Matrix>> {
        if self.kind != AttentionKind::Cross {
            return None;
        }
        let source = context.source.as_ref();
        Some(source.expect("a decoder's context has the encoder's output"))
    }

    /// Describes the attention of `queries` over `keys_values` to the back end.
    fn inputs<'a, B: Backend>(
        &self,
        context: &'a Context<B>,
        queries: &'a B::Matrix,
        keys_values: &'a B::Matrix,
    ) -> AttentionInputs<'a, B::Matrix> {
        let masks = Masks {
            causal: self.kind == AttentionKind::Decoder,
            dropout: context.dropout(context.regularisation.attention_dropout, self.dropout_site),
        };
        AttentionInputs {
            heads: self.heads,
            queries,
            query_text: context.text,
            keys_values,
            key_text: self
                .source(context)
                .map_or(context.text, |source| source.text),
            masks,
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
        if self.kind != AttentionKind::Cross {
            return Ok(KeyValueCache(None));
        }
        let keys_values = context.linear(self.key_value, encoded_source)?;
        Ok(KeyValueCache(Some(keys_values)))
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
    ) -> Result<B::Matrix> {
        let backend = context.backend;
        if self.kind != AttentionKind::Cross {
            let new_rows = context.linear(self.key_value, input)?;
            cache.0 = match cache.0.take() {
                Some(earlier_rows) => Some(backend.append(earlier_rows, &new_rows)?),
                None => Some(new_rows),
            };
        }
        let keys_values = cache.0.as_ref().expect("the cache has been filled");
        let queries = context.linear(self.query, input)?;
        let attended = backend.cached_attention(self.heads, &queries, keys_values, visible)?;
        context.linear(self.output, &attended)
    }
}

impl Branch for Attention {
    type Saved<Matrix> = SavedAttention<Matrix>;

    fn first_parameter(&self) -> usize {
        self.query.weight.offset
    }

    fn forward<B: Backend>(
        &self,
        context: &Context<B>,
        input: &B::Matrix,
    ) -> Result<(B::Matrix, SavedAttention<B::Matrix>)> {
        let key_input = self.source(context).map_or(input, |source| source.states);
        let queries = context.linear(self.query, input)?;
        let keys_values = context.linear(self.key_value, key_input)?;
        let inputs = self.inputs(context, &queries, &keys_values);
        let attended = context.backend.attention(inputs)?;
        let output = context.linear(self.output, &attended)?;
        Ok((
            output,
            SavedAttention {
                queries,
                keys_values,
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
        d_input: InputGradient<B::Matrix>,
    ) -> Result<B::Matrix> {
        use InputGradient::{AddedTo, New};

        let d_attended =
            context.linear_backward(backward, self.output, &saved.attended, d_output, New)?;
        let inputs = self.inputs(context, &saved.queries, &saved.keys_values);
        let AttentionGradients {
            d_queries,
            d_keys_values,
        } = context.backend.attention_backward(inputs, &d_attended)?;
        drop(d_attended);
        let d_input = context.linear_backward(backward, self.query, input, &d_queries, d_input)?;

        // The gradient of the keys and values goes to whichever matrix they were made from.
        let Some(source) = self.source(context) else {
            let d_input = AddedTo(d_input);
            return context.linear_backward(
                backward,
                self.key_value,
                input,
                &d_keys_values,
                d_input,
            );
        };
        let d_source = backward.d_source.take().map_or(New, AddedTo);
        let d_source = context.linear_backward(
            backward,
            self.key_value,
            source.states,
            &d_keys_values,
            d_source,
        )?;
        backward.d_source = Some(d_source);
        Ok(d_input)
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

//! The embeddings and positional encodings of the paper's sections 3.4 and 3.5.

use pipe_messages::Result;
use pipe_ops::{Backend, Dropout, Embedding, Norm, Normalised, ParameterRange, PositionTable};

use super::context::{Backward, Context};
use super::dropout_sites::{DropoutSite, Side};
use crate::freezing::Freezing;
use crate::parameters::ParameterList;
use crate::{Config, Positions};

/// Turns each token into `dropout(word · √d_model + position)`. A norm may come before the dropout.
pub struct Embeddings {
    pub tables: Embedding,
    pub norm: Option<Norm>,
    dropout_site: DropoutSite,
}

/// What the backward pass needs, if there is a norm.
pub type SavedEmbeddings<Matrix> = Option<Normalised<Matrix>>;

impl Embeddings {
    /// Declares one side's positions and norm, if it has any. `words` is `[vocabulary, d_model]`.
    pub fn new(
        parameters: &mut ParameterList,
        config: &Config,
        side: Side,
        words: ParameterRange,
    ) -> Self {
        let side_name = side.name();
        let positions = if config.position_kind() == Positions::Learned {
            let name = format!("{side_name}.embed_positions");
            let rows = config.learned_positions();
            PositionTable::Learned(parameters.embedding(&name, rows, config.d_model))
        } else {
            config
                .sinusoids()
                .map_or(PositionTable::None, PositionTable::Fixed)
        };
        let scale = if config.scales_embeddings() {
            (config.d_model as f32).sqrt()
        } else {
            1.0
        };
        let has_norm = config.embedding_norm == Some(true);
        Self {
            tables: Embedding {
                words,
                scale,
                positions,
            },
            norm: has_norm.then(|| parameters.norm(&format!("{side_name}.layernorm_embedding"))),
            dropout_site: DropoutSite::of_embeddings(side),
        }
    }

    /// Returns the embeddings of the context's text, `[tokens, d_model]`, and what `backward` needs.
    pub fn forward<B: Backend>(
        &self,
        context: &Context<B>,
    ) -> Result<(B::Matrix, SavedEmbeddings<B::Matrix>)> {
        let Context {
            backend,
            weights,
            text,
            ..
        } = *context;
        let dropout = self.dropout(context);
        let Some(norm) = self.norm else {
            return Ok((backend.embed(weights, self.tables, text, dropout)?, None));
        };
        let embedded = backend.embed(weights, self.tables, text, Dropout::none(text))?;
        let (mut output, normalised) = backend.layer_norm(weights, norm, &embedded)?;
        if dropout.drops_any() {
            output = backend.scale_and_drop(&output, 1.0, dropout)?;
        }
        Ok((output, Some(normalised)))
    }

    /// Returns whether either table, or the norm, is trained.
    pub fn is_trained(&self, freezing: &Freezing) -> bool {
        let positions = self.tables.learned_positions();
        freezing.trains(self.tables.words)
            || positions.is_some_and(|table| freezing.trains(table))
            || self
                .norm
                .is_some_and(|norm| freezing.trains_any(norm.parameters()))
    }

    /// Adds to the gradients of its parameters, unless they are frozen.
    pub fn backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        saved: SavedEmbeddings<B::Matrix>,
        mut d_output: B::Matrix,
    ) -> Result<()> {
        if !self.is_trained(backward.freezing) {
            return Ok(());
        }
        let Context {
            backend,
            weights,
            text,
            ..
        } = *context;
        let mut dropout = self.dropout(context);
        if let (Some(norm), Some(normalised)) = (self.norm, saved) {
            let d_norm = backend.scale_and_drop(&d_output, 1.0, dropout)?;
            d_output = backend.layer_norm_backward(
                weights,
                backward.gradients,
                norm,
                normalised,
                d_norm,
            )?;
            dropout = Dropout::none(text);
        }
        for lookup in self.tables.lookups(text) {
            if backward.freezing.trains(lookup.table) {
                backend.embed_backward(backward.gradients, lookup, dropout, &d_output)?;
            }
        }
        Ok(())
    }

    fn dropout<'a, B: Backend>(&self, context: &Context<'a, B>) -> Dropout<'a> {
        context.dropout(context.regularisation.dropout, self.dropout_site)
    }
}

//! The embeddings and positional encodings of the paper's sections 3.4 and 3.5.

use pipe_messages::Result;
use pipe_ops::{Backend, Dropout, Embedding, ParameterRange};

use super::context::{Backward, Context};
use super::dropout_sites::{DropoutSite, Side};
use crate::config::{Config, Positions};
use crate::freezing::Freezing;
use crate::parameters::ParameterList;

/// The rows of a learned table of positions. Later positions share the last one.
const LEARNED_POSITIONS: usize = 1024;

/// Turns each token into `dropout(word · √d_model + position)`.
pub struct Embeddings {
    pub tables: Embedding,
    dropout_site: DropoutSite,
}

impl Embeddings {
    /// Declares one side's positions, if they are learned. `words` is `[vocabulary, d_model]`.
    pub fn new(
        parameters: &mut ParameterList,
        config: &Config,
        side: Side,
        words: ParameterRange,
    ) -> Self {
        let positions = match config.positions {
            None | Some(Positions::Sinusoidal) => None,
            Some(Positions::Learned) => {
                let name = format!("{}.embed_positions", side.name());
                Some(parameters.embedding(&name, LEARNED_POSITIONS, config.d_model))
            }
        };
        Self {
            tables: Embedding { words, positions },
            dropout_site: DropoutSite::of_embeddings(side),
        }
    }

    /// Returns the embeddings of the context's text, as `[tokens, d_model]`.
    pub fn forward<B: Backend>(&self, context: &Context<B>) -> Result<B::Matrix> {
        let Context {
            backend,
            weights,
            text,
            ..
        } = *context;
        backend.embed(weights, self.tables, text, self.dropout(context))
    }

    /// Returns whether either table is trained.
    pub fn is_trained(&self, freezing: &Freezing) -> bool {
        let Embedding { words, positions } = self.tables;
        freezing.trains(words) || positions.is_some_and(|table| freezing.trains(table))
    }

    /// Adds to the gradients of the learned tables, unless they are frozen.
    pub fn backward<B: Backend>(
        &self,
        context: &Context<B>,
        backward: &mut Backward<B>,
        d_output: &B::Matrix,
    ) -> Result<()> {
        let Context { backend, text, .. } = *context;
        let dropout = self.dropout(context);
        for lookup in self.tables.lookups(text) {
            if backward.freezing.trains(lookup.table) {
                backend.embed_backward(backward.gradients, lookup, dropout, d_output)?;
            }
        }
        Ok(())
    }

    fn dropout<'a, B: Backend>(&self, context: &Context<'a, B>) -> Dropout<'a> {
        context.dropout(context.regularisation.dropout, self.dropout_site)
    }
}

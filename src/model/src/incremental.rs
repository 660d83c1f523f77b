//! The decoder, one token at a time, with cached keys and values.

use pipe_messages::Result;
use pipe_ops::{Backend, Candidate, Choice, DecoderOutput, Dropout, Sentences, Visible};

use crate::layout::{Branch, Keys};
use crate::pass::Pass;
use crate::search::Extension;

pub struct Incremental<'a, B: Backend> {
    pass: Pass<'a, B>,
    source: &'a Sentences,
    /// For each sub-layer that attends: the source's keys and values, or those of every token so far.
    caches: Vec<Option<B::Matrix>>,
    cached_rows: u32,
    /// For each hypothesis of the last step, the cache rows of its tokens.
    histories: Visible,
    position: u32,
}

impl<'a, B: Backend> Incremental<'a, B> {
    /// Runs the encoder. The source's keys and values are made once a sentence, not once a hypothesis.
    pub fn new(pass: Pass<'a, B>, source: &'a Sentences) -> Result<Self> {
        let memory = pass.encode(source)?;
        let caches = pass
            .layout
            .decoder
            .iter()
            .map(|sublayer| match sublayer.branch {
                Branch::Attention {
                    key_value,
                    over: Keys::Source,
                    ..
                } => pass
                    .backend
                    .linear(pass.weights, key_value, &memory, None)
                    .map(Some),
                _ => Ok(None),
            });
        let caches = caches.collect::<Result<_>>()?;
        Ok(Self {
            pass,
            source,
            caches,
            cached_rows: 0,
            histories: Visible::default(),
            position: 0,
        })
    }

    pub fn best_tokens(
        &mut self,
        extensions: &[Extension],
        choice: Choice,
    ) -> Result<Vec<Candidate>> {
        let Pass {
            backend,
            layout,
            weights,
            ..
        } = self.pass;
        backend.best_tokens(weights, layout.table, &self.step(extensions)?, choice)
    }

    /// Pairs the result of [`Self::step`] with this model's output layer.
    pub fn output<'o>(&'o self, hidden: &'o B::Matrix) -> DecoderOutput<'o, B> {
        DecoderOutput {
            weights: self.pass.weights,
            table: self.pass.layout.table,
            hidden,
        }
    }

    /// Reads one more token of each hypothesis, and returns the input of the output layer.
    pub fn step(&mut self, extensions: &[Extension]) -> Result<B::Matrix> {
        let Pass {
            backend,
            layout,
            weights,
            ..
        } = self.pass;
        let (mut tokens, mut histories, mut sources) =
            (Sentences::default(), Visible::default(), Visible::default());
        for (extension, row) in extensions.iter().zip(self.cached_rows..) {
            tokens.push([extension.token], 0, self.position);
            let earlier = extension
                .parent
                .map_or(&[][..], |parent| self.histories.rows(parent));
            histories.push(earlier.iter().copied().chain([row]));
            sources.push(self.source.rows(extension.sentence).map(|row| row as u32));
        }
        let mut stream = backend.embed(
            weights,
            layout.embeddings[1],
            &tokens,
            Dropout::none(&tokens),
        )?;
        for (sublayer, cache) in layout.decoder.iter().zip(&mut self.caches) {
            let (input, bypass) = self.pass.enter(sublayer.norm, stream)?;
            let inner = match sublayer.branch {
                Branch::FeedForward { expand } => {
                    backend.linear(weights, expand, &input, Some(pipe_ops::Activation::Relu))?
                }
                Branch::Attention {
                    query,
                    key_value,
                    over,
                } => {
                    let keys = || backend.linear(weights, key_value, &input, None);
                    let (keys, visible) = match cache.take() {
                        Some(source) if over == Keys::Source => (source, &sources),
                        Some(earlier) => (backend.append(earlier, &keys()?)?, &histories),
                        None => (keys()?, &histories),
                    };
                    let queries = backend.linear(weights, query, &input, None)?;
                    backend.cached_attention(layout.heads, &queries, cache.insert(keys), visible)?
                }
            };
            let branch = backend.linear(weights, sublayer.output, &inner, None)?;
            (stream, _) = self.pass.leave(
                sublayer.norm,
                (&input, bypass),
                branch,
                Dropout::none(&tokens),
            )?;
        }
        self.histories = histories;
        self.cached_rows += extensions.len() as u32;
        self.position += 1;
        Ok(self.pass.finish(1, stream)?.0)
    }
}

//! Runs the decoder one token at a time for a search, and keeps track of what its caches hold.
//!
//! Each step appends one row to the caches for each hypothesis, and no row ever moves. A hypothesis
//! is the list of its rows, so reordering a beam copies only those lists.

use pipe_messages::Result;
use pipe_ops::{Backend, DecoderOutput, Sentences, Shortlisted, TokenLists, Visible};

use crate::decoder::{LayerCache, VisibleRows};
use crate::layers::Mode;
use crate::pass::Pass;
use crate::search::Extension;

/// One model's decoder, partway through the hypotheses of a batch of sentences.
pub struct Incremental<'a, B: Backend> {
    pass: Pass<'a, B>,
    source: &'a Sentences,
    caches: Vec<LayerCache<B::Matrix>>,
    /// The number of target tokens in each cache.
    cached_rows: u32,
    /// For each hypothesis of the last step, the cache rows of its tokens.
    histories: Visible,
    /// For each sentence, the cache rows of the tokens that were read before its search began.
    start_rows: Option<Visible>,
    /// The position of the tokens that the next step reads.
    position: u32,
    /// The tokens that each sentence may be translated with, if they are limited.
    shortlists: Option<B::Shortlists>,
    /// For each hypothesis of the last step, the index of its sentence.
    sentences: Vec<u32>,
}

impl<'a, B: Backend> Incremental<'a, B> {
    /// Runs the encoder on `source`, and returns a decoder that has read no token yet.
    ///
    /// `shortlists` has the tokens that each sentence may be translated with, if they are limited.
    pub fn new(
        pass: Pass<'a, B>,
        source: &'a Sentences,
        shortlists: Option<&TokenLists>,
    ) -> Result<Self> {
        let encoded = pass.encode(source)?;
        let context = pass.context(source, Mode::Inference);
        let caches = pass.layout.decoder.new_caches(&context, &encoded)?;
        let layer = pass.layout.output.layer;
        let prepare = |lists| pass.backend.shortlists(pass.weights, layer, lists);
        let shortlists = shortlists.map(prepare).transpose()?;
        Ok(Self {
            pass,
            source,
            caches,
            cached_rows: 0,
            histories: Visible::default(),
            start_rows: None,
            position: 0,
            shortlists,
            sentences: Vec::new(),
        })
    }

    /// Reads `ids` at the start of every sentence. The search then goes on after them.
    pub fn read_start(&mut self, ids: &[u32]) -> Result<()> {
        for &id in ids {
            self.step(&Extension::first_step(self.source.count(), id))?;
            self.start_rows = Some(std::mem::take(&mut self.histories));
        }
        Ok(())
    }

    /// Reads the token of each extension, and returns the output layer's input, `[extensions,
    /// d_model]`.
    pub fn step(&mut self, extensions: &[Extension]) -> Result<B::Matrix> {
        let mut tokens = Sentences::default();
        let mut visible = VisibleRows::default();
        self.sentences.clear();
        for (extension, new_row) in extensions.iter().zip(self.cached_rows..) {
            self.sentences.push(extension.sentence as u32);
            tokens.push([extension.token], 0, self.position);
            let earlier_rows = match (extension.parent, &self.start_rows) {
                (Some(parent), _) => self.histories.rows(parent),
                (None, Some(start_rows)) => start_rows.rows(extension.sentence),
                (None, None) => &[],
            };
            visible
                .target
                .push(earlier_rows.iter().copied().chain([new_row]));
            let source_rows = self.source.rows(extension.sentence);
            visible.source.push(source_rows.map(|row| row as u32));
        }

        let context = self.pass.context(&tokens, Mode::Inference);
        let decoder = &self.pass.layout.decoder;
        let hidden = decoder.step(&context, &mut self.caches, &visible)?;

        self.histories = visible.target;
        self.cached_rows += extensions.len() as u32;
        self.position += 1;
        Ok(hidden)
    }

    /// Pairs the result of [`Self::step`] with this model's output layer.
    pub fn output<'o>(&'o self, hidden: &'o B::Matrix) -> DecoderOutput<'o, B> {
        let shortlisted = self.shortlists.as_ref().map(|lists| Shortlisted {
            lists,
            sentences: &self.sentences,
        });
        DecoderOutput {
            weights: self.pass.weights,
            layer: self.pass.layout.output.layer,
            hidden,
            shortlisted,
        }
    }
}

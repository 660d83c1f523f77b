//! Runs the whole Transformer over a micro-batch of sentence pairs, forward and backward.

use pipe_messages::Result;
use pipe_ops::{Backend, Gradients, Sentences, TokenLoss, Weights};

use crate::batch::MicroBatch;
use crate::buckets::Buckets;
use crate::freezing::Freezing;
use crate::layers::{Backward, Context, EncodedSource, Mode};
use crate::layout::Layout;
use crate::regularisation::Regularisation;

/// A model that is ready to run: its layers, their weights, and the back end to compute on.
pub struct Pass<'a, B: Backend> {
    pub backend: &'a B,
    pub layout: &'a Layout,
    pub weights: &'a Weights<B>,
    pub regularisation: Regularisation,
}

impl<'a, B: Backend> Pass<'a, B> {
    /// Returns the context of layers that read `text` alone.
    pub fn context(&self, text: &'a Sentences, mode: Mode) -> Context<'a, B> {
        Context {
            backend: self.backend,
            weights: self.weights,
            regularisation: self.regularisation,
            mode,
            text,
            source: None,
        }
    }

    /// Returns the context of a decoder that reads the targets and attends to the `encoded`
    /// sources.
    pub fn decoder_context(
        &self,
        micro_batch: &'a MicroBatch,
        encoded: &'a B::Matrix,
        mode: Mode,
    ) -> Context<'a, B> {
        let source = EncodedSource {
            states: encoded,
            text: &micro_batch.source,
        };
        Context {
            source: Some(source),
            ..self.context(&micro_batch.target, mode)
        }
    }

    /// Returns the encoder's output, `[source tokens, d_model]`.
    pub fn encode(&self, source: &Sentences) -> Result<B::Matrix> {
        let context = self.context(source, Mode::Inference);
        let (encoded, _) = self.layout.encoder.forward(&context, None)?;
        Ok(encoded)
    }

    /// Returns the input of the output layer, `[target tokens, d_model]`.
    pub fn hidden(&self, micro_batch: &MicroBatch) -> Result<B::Matrix> {
        let encoded = self.encode(&micro_batch.source)?;
        let context = self.decoder_context(micro_batch, &encoded, Mode::Inference);
        let (hidden, _) = self.layout.decoder.forward(&context, None)?;
        Ok(hidden)
    }

    /// Returns the loss of each target token.
    pub fn losses(&self, micro_batch: &MicroBatch) -> Result<Vec<TokenLoss>> {
        let hidden = self.hidden(micro_batch)?;
        let context = self.context(&micro_batch.target, Mode::Inference);
        let targets = &micro_batch.next_tokens;
        let losses = self.layout.output.forward(&context, &hidden, targets)?;
        self.backend.read_losses(losses)
    }

    /// Adds the gradient of `scale` times the sum of the smoothed losses, and returns the losses.
    ///
    /// With R-Drop, the losses of the tokens are followed by those of their copies.
    ///
    /// Nothing is propagated below the lowest layer that `freezing` leaves to train.
    ///
    /// The `buckets` are told of each finished sub-layer, so that they can start summing over
    /// ranks.
    pub fn add_gradient(
        &self,
        micro_batch: &MicroBatch,
        scale: f32,
        freezing: &Freezing,
        gradients: &mut Gradients<B>,
        mut buckets: Option<&mut Buckets<B::ParameterBuffer>>,
    ) -> Result<B::Losses> {
        let Layout {
            encoder,
            decoder,
            output,
            ..
        } = self.layout;
        let doubled = self.regularisation.r_drop.map(|_| micro_batch.doubled());
        let micro_batch = doubled.as_ref().unwrap_or(micro_batch);

        let lowest_in_encoder = encoder.lowest_trained_layer(freezing);
        let trains_encoder = lowest_in_encoder.is_some();
        // The encoder gets its gradient from every layer of the decoder.
        let lowest_in_decoder = if trains_encoder {
            Some(0)
        } else {
            decoder.lowest_trained_layer(freezing)
        };

        let encoder_context = self.context(&micro_batch.source, Mode::Training);
        let (encoded, saved_encoder) = encoder.forward(&encoder_context, lowest_in_encoder)?;
        let decoder_context = self.decoder_context(micro_batch, &encoded, Mode::Training);
        let (hidden, saved_decoder) = decoder.forward(&decoder_context, lowest_in_decoder)?;

        let mut start_sums = |gradients: &Gradients<B>, offset| match &mut buckets {
            Some(buckets) => buckets.reached(gradients, offset),
            None => Ok(()),
        };
        let backward = &mut Backward {
            gradients,
            freezing,
            trains_encoder,
            d_source: None,
            on_sublayer_done: &mut start_sums,
        };
        let targets = &micro_batch.next_tokens;
        let (losses, d_hidden) =
            output.forward_and_backward(&decoder_context, backward, &hidden, targets, scale)?;
        decoder.backward(&decoder_context, backward, saved_decoder, d_hidden)?;
        if let Some(d_encoded) = backward.d_source.take() {
            encoder.backward(&encoder_context, backward, saved_encoder, d_encoded)?;
        }
        Ok(losses)
    }
}

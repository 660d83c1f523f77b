//! The Transformer's forward and backward passes over whole sentences.

use pipe_messages::Result;
use pipe_ops::{
    Activation, AttentionGradients, AttentionInputs, Backend, Dropout, Gradients, InputGradient,
    Loss, Masks, Normalised, Sentences, TokenLoss, Weights,
};

use crate::Regularisation;
use crate::batch::MicroBatch;
use crate::buckets::Buckets;
use crate::layout::{Branch, Keys, Layout, Sublayer};

pub struct Pass<'a, B: Backend> {
    pub backend: &'a B,
    pub layout: &'a Layout,
    pub weights: &'a Weights<B>,
    pub regularisation: Regularisation,
}

/// The encoder or the decoder, with the text that it reads.
struct Stack<'a, Matrix> {
    sublayers: &'a [Sublayer],
    text: &'a Sentences,
    /// The encoder's output, for the decoder.
    memory: Option<(&'a Matrix, &'a Sentences)>,
}

impl<Matrix> Stack<'_, Matrix> {
    /// 0 for the encoder, 1 for the decoder.
    fn side(&self) -> usize {
        self.memory.is_some().into()
    }

    fn keys<'a>(&'a self, over: Keys, input: &'a Matrix) -> (&'a Matrix, &'a Sentences) {
        self.memory
            .filter(|_| over == Keys::Source)
            .unwrap_or((input, self.text))
    }
}

/// What a sub-layer's backward pass needs of its forward pass.
struct Saved<Matrix> {
    input: Matrix,
    /// An attention's queries, and its keys and values.
    projections: Option<(Matrix, Matrix)>,
    /// The input of the branch's last projection.
    inner: Matrix,
    normalised: Normalised<Matrix>,
}

type Projections<Matrix> = (Keys, Matrix, Matrix);

struct Tape<Matrix> {
    sublayers: Vec<Saved<Matrix>>,
    last_norm: Option<Normalised<Matrix>>,
}

impl<Matrix> Tape<Matrix> {
    fn new() -> Self {
        Self {
            sublayers: Vec::new(),
            last_norm: None,
        }
    }
}

impl<'a, B: Backend> Pass<'a, B> {
    /// `[source tokens, d_model]`
    pub fn encode(&self, source: &Sentences) -> Result<B::Matrix> {
        self.forward(&self.encoder(source), None)
    }

    /// The input of the output layer: `[target tokens, d_model]`.
    pub fn hidden(&self, piece: &MicroBatch) -> Result<B::Matrix> {
        self.forward(&self.decoder(piece, &self.encode(&piece.source)?), None)
    }

    pub fn losses(&self, piece: &MicroBatch) -> Result<Vec<TokenLoss>> {
        self.backend.read_losses(self.backend.loss(
            self.weights,
            self.loss(piece),
            &self.hidden(piece)?,
        )?)
    }

    /// Adds the gradient of `scale` times the sum of the smoothed losses. `buckets` hear of each finished sub-layer.
    pub fn add_gradient(
        &self,
        piece: &MicroBatch,
        scale: f32,
        gradients: &mut Gradients<B>,
        mut buckets: Option<&mut Buckets<B::ParameterBuffer>>,
    ) -> Result<B::Losses> {
        let (mut encoder_tape, mut decoder_tape) = (Tape::new(), Tape::new());
        let encoder = self.encoder(&piece.source);
        let memory = self.forward(&encoder, Some(&mut encoder_tape))?;
        let decoder = self.decoder(piece, &memory);
        let hidden = self.forward(&decoder, Some(&mut decoder_tape))?;
        let (losses, d_hidden) = self.backend.loss_backward(
            self.weights,
            gradients,
            self.loss(piece),
            &hidden,
            scale,
        )?;
        let d_memory = self.backward(
            &decoder,
            decoder_tape,
            d_hidden,
            gradients,
            buckets.as_deref_mut(),
        )?;
        self.backward(
            &encoder,
            encoder_tape,
            d_memory.expect("a decoder attends to the source"),
            gradients,
            buckets,
        )?;
        Ok(losses)
    }

    /// Of each attention in turn: what it looks at, its queries, and its keys and values.
    pub fn projections(&self, piece: &MicroBatch) -> Result<Vec<Projections<B::Matrix>>> {
        let mut tape = Tape::new();
        let memory = self.forward(&self.encoder(&piece.source), Some(&mut tape))?;
        self.forward(&self.decoder(piece, &memory), Some(&mut tape))?;
        let of_attention = |(sublayer, saved): (&Sublayer, Saved<_>)| match sublayer.branch {
            Branch::Attention { over, .. } => saved
                .projections
                .map(|(queries, keys)| (over, queries, keys)),
            Branch::FeedForward { .. } => None,
        };
        Ok(self
            .layout
            .encoder
            .iter()
            .chain(&self.layout.decoder)
            .zip(tape.sublayers)
            .filter_map(of_attention)
            .collect())
    }

    pub fn loss<'p>(&self, piece: &'p MicroBatch) -> Loss<'p> {
        Loss {
            table: self.layout.table,
            targets: &piece.next_tokens,
            smoothing: self.regularisation.label_smoothing,
        }
    }

    fn encoder(&self, source: &'a Sentences) -> Stack<'a, B::Matrix> {
        Stack {
            sublayers: &self.layout.encoder,
            text: source,
            memory: None,
        }
    }

    fn decoder(&self, piece: &'a MicroBatch, memory: &'a B::Matrix) -> Stack<'a, B::Matrix> {
        Stack {
            sublayers: &self.layout.decoder,
            text: &piece.target,
            memory: Some((memory, &piece.source)),
        }
    }

    /// Site 0 of a stack is its embedding, and its sub-layers follow.
    fn dropout<'s>(&self, stack: &Stack<'s, B::Matrix>, site: usize) -> Dropout<'s> {
        let Regularisation {
            dropout,
            seed,
            update,
            ..
        } = self.regularisation;
        Dropout::new(
            dropout,
            seed,
            update,
            2 * site as u64 + stack.side() as u64,
            stack.text,
        )
    }

    /// Of the weights in an attention, or of the activations in a feed-forward block.
    fn inner_dropout<'s>(&self, stack: &Stack<'s, B::Matrix>, index: usize) -> Dropout<'s> {
        let Regularisation {
            attention_dropout,
            activation_dropout,
            seed,
            update,
            ..
        } = self.regularisation;
        let is_attention = matches!(stack.sublayers[index].branch, Branch::Attention { .. });
        let rate = if is_attention {
            attention_dropout
        } else {
            activation_dropout
        };
        Dropout::new(
            rate,
            seed,
            update,
            1 << 32 | (2 * index + stack.side()) as u64,
            stack.text,
        )
    }

    fn dropped(&self, values: B::Matrix, dropout: Dropout) -> Result<B::Matrix> {
        if dropout.drops_any() {
            self.backend.add_dropped(None, &values, dropout)
        } else {
            Ok(values)
        }
    }

    fn forward(
        &self,
        stack: &Stack<B::Matrix>,
        mut tape: Option<&mut Tape<B::Matrix>>,
    ) -> Result<B::Matrix> {
        let Self {
            backend,
            weights,
            layout,
            ..
        } = *self;
        let mut stream = backend.embed(
            weights,
            layout.embeddings[stack.side()],
            stack.text,
            self.dropout(stack, 0),
        )?;
        for (index, sublayer) in stack.sublayers.iter().enumerate() {
            let ((input, bypass), dropout) = (
                self.enter(sublayer.norm, stream)?,
                self.inner_dropout(stack, index),
            );
            let (inner, projections) = match sublayer.branch {
                Branch::FeedForward { expand } => (
                    self.dropped(
                        backend.linear(weights, expand, &input, Some(Activation::Relu))?,
                        dropout,
                    )?,
                    None,
                ),
                Branch::Attention {
                    query,
                    key_value,
                    over,
                } => {
                    let (keys, key_text) = stack.keys(over, &input);
                    let queries = backend.linear(weights, query, &input, None)?;
                    let keys = backend.linear(weights, key_value, keys, None)?;
                    let masks = Masks {
                        causal: over == Keys::EarlierPositions,
                        dropout,
                    };
                    let context = backend.attention(AttentionInputs {
                        heads: layout.heads,
                        queries: &queries,
                        query_text: stack.text,
                        keys_values: &keys,
                        key_text,
                        masks,
                    })?;
                    (context, Some((queries, keys)))
                }
            };
            let branch = backend.linear(weights, sublayer.output, &inner, None)?;
            let (output, normalised) = self.leave(
                sublayer.norm,
                (&input, bypass),
                branch,
                self.dropout(stack, index + 1),
            )?;
            if let Some(tape) = &mut tape {
                tape.sublayers.push(Saved {
                    input,
                    projections,
                    inner,
                    normalised,
                });
            }
            stream = output;
        }
        let (output, last_norm) = self.finish(stack.side(), stream)?;
        if let Some(tape) = tape {
            tape.last_norm = last_norm;
        }
        Ok(output)
    }

    /// Returns the gradient of the stack's memory.
    fn backward(
        &self,
        stack: &Stack<B::Matrix>,
        tape: Tape<B::Matrix>,
        mut d_output: B::Matrix,
        gradients: &mut Gradients<B>,
        mut buckets: Option<&mut Buckets<B::ParameterBuffer>>,
    ) -> Result<Option<B::Matrix>> {
        use InputGradient::{AddedTo, New, ThroughActivation};
        let Self {
            backend,
            weights,
            layout,
            ..
        } = *self;
        if let Some(norm) = layout
            .last_norms
            .map(|norms| norms[stack.side()])
            .zip(tape.last_norm)
        {
            d_output = self.layer_norm_backward(gradients, norm, d_output)?;
        }
        let mut d_memory = None;
        for (index, (sublayer, saved)) in
            stack.sublayers.iter().zip(tape.sublayers).enumerate().rev()
        {
            let (
                Saved {
                    input,
                    projections,
                    inner,
                    normalised,
                },
                dropout,
            ) = (saved, self.inner_dropout(stack, index));
            let branch = |gradients: &mut Gradients<B>,
                          d_branch,
                          d_input: InputGradient<B::Matrix>| {
                let mut through =
                    |layer,
                     input: &B::Matrix,
                     d_output: &B::Matrix,
                     d_input: InputGradient<B::Matrix>| {
                        backend.linear_backward(weights, gradients, layer, input, d_output, d_input)
                    };
                let (query, key_value, over) = match sublayer.branch {
                    Branch::Attention {
                        query,
                        key_value,
                        over,
                    } => (query, key_value, over),
                    Branch::FeedForward { expand } => {
                        let d_inner = self.dropped(
                            through(
                                sublayer.output,
                                &inner,
                                &d_branch,
                                ThroughActivation {
                                    activation: Activation::Relu,
                                    at: &inner,
                                },
                            )?,
                            dropout,
                        )?;
                        return through(expand, &input, &d_inner, d_input);
                    }
                };
                let (queries, keys) = projections.expect("an attention saves its projections");
                let (key_input, key_text) = stack.keys(over, &input);
                let AttentionGradients {
                    d_queries,
                    d_keys_values: d_keys,
                } = backend.attention_backward(
                    AttentionInputs {
                        heads: layout.heads,
                        queries: &queries,
                        query_text: stack.text,
                        keys_values: &keys,
                        key_text,
                        masks: Masks {
                            causal: over == Keys::EarlierPositions,
                            dropout,
                        },
                    },
                    &through(sublayer.output, &inner, &d_branch, New)?,
                )?;
                let d_input = through(query, &input, &d_queries, d_input)?;
                if over != Keys::Source {
                    return through(key_value, key_input, &d_keys, AddedTo(d_input));
                }
                d_memory = Some(through(
                    key_value,
                    key_input,
                    &d_keys,
                    d_memory.take().map_or(New, AddedTo),
                )?);
                Ok(d_input)
            };
            let after = (d_output, stack.text, self.dropout(stack, index + 1));
            d_output =
                self.around_backward(gradients, (sublayer.norm, normalised), after, branch)?;
            buckets
                .iter_mut()
                .try_for_each(|buckets| buckets.reached(gradients, sublayer.start()))?;
        }
        let (embedding, dropout) = (layout.embeddings[stack.side()], self.dropout(stack, 0));
        backend.embed_backward(gradients, embedding, stack.text, dropout, &d_output)?;
        Ok(d_memory)
    }
}

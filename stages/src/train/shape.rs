//! The setting `model`: a model's config, without the parts that its tokenizer decides.

use pipe_messages::SettingError;
use pipe_model::{Activation, Config, NormKind, Positions};
use pipe_text::Subwords;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The size of the largest vocabulary, which every id that a setting names must lie in.
const LARGEST_VOCABULARY: usize = 1 << 24;

/// The sizes and the variant of a Transformer.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Shape {
    /// The number of layers in the encoder, and in the decoder unless `decoder_layers` is set.
    layers: usize,
    /// The number of layers in the decoder. If unset, it equals `layers`.
    decoder_layers: Option<usize>,
    /// The width of the embeddings and of each sub-layer's output.
    pub d_model: usize,
    /// The width of the hidden layer inside each feed-forward block.
    d_ff: usize,
    /// The number of heads in each attention block.
    heads: usize,
    /// The width of one head's queries and keys. If unset, it is `d_model / heads`.
    d_k: Option<usize>,
    /// The width of one head's values. If unset, it is `d_model / heads`.
    d_v: Option<usize>,
    /// How positions are encoded. They are sinusoidal if unset. `sinusoidal_halves` puts the sines before
    /// the cosines, as OPUS-MT does, and `sinusoidal_fairseq` is NLLB's form of that. With `learned`,
    /// the encoder and the decoder each learn a table. With `relative`, each learns a bias of its
    /// self-attention by the distance between two tokens, as T5 does.
    positions: Option<Positions>,
    /// The position of a sentence's first token, if positions are sinusoids. It is 0 if unset.
    position_offset: Option<usize>,
    /// The rows of a learned table of positions, the last of which also serves all later positions.
    /// It is 1024 if unset.
    max_positions: Option<usize>,
    /// How many buckets relative positions sort distances into. It is 32 if unset.
    relative_buckets: Option<usize>,
    /// The distance from which on relative positions share one bucket. It is 128 if unset.
    relative_max_distance: Option<usize>,
    /// Whether attention scores are divided by the square root of `d_k`. They are if unset.
    scale_attention: Option<bool>,
    /// Whether each layer norm comes before its sub-layer, with one more at the end of the encoder
    /// and of the decoder. If unset, each comes after its residual sum.
    pre_norm: Option<bool>,
    /// The kind of every norm. It is `layer` if unset. `rms` subtracts no mean and adds no bias.
    norm: Option<NormKind>,
    /// What a norm adds to the variance before it takes the root. It is 1e-5 if unset.
    norm_epsilon: Option<f64>,
    /// The activation inside each feed-forward block. It is `relu` if unset.
    activation: Option<Activation>,
    /// Whether each feed-forward block multiplies its activations by a second projection of its
    /// input. It does not if unset.
    gated: Option<bool>,
    /// Whether the linear layers of the attentions and the feed-forward blocks have biases. They do
    /// if unset.
    biases: Option<bool>,
    /// Whether word embeddings are multiplied by the square root of `d_model`. They are if unset.
    scale_embeddings: Option<bool>,
    /// Whether a norm follows the embeddings of each side. None does if unset.
    embedding_norm: Option<bool>,
    /// Whether the output layer's weight is the table of embeddings. It is if unset.
    tied_output: Option<bool>,
    /// Whether the output layer has a bias. It has none if unset.
    output_bias: Option<bool>,
    /// Whether the output layer's input is divided by the square root of `d_model`. It is not if
    /// unset.
    scale_output: Option<bool>,
    /// The id of the token that starts the decoder's input. It is the tokenizer's BOS if unset.
    start_id: Option<u32>,
    /// The ids of the tokens that every translation is forced to start with, and that are left out
    /// of its text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    forced_ids: Vec<u32>,
}

impl Default for Shape {
    fn default() -> Self {
        Self::of(&Config::base())
    }
}

impl Shape {
    /// Returns the shape of an existing model, in the form that enters a key.
    pub fn of(config: &Config) -> Self {
        let mut config = config.clone();
        config.unset_defaults();
        Self {
            layers: config.layers,
            decoder_layers: config.decoder_layers,
            d_model: config.d_model,
            d_ff: config.d_ff,
            heads: config.heads,
            d_k: config.d_k,
            d_v: config.d_v,
            positions: config.positions,
            scale_attention: config.scale_attention,
            pre_norm: config.pre_norm,
            position_offset: config.position_offset,
            max_positions: config.max_positions,
            relative_buckets: config.relative_buckets,
            relative_max_distance: config.relative_max_distance,
            norm: config.norm,
            norm_epsilon: config.norm_epsilon,
            activation: config.activation,
            gated: config.gated,
            biases: config.biases,
            scale_embeddings: config.scale_embeddings,
            embedding_norm: config.embedding_norm,
            tied_output: config.tied_output,
            output_bias: config.output_bias,
            scale_output: config.scale_output,
            start_id: Some(config.bos_id).filter(|id| *id != Config::base().bos_id),
            forced_ids: config.forced_ids,
        }
    }

    /// Returns whether a fine-tuning may state this shape. It need not repeat the `parent`'s tokens.
    pub fn describes(&self, parent: &Self) -> bool {
        let mut completed = self.clone();
        completed.start_id = self.start_id.or(parent.start_id);
        if self.forced_ids.is_empty() {
            completed.forced_ids = parent.forced_ids.clone();
        }
        completed == *parent
    }

    /// Returns the config of a model of this shape, for a tokenizer that `bpe` has learnt.
    pub fn config(&self, vocab_size: usize) -> Config {
        let base = Config::base();
        Config {
            vocab_size,
            layers: self.layers,
            decoder_layers: self.decoder_layers,
            d_model: self.d_model,
            d_ff: self.d_ff,
            heads: self.heads,
            d_k: self.d_k,
            d_v: self.d_v,
            positions: self.positions,
            scale_attention: self.scale_attention,
            pre_norm: self.pre_norm,
            position_offset: self.position_offset,
            max_positions: self.max_positions,
            relative_buckets: self.relative_buckets,
            relative_max_distance: self.relative_max_distance,
            norm: self.norm,
            norm_epsilon: self.norm_epsilon,
            activation: self.activation,
            gated: self.gated,
            biases: self.biases,
            scale_embeddings: self.scale_embeddings,
            embedding_norm: self.embedding_norm,
            tied_output: self.tied_output,
            output_bias: self.output_bias,
            scale_output: self.scale_output,
            bos_id: self.start_id.unwrap_or(base.bos_id),
            forced_ids: self.forced_ids.clone(),
            ..base
        }
    }

    /// Returns the config for any tokenizer. It fails if the settings name ids that it lacks.
    pub fn config_for(&self, subwords: &Subwords) -> Result<Config, SettingError> {
        let mut config = self.config(subwords.size());
        // The tokenizers of T5 and OPUS-MT have their EOS elsewhere, and start with padding.
        if let (Some(pad), Some(eos)) = (subwords.id("<pad>"), subwords.id("</s>"))
            && eos != config.eos_id
        {
            config.pad_id = pad;
            config.bos_id = self.start_id.unwrap_or(pad);
            config.eos_id = eos;
        }
        check(&config)?;
        Ok(config)
    }

    /// Returns a config with which to check settings before a tokenizer exists.
    pub fn config_without_tokenizer(&self) -> Config {
        self.config(LARGEST_VOCABULARY)
    }

    /// Returns the settings for `--smoke`, in which each width is an eighth of its own.
    pub fn smoke_settings(&self) -> Value {
        let usual_head_width = self.d_model / self.heads;
        json!({
            "d_model": self.d_model.div_ceil(8),
            "d_ff": self.d_ff.div_ceil(8),
            "d_k": self.d_k.unwrap_or(usual_head_width).div_ceil(8),
            "d_v": self.d_v.unwrap_or(usual_head_width).div_ceil(8),
        })
    }

    /// Checks the shape, and brings it into the form that enters a key.
    pub fn resolve(&mut self) -> Result<(), SettingError> {
        let config = self.config_without_tokenizer();
        check(&config)?;
        *self = Self::of(&config);
        Ok(())
    }
}

/// Checks a config, and names a mistake as the setting `model` spells it.
fn check(config: &Config) -> Result<(), SettingError> {
    config.check().map_err(|mut error| {
        if error.path == ["bos_id"] {
            error.path = vec!["start_id".to_owned()];
        }
        error.path.insert(0, "model".to_owned());
        error
    })
}

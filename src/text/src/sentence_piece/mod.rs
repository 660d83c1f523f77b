//! Tokenizers that come as SentencePiece models with a vocabulary of their own, as OPUS-MT's do.
//!
//! A model cuts a text into pieces, and the vocabulary gives each piece its id. No `tokenizer.json`
//! of Hugging Face's can say that, so our file of that name then holds [`SentencePieceFiles`].

mod model;
mod normaliser;

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use model::Model;

/// The token of all that the vocabulary lacks.
const UNKNOWN: &str = "<unk>";

/// The contents of the files that make up such a tokenizer.
#[derive(Serialize, Deserialize)]
pub struct SentencePieceFiles {
    /// The model that cuts sources, and then the one for targets if that is another.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub models: Vec<Vec<u8>>,
    /// The id of each token.
    pub vocabulary: BTreeMap<String, u32>,
    /// The tokens that are left out of a translation's text.
    pub special_tokens: Vec<String>,
}

/// What our file holds. The file of any other tokenizer lacks this field.
#[derive(Deserialize)]
struct File {
    sentencepiece: Option<SentencePieceFiles>,
}

impl SentencePieceFiles {
    /// Returns the bytes of the file that [`Subwords::read`](crate::Subwords::read) takes.
    pub fn to_json(&self) -> Vec<u8> {
        json!({"sentencepiece": self}).to_string().into_bytes()
    }

    /// Reads such a file. Returns `None` for any other tokenizer's.
    pub fn from_json(json: &[u8]) -> serde_json::Result<Option<Self>> {
        Ok(serde_json::from_slice::<File>(json)?.sentencepiece)
    }

    /// Returns a tokenizer that knows the vocabulary and can decode, but cannot cut a text.
    pub(crate) fn decoder(&self) -> tokenizers::Result<Tokenizer> {
        let mut added_tokens: Vec<Value> = Vec::new();
        for token in &self.special_tokens {
            if let Some(id) = self.vocabulary.get(token) {
                added_tokens.push(json!({
                    "id": id, "content": token, "special": true, "normalized": false,
                    "single_word": false, "lstrip": false, "rstrip": false,
                }));
            }
        }
        let description = json!({
            "added_tokens": added_tokens,
            "model": {"type": "WordLevel", "vocab": self.vocabulary, "unk_token": UNKNOWN},
            "decoder": {"type": "Sequence", "decoders": [
                {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
                {"type": "ByteFallback"},
            ]},
        });
        description.to_string().parse()
    }
}

fn to_base64<S: Serializer>(models: &[Vec<u8>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(models.iter().map(|bytes| BASE64_STANDARD.encode(bytes)))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Vec<u8>>, D::Error> {
    let texts = Vec::<String>::deserialize(deserializer)?;
    let decode = |text| {
        BASE64_STANDARD
            .decode(text)
            .map_err(serde::de::Error::custom)
    };
    texts.into_iter().map(decode).collect()
}

/// Turns text into the ids of a vocabulary.
pub(crate) struct SentencePiece {
    source: Model,
    target: Option<Model>,
    vocabulary: BTreeMap<String, u32>,
    unknown_id: u32,
}

impl SentencePiece {
    pub fn new(files: SentencePieceFiles) -> tokenizers::Result<Self> {
        let mut models = files.models.iter().map(|bytes| Model::parse(bytes));
        let unknown_id = files.vocabulary.get(UNKNOWN);
        Ok(Self {
            source: models.next().ok_or("it has no SentencePiece model")??,
            target: models.next().transpose()?,
            unknown_id: *unknown_id.ok_or("its vocabulary has no <unk>")?,
            vocabulary: files.vocabulary,
        })
    }

    pub fn model_count(&self) -> usize {
        1 + usize::from(self.target.is_some())
    }

    /// Returns the ids of a source. A language such as `>>deu<<` at its start is one token.
    pub fn encode_source(&self, text: &str) -> tokenizers::Result<Vec<u32>> {
        let language_end = match text.find("<<") {
            Some(index) if text.starts_with(">>") => index + "<<".len(),
            _ => 0,
        };
        let (language, sentence) = text.split_at(language_end);
        let Some(&language_id) = self.vocabulary.get(language).filter(|_| language_end > 0) else {
            return self.encode(&self.source, text);
        };
        let mut ids = vec![language_id];
        ids.extend(self.encode(&self.source, sentence)?);
        Ok(ids)
    }

    /// Returns the ids of a translation.
    pub fn encode_target(&self, text: &str) -> tokenizers::Result<Vec<u32>> {
        self.encode(self.target.as_ref().unwrap_or(&self.source), text)
    }

    fn encode(&self, model: &Model, text: &str) -> tokenizers::Result<Vec<u32>> {
        let id_of = |piece: &String| *self.vocabulary.get(piece).unwrap_or(&self.unknown_id);
        Ok(model.pieces(text)?.iter().map(id_of).collect())
    }
}

//! Reads a SentencePiece model file, and cuts text with the same kind of model from `tokenizers`.

use ahash::AHashMap;
use prost::Message;
use tokenizers::models::bpe::BPE;
use tokenizers::models::unigram::Unigram;
use tokenizers::{Model as _, ModelWrapper, Result};

use super::UNKNOWN;
use super::normaliser::{Normaliser, SPACE};

// These messages have the fields of `sentencepiece_model.proto` that encoding needs.
#[derive(Message)]
struct ModelProto {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    trainer: Option<TrainerSpec>,
    #[prost(message, optional, tag = "3")]
    normaliser: Option<NormalizerSpec>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(int32, optional, tag = "3", default = "1")]
    kind: Option<i32>,
}

#[derive(Message)]
struct TrainerSpec {
    #[prost(int32, optional, tag = "3", default = "1")]
    algorithm: Option<i32>,
    #[prost(bool, tag = "35")]
    byte_fallback: bool,
}

#[derive(Message)]
struct NormalizerSpec {
    #[prost(bytes = "vec", tag = "2")]
    table: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    add_dummy_prefix: Option<bool>,
    #[prost(bool, optional, tag = "4", default = "true")]
    remove_extra_whitespaces: Option<bool>,
}

// The numbers of the algorithms, and of the kinds of piece that a text can hold.
const UNIGRAM: i32 = 1;
const BYTE_PAIRS: i32 = 2;
const NORMAL: i32 = 1;
const USER_DEFINED: i32 = 4;

/// The name of the unknown piece inside a unigram model. A normalised text has no space, so that
/// none can spell it.
const UNSPELLABLE: &str = " ";

/// One SentencePiece model.
pub struct Model {
    normaliser: Normaliser,
    /// Its id 0 stands for characters that no piece has.
    cutter: ModelWrapper,
    has_byte_fallback: bool,
}

impl Model {
    /// Reads the bytes of a `.spm` or `.model` file.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let proto = ModelProto::decode(bytes)?;
        let trainer = proto.trainer.unwrap_or_default();
        let spec = proto.normaliser.unwrap_or_default();
        let normaliser = Normaliser::parse(&spec.table);
        let mut normaliser = normaliser.ok_or("its table of normalisations is damaged")?;
        normaliser.adds_leading_space = spec.add_dummy_prefix();
        normaliser.removes_extra_spaces = spec.remove_extra_whitespaces();

        let mut pieces = proto.pieces;
        pieces.retain(|piece| [NORMAL, USER_DEFINED].contains(&piece.kind()));
        if pieces.is_empty() {
            return Err("its SentencePiece model has no pieces".into());
        }
        let cutter = match trainer.algorithm() {
            UNIGRAM => unigram(pieces)?.into(),
            BYTE_PAIRS => byte_pairs(pieces)?.into(),
            _ => return Err("its SentencePiece model is neither unigram nor BPE".into()),
        };
        Ok(Self {
            normaliser,
            cutter,
            has_byte_fallback: trainer.byte_fallback,
        })
    }

    /// Cuts a text into pieces. A run of unknown characters is one piece, or one for each byte.
    pub fn pieces(&self, text: &str) -> Result<Vec<String>> {
        let normalised = self.normaliser.normalise(text);
        let mut pieces = Vec::new();
        let mut rest = normalised.as_str();
        while !rest.is_empty() {
            let (word, after) = split_first_word(rest);
            for token in self.cutter.tokenize(word)? {
                if token.id == 0 && self.has_byte_fallback {
                    let (start, end) = token.offsets;
                    let bytes = word.as_bytes()[start..end].iter();
                    pieces.extend(bytes.map(|byte| format!("<0x{byte:02X}>")));
                } else {
                    pieces.push(token.value);
                }
            }
            rest = after;
        }
        Ok(pieces)
    }
}

/// No piece reaches across the start of a word, so each word is cut by itself.
fn split_first_word(text: &str) -> (&str, &str) {
    let mut later_characters = text.char_indices().skip(1);
    let next_word = later_characters.find(|(_, character)| *character == SPACE);
    text.split_at(next_word.map_or(text.len(), |(index, _)| index))
}

fn unigram(pieces: Vec<Piece>) -> Result<Unigram> {
    let mut scores = vec![(UNSPELLABLE.to_owned(), 0.0)];
    scores.extend(
        pieces
            .into_iter()
            .map(|piece| (piece.text, piece.score.into())),
    );
    Unigram::from(scores, Some(0), false)
}

/// SentencePiece lists no merges. It joins the two neighbours that make the piece of the best score.
fn byte_pairs(mut pieces: Vec<Piece>) -> Result<BPE> {
    pieces.sort_by(|one, other| other.score.total_cmp(&one.score));
    let mut ids = AHashMap::from([(UNKNOWN.to_owned(), 0)]);
    ids.extend(pieces.iter().map(|piece| piece.text.clone()).zip(1..));

    let mut merges = Vec::new();
    for Piece { text, .. } in &pieces {
        for (index, _) in text.char_indices().skip(1) {
            let (left, right) = text.split_at(index);
            if ids.contains_key(left) && ids.contains_key(right) {
                merges.push((left.to_owned(), right.to_owned()));
            }
        }
    }
    BPE::builder()
        .vocab_and_merges(ids, merges)
        .unk_token(UNKNOWN.to_owned())
        .fuse_unk(true)
        .build()
}

//! Our ways of splitting text, each as `tokenizer.json` states it and as we apply it.

use compact_str::format_compact;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use unicode_categories::UnicodeCategories;

use crate::Normalization;

/// Hugging Face's longest match takes time that is cubic in a pre-token's length, so longer ones
/// are split.
pub const LONGEST_PRE_TOKEN: usize = 128;

/// How a word is split into subwords.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    /// Byte-pair encoding applies its merges in the order in which they were learnt.
    #[default]
    Bpe,
    /// WordPiece takes the longest token that fits, from the left. It works on bytes, so it can
    /// spell any text.
    WordPiece,
}

/// The characters that no subword reaches across.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Boundary {
    /// Subwords end at spaces, and each punctuation mark is a subword of its own.
    #[default]
    Punctuation,
    /// Subwords end at spaces. `<` also stands alone, so that no text becomes a control token.
    Spaces,
}

/// All that decides how a tokenizer of ours splits text, but for its vocabulary.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    /// The scheme of a translation model.
    Text(Algorithm, Boundary),
    /// The scheme of a parser: byte pairs between spaces, where a tree's symbols stay whole.
    Trees,
}

impl Scheme {
    pub(super) const ALL: [Self; 5] = [
        Self::Text(Algorithm::Bpe, Boundary::Punctuation),
        Self::Text(Algorithm::Bpe, Boundary::Spaces),
        Self::Text(Algorithm::WordPiece, Boundary::Punctuation),
        Self::Text(Algorithm::WordPiece, Boundary::Spaces),
        Self::Trees,
    ];

    pub(super) fn is_word_piece(self) -> bool {
        matches!(self, Self::Text(Algorithm::WordPiece, _))
    }

    fn splits_punctuation(self) -> bool {
        matches!(self, Self::Text(_, Boundary::Punctuation))
    }

    /// Returns the scheme of a tokenizer's file from which the vocabulary and the merges have been
    /// removed, if the file has that `normalization`.
    pub(super) fn of_file(file: &Value, normalization: Option<Normalization>) -> Option<Self> {
        let parts = ["normalizer", "pre_tokenizer", "added_tokens", "model"];
        Self::ALL.into_iter().find(|scheme| {
            let expected = scheme.file(normalization);
            parts.iter().all(|part| file[part] == expected[part])
        })
    }

    /// Returns all of `tokenizer.json` but its vocabulary and merges.
    ///
    /// A word starts with a real space, not the usual `▁`, so that a literal `▁` comes back as
    /// itself.
    pub(super) fn file(self, normalization: Option<Normalization>) -> Value {
        json!({
            "version": "1.0",
            "added_tokens": [],
            "normalizer": normalizer(normalization),
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": self.pre_tokenizers()},
            "decoder": {"type": "Sequence", "decoders": self.decoders()},
            "model": self.model(),
        })
    }

    fn pre_tokenizers(self) -> Vec<Value> {
        let mut steps = vec![json!({
            "type": "Metaspace",
            "replacement": " ",
            "prepend_scheme": "never",
            "split": true,
        })];
        if self.splits_punctuation() {
            steps.push(json!({"type": "Punctuation", "behavior": "Isolated"}));
        } else {
            steps.push(isolate(json!({"String": "<"})));
        }
        if self.is_word_piece() {
            let short_enough = format!(".{{1,{LONGEST_PRE_TOKEN}}}");
            steps.push(byte_level());
            steps.push(isolate(json!({"Regex": short_enough})));
        }
        steps
    }

    fn decoders(self) -> Vec<Value> {
        let mut steps = if self.is_word_piece() {
            vec![byte_level()]
        } else {
            vec![json!({"type": "ByteFallback"}), json!({"type": "Fuse"})]
        };
        steps.push(json!({"type": "Strip", "content": " ", "start": 1, "stop": 0}));
        steps
    }

    fn model(self) -> Value {
        if self.is_word_piece() {
            // Every byte has a token, so the unknown one is never given.
            return json!({
                "type": "WordPiece",
                "unk_token": "<pad>",
                "continuing_subword_prefix": "",
                "max_input_chars_per_word": LONGEST_PRE_TOKEN,
            });
        }
        json!({
            "type": "BPE",
            "byte_fallback": true,
            "fuse_unk": false,
            "ignore_merges": self == Self::Trees,
            "dropout": null,
            "unk_token": null,
            "continuing_subword_prefix": null,
            "end_of_word_suffix": null,
        })
    }

    /// Returns how the vocabulary spells a byte.
    pub(super) fn byte_token(self, byte: u8) -> String {
        if self.is_word_piece() {
            visible_byte(byte).into()
        } else {
            format!("<0x{byte:02X}>")
        }
    }

    /// Splits a word as the pre-tokenizers of [`Self::file`] do. Some of the pre-tokens may be
    /// empty.
    pub(super) fn for_each_pre_token(self, word: &str, mut visit: impl FnMut(&str)) {
        let word = format_compact!(" {word}");
        let mut start = 0;
        for (index, separator) in word.match_indices(|character| self.stands_alone(character)) {
            visit(&word[start..index]);
            visit(separator);
            start = index + separator.len();
        }
        visit(&word[start..]);
    }

    fn stands_alone(self, character: char) -> bool {
        if !self.splits_punctuation() {
            character == '<'
        } else if character.is_ascii() {
            character.is_ascii_punctuation()
        } else {
            character.is_punctuation()
        }
    }
}

/// Returns the normalizer, which ends by giving the first word its space.
fn normalizer(normalization: Option<Normalization>) -> Value {
    let prepend_space = json!({"type": "Prepend", "prepend": " "});
    let Some(normalization) = normalization else {
        return prepend_space;
    };
    let mut steps = normalization.normalizers();
    steps.push(prepend_space);
    json!({"type": "Sequence", "normalizers": steps})
}

/// Returns the pre-tokenizer that makes each match of `pattern` a pre-token of its own.
fn isolate(pattern: Value) -> Value {
    json!({"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": false})
}

/// Returns the pre-tokenizer, and decoder, that spells bytes as [`visible_byte`] does.
fn byte_level() -> Value {
    json!({
        "type": "ByteLevel",
        "add_prefix_space": false,
        "trim_offsets": false,
        "use_regex": false,
    })
}

/// Returns GPT-2's spelling of a byte: itself if it is printable, and else the next character from
/// U+0100 on.
pub fn visible_byte(byte: u8) -> char {
    let is_printable = |byte: u8| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..=0xff);
    if is_printable(byte) {
        return byte.into();
    }
    let unprintable_before = (0..byte).filter(|earlier| !is_printable(*earlier)).count();
    char::from_u32(256 + unprintable_before as u32).expect("it lies below the surrogates")
}

//! The ways of cutting text that `tokenizer.json` can hold, each as that file states it and as we apply it.

use compact_str::format_compact;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use unicode_categories::UnicodeCategories;

/// Hugging Face's longest match takes time that is cubic in a run's length, so longer runs are cut.
pub const LONGEST_RUN: usize = 128;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    /// Applies the merges in their order.
    #[default]
    Bpe,
    /// Takes the longest token that fits, from the left. It works on bytes, since it has no other fallback.
    WordPiece,
}

/// What no subword reaches across.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Boundary {
    #[default]
    Punctuation,
    /// And `<`, which starts the control and byte tokens, so that no text becomes one.
    Spaces,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    Text(Algorithm, Boundary),
    /// Byte pairs between spaces, where a tree's symbols stay whole.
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

    /// All of the file but its vocabulary and merges.
    ///
    /// A word starts with a real space, not the usual `▁`, so that a literal `▁` comes back as itself.
    pub(super) fn file(self) -> Value {
        let isolate = |pattern| json!({"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": false});
        let mut cuts = vec![
            json!({"type": "Metaspace", "replacement": " ", "prepend_scheme": "never", "split": true}),
            match self.splits_punctuation() {
                true => json!({"type": "Punctuation", "behavior": "Isolated"}),
                false => isolate(json!({"String": "<"})),
            },
        ];
        let (mut decoders, model) = if self.is_word_piece() {
            let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false});
            cuts.extend([
                bytes.clone(),
                isolate(json!({"Regex": format!(".{{1,{LONGEST_RUN}}}")})),
            ]);
            // Every byte has a token, so the unknown one is never given.
            let model = json!({
                "type": "WordPiece", "unk_token": "<pad>", "continuing_subword_prefix": "",
                "max_input_chars_per_word": LONGEST_RUN,
            });
            (vec![bytes], model)
        } else {
            let model = json!({
                "type": "BPE", "byte_fallback": true, "fuse_unk": false, "ignore_merges": self == Self::Trees,
                "dropout": null, "unk_token": null, "continuing_subword_prefix": null, "end_of_word_suffix": null,
            });
            (
                vec![json!({"type": "ByteFallback"}), json!({"type": "Fuse"})],
                model,
            )
        };
        decoders.push(json!({"type": "Strip", "content": " ", "start": 1, "stop": 0}));
        json!({
            "version": "1.0",
            "added_tokens": [],
            "normalizer": {"type": "Prepend", "prepend": " "},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": cuts},
            "decoder": {"type": "Sequence", "decoders": decoders},
            "model": model,
        })
    }

    pub(super) fn byte_token(self, byte: u8) -> String {
        if self.is_word_piece() {
            visible_byte(byte).into()
        } else {
            format!("<0x{byte:02X}>")
        }
    }

    /// The runs of a word within which subwords lie, as [`Self::file`] cuts them.
    pub(super) fn pieces(self, word: &str, mut take: impl FnMut(&str)) {
        let splits_punctuation = self.splits_punctuation();
        let stands_alone = |mark: char| match mark {
            _ if !splits_punctuation => mark == '<',
            _ if mark.is_ascii() => mark.is_ascii_punctuation(),
            _ => mark.is_punctuation(),
        };
        let (marked, mut start) = (format_compact!(" {word}"), 0);
        for (place, mark) in marked.match_indices(stands_alone) {
            take(&marked[start..place]);
            take(mark);
            start = place + mark.len();
        }
        take(&marked[start..]);
    }
}

/// GPT-2's spelling of a byte: itself if that prints, and else the next character from U+0100 on.
pub fn visible_byte(byte: u8) -> char {
    let prints = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..=0xff);
    let stand_in =
        || char::from_u32(256 + (0..byte).filter(|earlier| !prints(earlier)).count() as u32);
    if prints(&byte) {
        byte.into()
    } else {
        stand_in().expect("it lies below the surrogates")
    }
}

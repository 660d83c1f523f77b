//! Cuts one run of characters into subwords.

use ahash::AHashMap;
use serde_json::Value;
use tokenizers::Tokenizer;

use super::Scheme;
use super::merges::Pair;
use super::scheme::visible_byte;

const NO_MERGE: (u32, u32) = (u32::MAX, 0);

pub enum Cutter {
    Merging(Merging),
    /// The tokens, by their bytes.
    Longest(AHashMap<Vec<u8>, u32>),
}

pub struct Merging {
    /// The runs that are taken as they are.
    whole: AHashMap<String, u32>,
    characters: AHashMap<char, u32>,
    bytes: Vec<u32>,
    /// Each with its rank, and the token that it makes.
    merges: AHashMap<Pair, (u32, u32)>,
}

impl Cutter {
    /// None if some byte has no token.
    pub fn of(tokenizer: &Tokenizer, scheme: Scheme, merges: Value) -> Option<Self> {
        let (id, vocabulary) = (
            |token: &str| tokenizer.token_to_id(token),
            tokenizer.get_vocab(false),
        );
        let bytes = (0..=255)
            .map(|byte| id(&scheme.byte_token(byte)))
            .collect::<Option<_>>()?;
        if scheme.is_word_piece() {
            let byte_of: AHashMap<char, u8> =
                (0..=255).map(|byte| (visible_byte(byte), byte)).collect();
            let spelled = |token: &str| {
                token
                    .chars()
                    .map(|mark| byte_of.get(&mark).copied())
                    .collect::<Option<_>>()
            };
            return Some(Self::Longest(
                vocabulary
                    .iter()
                    .filter_map(|(token, id)| Some((spelled(token)?, *id)))
                    .collect(),
            ));
        }
        let merge = |(pair, rank): (&Value, u32)| {
            let (left, right) = (pair[0].as_str()?, pair[1].as_str()?);
            Some((
                [id(left)?, id(right)?],
                (rank, id(&format!("{left}{right}"))?),
            ))
        };
        Some(Self::Merging(Merging {
            characters: vocabulary
                .iter()
                .filter_map(|(token, id)| Some((token.parse().ok()?, *id)))
                .collect(),
            whole: vocabulary
                .into_iter()
                .filter(|_| scheme == Scheme::Trees)
                .collect(),
            bytes,
            merges: merges
                .as_array()?
                .iter()
                .zip(0..)
                .map(merge)
                .collect::<Option<_>>()?,
        }))
    }

    pub fn cut(&self, piece: &str, ids: &mut Vec<u32>) {
        match self {
            Self::Merging(merging) => match merging.whole.get(piece) {
                Some(id) => ids.push(*id),
                None => merging.split(piece, ids),
            },
            Self::Longest(tokens) => {
                let mut rest = piece.as_bytes();
                while let Some((end, id)) = (1..=rest.len())
                    .rev()
                    .find_map(|end| Some((end, tokens.get(&rest[..end])?)))
                {
                    ids.push(*id);
                    rest = &rest[end..];
                }
            }
        }
    }
}

impl Merging {
    fn split(&self, piece: &str, ids: &mut Vec<u32>) {
        let start = ids.len();
        for character in piece.chars() {
            match self.characters.get(&character) {
                Some(id) => ids.push(*id),
                None => ids.extend(
                    character
                        .encode_utf8(&mut [0; 4])
                        .bytes()
                        .map(|byte| self.bytes[usize::from(byte)]),
                ),
            }
        }
        let merge_at = |ids: &[u32], place: usize| match ids[start + place..] {
            [left, right, ..] => self.merges.get(&[left, right]).copied().unwrap_or(NO_MERGE),
            _ => NO_MERGE,
        };
        let mut options: Vec<_> = (0..ids.len() - start)
            .map(|place| merge_at(ids, place))
            .collect();
        while let Some((place, &(_, token))) = options
            .iter()
            .enumerate()
            .min_by_key(|(_, option)| option.0)
            .filter(|(_, option)| **option != NO_MERGE)
        {
            ids[start + place] = token;
            ids.remove(start + place + 1);
            options.remove(place + 1);
            (place.saturating_sub(1)..=place)
                .for_each(|place| options[place] = merge_at(ids, place));
        }
    }
}

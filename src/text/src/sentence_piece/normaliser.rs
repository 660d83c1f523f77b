//! SentencePiece's normalisation, which applies a compiled table of replacements.
//!
//! `tokenizers` can read the same table, but applies it to each grapheme by the shortest match. That
//! drops combining marks which SentencePiece keeps, so the longest match is found here.

/// The symbol that stands for a space in a piece.
pub const SPACE: char = '▁';

/// Normalises a text as one SentencePiece model does.
pub struct Normaliser {
    /// A double-array trie of the texts to replace, in the layout of the library Darts-clone.
    units: Vec<u32>,
    /// The replacements, each of which ends in a NUL. A leaf of the trie holds an offset into them.
    replacements: String,
    pub adds_leading_space: bool,
    pub removes_extra_spaces: bool,
}

impl Normaliser {
    /// Reads a table: the trie's size in bytes, the trie, and the replacements. It may be empty.
    pub fn parse(table: &[u8]) -> Option<Self> {
        let (size, rest) = table.split_first_chunk().unwrap_or((&[0; 4], &[]));
        let (trie, replacements) = rest.split_at_checked(u32::from_le_bytes(*size) as usize)?;
        let (units, _) = trie.as_chunks();
        Some(Self {
            units: units.iter().copied().map(u32::from_le_bytes).collect(),
            replacements: String::from_utf8(replacements.to_vec()).ok()?,
            adds_leading_space: true,
            removes_extra_spaces: true,
        })
    }

    /// Returns the normalised text, with [`SPACE`] for each space.
    pub fn normalise(&self, text: &str) -> String {
        let mut output = String::with_capacity(2 * text.len());
        if self.adds_leading_space && !text.is_empty() {
            output.push(SPACE);
        }
        let mut follows_space = true;
        let mut rest = text;
        while let Some(first) = rest.chars().next() {
            let unchanged = rest.split_at(first.len_utf8());
            let (replacement, after) = self.longest_match(rest).unwrap_or(unchanged);
            for character in replacement.chars() {
                let is_space = character == ' ';
                if !is_space {
                    output.push(character);
                } else if !(follows_space && self.removes_extra_spaces) {
                    output.push(SPACE);
                }
                follows_space = is_space;
            }
            rest = after;
        }
        if self.removes_extra_spaces {
            output.truncate(output.trim_end_matches(SPACE).len());
        }
        output
    }

    /// Returns the replacement of the longest start of `text` that has one, and the rest of `text`.
    fn longest_match<'a>(&'a self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let mut longest = None;
        let mut index = offset(*self.units.first()?);
        for (length, byte) in (1..).zip(text.bytes()) {
            index ^= usize::from(byte);
            let Some(&unit) = self
                .units
                .get(index)
                .filter(|unit| label(**unit) == u32::from(byte))
            else {
                break;
            };
            index ^= offset(unit);
            if has_leaf(unit) {
                longest = Some((length, value(*self.units.get(index)?)));
            }
        }
        let (length, start) = longest?;
        let replacement = self.replacements.get(start..)?.split('\0').next()?;
        Some((replacement, text.get(length..)?))
    }
}

/// Returns the byte that leads to a unit. That of a leaf has the top bit set, and so matches none.
fn label(unit: u32) -> u32 {
    unit & (1 << 31 | 0xff)
}

/// Returns what a unit's index is combined with to find its children.
fn offset(unit: u32) -> usize {
    let shift = if unit & 1 << 9 == 0 { 0 } else { 8 };
    ((unit >> 10) << shift) as usize
}

fn has_leaf(unit: u32) -> bool {
    unit & 1 << 8 != 0
}

fn value(leaf: u32) -> usize {
    (leaf & !(1 << 31)) as usize
}

//! Measures a sentence in words, also in the scripts that are written without spaces.

/// The first byte of U+0800 in UTF-8. All scripts below that separate their words by spaces.
const FIRST_BYTE_OF_UNSPACED_SCRIPTS: u8 = 0xe0;

/// Returns the number of words in `text`. Two Chinese or Japanese characters count as one word, and
/// so do five characters of Thai, Lao, Tibetan, Burmese or Khmer.
pub fn count_words(text: &str) -> f64 {
    if highest_byte(text) < FIRST_BYTE_OF_UNSPACED_SCRIPTS {
        return f64::from(count_word_starts(text.as_bytes()));
    }
    let mut words = 0.0;
    for token in text.split(|character| character <= ' ') {
        if !token.is_empty() {
            let unspaced_words: f64 = token.chars().map(share_of_word).sum();
            words += unspaced_words.max(1.0);
        }
    }
    words
}

/// Returns the largest byte of `text`, which is a quick way to rule out whole ranges of Unicode.
fn highest_byte(text: &str) -> u8 {
    text.bytes().fold(0, u8::max)
}

/// Counts the bytes that start a word. The sum has no branch, so that the compiler vectorises it.
fn count_word_starts(bytes: &[u8]) -> u32 {
    let Some((&first, rest)) = bytes.split_first() else {
        return 0;
    };
    let mut starts = u32::from(first > b' ');
    for (&previous, &byte) in bytes.iter().zip(rest) {
        starts += u32::from((previous <= b' ') & (byte > b' '));
    }
    starts
}

/// Returns how much of a word a character is, or 0 if its script has spaces.
fn share_of_word(character: char) -> f64 {
    match u32::from(character) {
        // These are Thai to Burmese, and Khmer.
        0x0e00..=0x109f | 0x1780..=0x17ff => 0.2,
        // These are kana and the CJK ideographs.
        0x3000..=0x9fff | 0xf900..=0xfaff | 0x20000..=0x3ffff => 0.5,
        _ => 0.0,
    }
}

#[cfg(test)]
mod tests {
    use super::count_words;

    #[test]
    fn words_are_counted_with_and_without_spaces() {
        assert_eq!(count_words(""), 0.0);
        assert_eq!(count_words("ein  großer\tHund"), 3.0);
        assert_eq!(count_words("我喜欢猫 cats"), 3.0);
    }
}

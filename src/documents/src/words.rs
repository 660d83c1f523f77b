//! Cuts text into words, for looking up terms and for placing tags.

use std::ops::Range;

/// Returns whether a character joins its like into one word. Those of the scripts that have no spaces
/// (Thai, Lao, Burmese, Khmer, Chinese and Japanese) each stand alone.
pub fn is_word_character(character: char) -> bool {
    let lacks_spaces = matches!(
        character,
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{9fff}'
    );
    let is_accent = matches!(character, '\u{300}'..='\u{36f}');
    (character.is_alphanumeric() && !lacks_spaces) || is_accent
}

/// Returns the bytes of each word. Any other character but white space is a word of its own.
pub fn word_spans(text: &str) -> Vec<Range<usize>> {
    let mut spans: Vec<Range<usize>> = Vec::new();
    let mut is_in_word = false;
    for (start, character) in text.char_indices() {
        let end = start + character.len_utf8();
        match spans.last_mut() {
            Some(word) if is_in_word && is_word_character(character) => word.end = end,
            _ if character.is_whitespace() => {}
            _ => spans.push(start..end),
        }
        is_in_word = is_word_character(character);
    }
    spans
}

/// Returns the bytes of each place where `word` stands as a whole word.
pub fn find_word(text: &str, word: &str) -> Vec<Range<usize>> {
    let mut spans = word_spans(text);
    spans.retain(|span| &text[span.clone()] == word);
    spans
}

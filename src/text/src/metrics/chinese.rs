//! sacreBLEU's tokenizer `zh`, which sacrebleu-rs lacks.

use std::sync::LazyLock;

use regex::Regex;

/// The rules of mteval-v13a for the text between Chinese characters, each with its replacement.
/// `zh` neither pads a line nor reads entities, so the tokenizer `13a` cannot stand in for them.
static WESTERN_RULES: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
    let rules = [
        (r"([ [:punct:]&&[^',.\-]])", " $1 "),
        (r"([^0-9])([.,])", "$1 $2 "),
        (r"([.,])([^0-9])", " $1 $2"),
        (r"([0-9])(-)", "$1 $2 "),
    ];
    rules.map(|(pattern, replacement)| {
        let regex = Regex::new(pattern).expect("the patterns are constants");
        (regex, replacement)
    })
});

/// Puts spaces around each Chinese character, and around the punctuation in other text.
pub fn tokenize(line: &str) -> String {
    let mut text = String::new();
    for character in line.trim().chars() {
        if stands_alone(character) {
            text.extend([' ', character, ' ']);
        } else {
            text.push(character);
        }
    }
    for (pattern, replacement) in WESTERN_RULES.iter() {
        text = pattern.replace_all(&text, *replacement).into_owned();
    }
    text
}

/// The first range is meant to be U+20000 to U+2A6D6, but sacreBLEU reads only four digits of each
/// end. Published scores rest on that, so quotation marks count here and rare ideographs do not.
fn stands_alone(character: char) -> bool {
    matches!(
        u32::from(character),
        0x2001..=0x2a6d
        | 0x2e80..=0x2fdf // radicals
        | 0x2ff0..=0x303f // character descriptions and punctuation
        | 0x3100..=0x312f | 0x31a0..=0x31ef // bopomofo and strokes
        | 0x3200..=0x4db5 | 0x4e00..=0x9fbb // enclosed forms and ideographs
        | 0xf900..=0xfa2d | 0xfa30..=0xfa6a | 0xfa70..=0xfad9 // compatibility ideographs
        | 0xfe10..=0xfe1f | 0xfe30..=0xfe4f // vertical forms
        | 0xff00..=0xffef // full-width and half-width forms
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn characters_stand_alone_and_other_words_stay_whole() {
        let text = tokenize("他说“it's 3.5km”，&amp;在2022.");
        let words: Vec<&str> = text.split_whitespace().collect();
        assert_eq!(words.join(" "), "他 说 “ it's 3.5km ” ， & amp ; 在 2022.");
    }
}

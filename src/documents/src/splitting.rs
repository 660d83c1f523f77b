//! Splits a paragraph into sentences.

use std::ops::Range;

use pipe_messages::catch_panic;
use sentencex::get_sentence_boundaries;

/// A longer sentence is cut at a space. A model reads 1,024 subwords, and each has at least one byte.
const LONGEST_SENTENCE_BYTES: usize = 1000;
/// A line plainly holds several sentences if each of two has this many bytes.
const PLAIN_SENTENCE_BYTES: usize = 12;

/// Returns the bytes of each sentence, without the white space around it.
pub fn sentence_spans(text: &str, language: &str) -> Vec<Range<usize>> {
    // In HTML and XML a line break is only a space. Both have one byte, so the positions stay.
    let on_one_line = text.replace(['\n', '\r', '\t'], " ");
    // Only the starts are taken from the library, so no fault of it can lose any text.
    let boundaries = catch_panic(|| get_sentence_boundaries(language, &on_one_line));
    let mut ends: Vec<usize> = boundaries
        .iter()
        .flatten()
        .map(|sentence| sentence.start_byte)
        .collect();
    ends.push(text.len());

    let mut spans = Vec::new();
    let mut start = 0;
    for end in ends {
        while start < end {
            let cut = start + readable_length(&text[start..end]);
            let sentence = text[start..cut].trim_start();
            let sentence_start = cut - sentence.len();
            spans.push(sentence_start..sentence_start + sentence.trim_end().len());
            start = cut;
        }
    }
    spans.retain(|span| !span.is_empty());
    spans
}

/// Returns how many bytes of a sentence a model can surely read.
fn readable_length(sentence: &str) -> usize {
    if sentence.len() <= LONGEST_SENTENCE_BYTES {
        return sentence.len();
    }
    let limit = sentence.floor_char_boundary(LONGEST_SENTENCE_BYTES);
    sentence[..limit]
        .rfind(' ')
        .map_or(limit, |space| space + 1)
}

/// Returns whether a line plainly holds more than one sentence.
pub fn has_several_sentences(line: &str, language: &str) -> bool {
    // Most lines end here, which spares them the splitter.
    let start = &line[..line.floor_char_boundary(LONGEST_SENTENCE_BYTES)];
    if ![". ", "! ", "? ", "。", "！", "？"]
        .iter()
        .any(|end| start.contains(end))
    {
        return false;
    }
    let mut spans = sentence_spans(start, language);
    spans.retain(|span| span.len() >= PLAIN_SENTENCE_BYTES);
    spans.len() > 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sentences<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
        sentence_spans(text, language)
            .into_iter()
            .map(|span| &text[span])
            .collect()
    }

    #[test]
    fn abbreviations_end_no_sentence_and_east_asian_stops_do() {
        let english = sentences(" Dr. Smith paid $3.50.  He\nleft! ", "en");
        assert_eq!(english, ["Dr. Smith paid $3.50.", "He\nleft!"]);
        assert_eq!(
            sentences("Das ist z. B. gut. Ja.", "de"),
            ["Das ist z. B. gut.", "Ja."]
        );
        assert_eq!(
            sentences("犬が走る。猫は寝る。", "en"),
            ["犬が走る。", "猫は寝る。"]
        );
    }

    #[test]
    fn an_endless_sentence_is_cut_and_loses_nothing() {
        for word in ["word ", "é"] {
            let text = word.repeat(3000);
            let parts = sentences(&text, "en");
            assert!(
                parts
                    .iter()
                    .all(|part| part.len() <= LONGEST_SENTENCE_BYTES)
            );
            assert_eq!(parts.concat().replace(' ', ""), text.replace(' ', ""));
        }
    }
}

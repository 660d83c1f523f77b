//! Finds the place of each tag in a translated paragraph.
//!
//! A tag between sentences keeps its place. Inside a sentence it goes where the model's attention
//! says. Either way, a tag stays within its parent and outside its siblings.

use std::ops::Range;

use crate::nesting::Tag;
use crate::sentence::TranslatedSentence;
use crate::words::word_spans;

/// A word belongs between two tags if more than this share of its attention goes there.
const LEAST_SHARE: f32 = 0.4;
/// A sentence that lies wholly between two tags counts as one word that outweighs any doubt.
const WHOLE_SENTENCE_SHARE: f32 = 1000.0;

/// A sentence, with where it and its translation lie in their paragraphs.
pub struct SentencePair<'a> {
    pub translation: &'a TranslatedSentence,
    pub source: Range<usize>,
    pub target: Range<usize>,
}

/// A tag with the bytes of the translated paragraph that it encloses.
pub struct PlacedTag<'a> {
    pub tag: &'a Tag,
    pub bytes: Range<usize>,
    /// In the order in which they are written.
    pub children: Vec<PlacedTag<'a>>,
}

/// A word of the translation, with the share of its attention that goes to some source words.
struct ScoredWord {
    bytes: Range<usize>,
    share: f32,
}

/// The sentences of one paragraph, in order.
pub struct Placement<'a> {
    pub pairs: &'a [SentencePair<'a>],
}

impl Placement<'_> {
    /// Places sibling `tags` within a `window` of the translated paragraph.
    pub fn place<'t>(&self, tags: &'t [Tag], window: Range<usize>) -> Vec<PlacedTag<'t>> {
        let mut free = vec![window];
        let mut spans = vec![Range::default(); tags.len()];
        // Tags that enclose text choose first. The others then fill the places between them.
        for (tag, span) in tags
            .iter()
            .zip(&mut spans)
            .filter(|(tag, _)| !tag.bytes.is_empty())
        {
            *span = self.span_for(&tag.bytes, &free);
            let index = free.partition_point(|stretch| stretch.end < span.end);
            let stretch = free[index].clone();
            free.splice(
                index..=index,
                [stretch.start..span.start, span.end..stretch.end],
            );
        }
        // These keep their order, since two of them may be halves of a pair that is open elsewhere.
        let mut earliest = 0;
        for (tag, span) in tags
            .iter()
            .zip(&mut spans)
            .filter(|(tag, _)| tag.bytes.is_empty())
        {
            let wanted = self.position_for(tag.bytes.start).max(earliest);
            let stretch = &free[free
                .partition_point(|stretch| stretch.end < wanted)
                .min(free.len() - 1)];
            earliest = wanted.clamp(stretch.start, stretch.end);
            *span = earliest..earliest;
        }

        let mut placed = Vec::new();
        for (tag, bytes) in tags.iter().zip(spans) {
            let children = self.place(&tag.children, bytes.clone());
            placed.push(PlacedTag {
                tag,
                bytes,
                children,
            });
        }
        placed.sort_by_key(|one| [one.bytes.start, one.bytes.end]);
        placed
    }

    /// Returns the bytes that translate some `source` bytes, within one of the `free` stretches.
    fn span_for(&self, source: &Range<usize>, free: &[Range<usize>]) -> Range<usize> {
        let wanted =
            match [source.start, source.end].map(|edge| self.position_between_sentences(edge)) {
                [Some(start), Some(end)] => start..end,
                _ => match best_run(&self.scored_words(source), free) {
                    Some(run) => run,
                    None => self.position_for(source.start)..self.position_for(source.start),
                },
            };
        let index = free.partition_point(|stretch| stretch.end < wanted.end);
        let stretch = &free[index.min(free.len() - 1)];
        wanted.start.clamp(stretch.start, stretch.end)..wanted.end.clamp(stretch.start, stretch.end)
    }

    /// Returns the place for something that has no width. It follows the word that it followed.
    fn position_for(&self, source: usize) -> usize {
        if let Some(position) = self.position_between_sentences(source) {
            return position;
        }
        let pair = &self.pairs[self.pairs.partition_point(|pair| pair.source.end <= source)];
        let next_token = pair.translation.tokens_before[&(source - pair.source.start)];
        let words = pair.scored_words(next_token.saturating_sub(1)..next_token);
        let best = words
            .iter()
            .max_by(|one, other| one.share.total_cmp(&other.share));
        best.map_or(pair.target.end, |word| word.bytes.end)
    }

    /// Returns the place of a source position in the translation, unless it is inside a sentence.
    fn position_between_sentences(&self, source: usize) -> Option<usize> {
        let started = self
            .pairs
            .partition_point(|pair| pair.source.start < source);
        let Some(previous) = self.pairs[..started].last() else {
            return Some(source);
        };
        Some(previous.target.end + source.checked_sub(previous.source.end)?)
    }

    /// Scores the translated words of every sentence that some `source` bytes overlap.
    fn scored_words(&self, source: &Range<usize>) -> Vec<ScoredWord> {
        let first = self
            .pairs
            .partition_point(|pair| pair.source.end <= source.start);
        let overlapping = self.pairs[first..]
            .iter()
            .take_while(|pair| pair.source.start < source.end);
        let mut words = Vec::new();
        for pair in overlapping {
            let start = pair.tokens_before(source.start);
            let end = pair.tokens_before(source.end);
            if start.is_none() && end.is_none() {
                words.push(ScoredWord {
                    bytes: pair.target.clone(),
                    share: WHOLE_SENTENCE_SHARE,
                });
                continue;
            }
            let end = end.unwrap_or(usize::MAX);
            // A part of a word may have no token of its own, and then shares the one before it.
            let start = start.unwrap_or(0).min(end.saturating_sub(1));
            words.extend(pair.scored_words(start..end));
        }
        words
    }
}

impl SentencePair<'_> {
    /// Returns the source tokens before a tag at this position of the paragraph, if it is in the sentence.
    fn tokens_before(&self, position: usize) -> Option<usize> {
        let in_sentence = position.checked_sub(self.source.start)?;
        self.translation.tokens_before.get(&in_sentence).copied()
    }

    /// Returns the translation's words, each with its tokens' mean attention to the `source_tokens`.
    fn scored_words(&self, source_tokens: Range<usize>) -> Vec<ScoredWord> {
        let Some(alignment) = &self.translation.alignment else {
            return Vec::new();
        };
        let spans = &alignment.target_spans;
        let mut words = Vec::new();
        for word in word_spans(&self.translation.text) {
            let first = spans.partition_point(|span| span.end <= word.start);
            let tokens = first..spans.partition_point(|span| span.start < word.end);
            let shares = tokens
                .clone()
                .map(|token| alignment.share(token, source_tokens.clone()));
            words.push(ScoredWord {
                bytes: self.target.start + word.start..self.target.start + word.end,
                share: shares.sum::<f32>() / tokens.len().max(1) as f32,
            });
        }
        words
    }
}

/// Returns the neighbouring words within one `free` stretch whose shares exceed [`LEAST_SHARE`] by
/// most in sum. That is at least one word, if any is free.
fn best_run(words: &[ScoredWord], free: &[Range<usize>]) -> Option<Range<usize>> {
    let mut best = None;
    let mut best_sum = f32::NEG_INFINITY;
    let mut run_start = 0;
    let mut run_sum = 0.0;
    for word in words {
        let stretch = free.get(free.partition_point(|stretch| stretch.end < word.bytes.end));
        let Some(stretch) = stretch.filter(|stretch| stretch.start <= word.bytes.start) else {
            continue;
        };
        if run_sum <= 0.0 || run_start < stretch.start {
            run_start = word.bytes.start;
            run_sum = 0.0;
        }
        run_sum += word.share - LEAST_SHARE;
        if run_sum > best_sum {
            best_sum = run_sum;
            best = Some(run_start..word.bytes.end);
        }
    }
    best
}

//! Finds reasons to doubt a score.

use pipe_messages::words;

use super::metric::{Metric, Tokenize};
use super::scorer::Scorer;

/// sacreBLEU warns once this many hypotheses end in a space and a full stop.
const TOKENISED_LINES: usize = 100;

impl Scorer {
    /// Returns a warning for each way in which the text does not suit the `metrics`.
    pub fn cautions<'a>(
        &self,
        metrics: &[Metric],
        hypotheses: &[String],
        references: impl Iterator<Item = &'a String>,
    ) -> Vec<String> {
        let mut cautions = Vec::new();
        let splits_at_spaces = metrics.iter().any(|metric| self.splits_at_spaces(*metric));
        if splits_at_spaces && is_written_without_spaces(references) {
            let caution = "the references are in a script without spaces, such as Chinese or \
                           Japanese, where a score of words means little; use `bleu` with \
                           `tokenize` set to char or zh, or chrF";
            cautions.push(caution.to_owned());
        }

        let tokenised = hypotheses.iter().filter(|line| line.ends_with(" ."));
        let tokenised = tokenised.count();
        let expects_plain_text = metrics.contains(&Metric::Bleu) && self.tokenize != Tokenize::None;
        if expects_plain_text && tokenised >= TOKENISED_LINES {
            cautions.push(format!(
                "{} end in a tokenised period (` .`), which may lower the score; detokenise them, \
                 or set `tokenize` to none if the references are tokenised too",
                words::count(tokenised, "line")
            ));
        }
        cautions
    }

    fn splits_at_spaces(&self, metric: Metric) -> bool {
        match metric {
            Metric::Bleu => matches!(self.tokenize, Tokenize::V13a | Tokenize::Intl),
            Metric::BleuPaper | Metric::Ter => true,
            Metric::Chrf | Metric::ChrfPlusPlus | Metric::Brackets => false,
        }
    }
}

/// Returns whether over a third of the first letters are of a script that puts no spaces between
/// words.
fn is_written_without_spaces<'a>(lines: impl Iterator<Item = &'a String>) -> bool {
    let characters = lines.flat_map(|line| line.chars());
    let letters = characters.filter(|character| character.is_alphabetic());
    let sample: Vec<char> = letters.take(100_000).collect();
    let unspaced = sample
        .iter()
        .filter(|letter| is_of_unspaced_script(**letter));
    3 * unspaced.count() > sample.len()
}

fn is_of_unspaced_script(letter: char) -> bool {
    matches!(
        u32::from(letter),
        0x0e00..0x0f00 // Thai and Lao
        | 0x1000..0x10a0 // Burmese
        | 0x1780..0x1800 // Khmer
        | 0x3040..0x3100 // kana
        | 0x3400..0xa000 // Chinese characters
    )
}

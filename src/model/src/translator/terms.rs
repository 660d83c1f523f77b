//! Translates so that given terms stand in the output.

use pipe_messages::Result;
use pipe_text::is_blank;

use super::{Translation, Translator, require_finite};
use crate::{ConstrainedSource, Search};

/// A sentence, with the terms that its translation must hold.
pub struct LineWithTerms<'a> {
    pub line: String,
    pub terms: Vec<&'a str>,
}

impl Translator {
    /// Returns whether a visible character of a source is lost, since the tokenizer has no subword for it.
    pub fn drops(&self, character: char) -> Result<bool> {
        // Between two letters it is no word of its own, whose mere space could pass for it.
        let as_read = self
            .subwords
            .decode(&self.subwords.encode(&format!("a{character}a"))?)?;
        let is_visible = !character.is_control() && !is_blank(&character.to_string());
        Ok(is_visible && as_read.replace(' ', "") == "aa")
    }

    /// Returns whether the model has the subwords to write `term` exactly as it is.
    pub fn can_write(&self, term: &str) -> Result<bool> {
        let ids = self.subwords.encode_target(term)?;
        Ok(!ids.is_empty() && self.subwords.decode(&ids)?.trim() == term)
    }

    /// Returns for each line the best translation that holds all of its terms.
    ///
    /// The model must be [able to write](Self::can_write) each term. This is several times slower than
    /// [`Self::translate`].
    pub fn translate_with_terms(
        &self,
        lines: &[LineWithTerms],
        search: &Search,
    ) -> Result<Vec<Translation>> {
        let mut sources = Vec::new();
        let mut term_ids = Vec::new();
        for LineWithTerms { line, terms } in lines {
            sources.push(self.encode_source(line)?);
            let encoded = terms.iter().map(|term| self.subwords.encode_target(term));
            let mut encoded = encoded.collect::<Result<Vec<_>>>()?;
            encoded.retain(|ids| !ids.is_empty());
            term_ids.push(encoded);
        }
        // The scripts without spaces between words begin at this character, with Thai.
        let is_in_word = |first: char| first.is_alphanumeric() && first < '\u{e00}';
        let continues_word = |token| self.subwords.show(token).starts_with(is_in_word);
        let mut constrained = Vec::new();
        for (source, terms) in sources.iter().zip(&term_ids) {
            constrained.push(ConstrainedSource {
                ids: &source.ids,
                terms,
                continues_word: &continues_word,
            });
        }
        let found = self
            .network
            .search_constrained(&constrained, search, self.token_count)?;
        require_finite(found.iter().map(|hypothesis| hypothesis.log_prob))?;

        let mut translations = Vec::new();
        for (source, hypothesis) in sources.into_iter().zip(found) {
            translations.push(self.translation(source, Some(hypothesis), search)?);
        }
        Ok(translations)
    }
}

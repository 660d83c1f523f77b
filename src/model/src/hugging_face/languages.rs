//! Works out which tokens an imported model reads around a sentence.

use pipe_messages::{Error, Result};
use pipe_text::Subwords;

use super::families::DefaultFraming;
use super::folder::HuggingFaceFolder;
use crate::prompt::{LanguageToken, language_tokens};
use crate::{Config, Prompt};

/// The classes of tokenizer that do only what their `tokenizer.json` says.
pub const GENERIC_TOKENIZERS: [&str; 2] = ["PreTrainedTokenizerFast", "TokenizersBackend"];

impl HuggingFaceFolder {
    /// Sets the `config`'s tokens around a sentence, from the folder's settings and the `prompt`.
    pub(super) fn frame(
        &self,
        config: &mut Config,
        subwords: &Subwords,
        prompt: &Prompt,
    ) -> Result<()> {
        if let Some(start) = self.generation_id("decoder_start_token_id") {
            config.bos_id = start;
        }
        let languages = language_tokens(subwords);
        let is_generic = GENERIC_TOKENIZERS.contains(&self.tokenizer_class());
        if self.family.framing == DefaultFraming::Languages && !languages.is_empty() && !is_generic
        {
            let prompt = self.with_default_languages(prompt, config, &languages)?;
            self.place_languages(config, &languages);
            return prompt.apply(config, subwords);
        }

        let [before, after] = subwords.added_ids()?;
        config.source_end_ids = after
            .into_iter()
            .filter(|id| *id != config.eos_id)
            .collect();
        if let Some(forced) = self.generation_id("forced_bos_token_id") {
            config.forced_ids = vec![forced];
        } else if self.family.framing == DefaultFraming::BothSides {
            config.forced_ids = before.clone();
        }
        config.source_start_ids = before;
        prompt.apply(config, subwords)
    }

    /// Marks the places that the languages will take, with any id.
    fn place_languages(&self, config: &mut Config, languages: &[LanguageToken]) {
        let placeholder = vec![config.eos_id];
        if self.is_mbart_25(languages) {
            config.source_end_ids = placeholder;
            return;
        }
        if self.tokenizer_settings["legacy_behaviour"] == true {
            config.source_end_ids = placeholder.clone();
        }
        config.bos_id = config.eos_id;
        config.forced_ids = placeholder;
    }

    /// The first mBART ends a source with its language, and starts the decoder with the target's.
    fn is_mbart_25(&self, languages: &[LanguageToken]) -> bool {
        match self.tokenizer_class() {
            "" => self.family.model_type == "mbart" && languages.len() <= 25,
            class => class.starts_with("MBartTokenizer"),
        }
    }

    /// Fills in each language that the `prompt` lacks with the one that the folder was saved with.
    fn with_default_languages(
        &self,
        prompt: &Prompt,
        config: &Config,
        languages: &[LanguageToken],
    ) -> Result<Prompt> {
        let saved = |name: &str| self.tokenizer_settings[name].as_str().map(String::from);
        let first_id = self
            .generation_id("forced_bos_token_id")
            .unwrap_or(config.bos_id);
        let first_token = languages.iter().find(|language| language.id == first_id);
        let saved_target = first_token.map(|language| language.code.clone());

        let mut prompt = prompt.clone();
        prompt.source_language = prompt.source_language.or(saved("src_lang"));
        prompt.target_language = prompt
            .target_language
            .or(saved_target)
            .or(saved("tgt_lang"));
        let side = match (&prompt.source_language, &prompt.target_language) {
            (Some(_), Some(_)) => return Ok(prompt),
            (None, _) => "source",
            (_, None) => "target",
        };
        let example = &languages[0].code;
        Err(Error::usage(format!("this model must be told the {side} language")).remedy(format!(
            "give a code such as `{example}` to --{side}-language, or to `{side}_language` in a pipeline"
        )))
    }

    fn tokenizer_class(&self) -> &str {
        let own = self.tokenizer_settings["tokenizer_class"].as_str();
        own.or(self.fields["tokenizer_class"].as_str())
            .unwrap_or("")
    }

    /// Returns a token's id from the settings of the search. Older folders have them in the config.
    fn generation_id(&self, name: &str) -> Option<u32> {
        let id = self.generation[name]
            .as_u64()
            .or(self.fields[name].as_u64())?;
        Some(u32::try_from(id).unwrap_or(u32::MAX))
    }
}

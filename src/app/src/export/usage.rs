//! The part of a model card that shows how to translate, with the pipeline's own search settings.

use pipe_model::{Ctranslate2Vocabulary, Framing, LengthPenalty, Search};
use serde_json::json;

use super::format::ExportFormat;

const SENTENCE: &str = "A dog runs.";

/// What a call to an exported model depends on.
pub struct Usage<'a> {
    pub format: ExportFormat,
    pub search: &'a Search,
    pub framing: Framing,
    pub vocabulary: Ctranslate2Vocabulary<'a>,
    pub has_shortlist: bool,
}

/// The parts of the CTranslate2 example that depend on the kind of tokenizer.
struct TokenizerCode {
    /// The Python module to import.
    library: &'static str,
    /// The lines that make `source`.
    encoding: String,
    /// The expression that turns `tokens` into text.
    decoding: String,
}

impl Usage<'_> {
    /// Returns an example in a code block, and any remarks on it.
    pub fn to_markdown(&self) -> String {
        let code = match self.format {
            ExportFormat::Pipe => return self.for_pipe(),
            ExportFormat::Ctranslate2 => self.for_ctranslate2(),
            ExportFormat::Transformers => self.for_transformers(),
        };
        let mut text = format!("```python\n{code}\n```");
        if self.search.length_penalty == LengthPenalty::Gnmt && self.search.beam > 1 {
            text += "\n\nThis library divides a score by `length^alpha`, and the scores below were made \
                     with `((5 + length) / 6)^alpha`. So some translations will differ.";
        }
        text
    }

    fn for_pipe(&self) -> String {
        let Search { beam, alpha, .. } = self.search;
        let mut flags = format!("--beam {beam} --alpha {alpha}");
        if self.search.length_penalty == LengthPenalty::Power {
            flags += " --length-penalty power";
        }
        if self.search.min_length != Search::default().min_length {
            flags += &format!(" --min-length {}", self.search.min_length);
        }
        if let Some(length) = self.search.max_length {
            flags += &format!(" --max-length {length}");
        }
        if self.has_shortlist {
            flags += " --shortlist";
        }
        format!("```sh\npipe translate --model . {flags} < source.txt\n```")
    }

    /// Returns the example's source as a Python string, which a JSON string also is.
    fn prefixed_sentence(&self) -> String {
        json!(format!("{}{SENTENCE}", self.framing.prefix)).to_string()
    }

    fn for_transformers(&self) -> String {
        let sentence = self.prefixed_sentence();
        let mut options = format!("num_beams={}", self.search.beam);
        if self.search.beam > 1 {
            options += &format!(", length_penalty={:?}", self.search.alpha);
        }
        format!(
            r#"from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(".")
model = AutoModelForSeq2SeqLM.from_pretrained(".")
source = tokenizer({sentence}, return_tensors="pt")
[found] = model.generate(**source, {options})
print(tokenizer.decode(found[{}:], skip_special_tokens=True))"#,
            1 + self.framing.forced.len()
        )
    }

    fn for_ctranslate2(&self) -> String {
        let Search { beam, alpha, .. } = self.search;
        let forced = self.vocabulary.forced_tokens();
        // CTranslate2's lengths count the forced tokens, and leave out EOS.
        let shortest = forced.len() + self.search.min_length - 1;
        let longest = forced.len() + self.search.exported_max_length();
        let mut options = format!(
            "beam_size={beam}, length_penalty={alpha:?}, min_decoding_length={shortest}, \
             max_decoding_length={longest}"
        );
        if !forced.is_empty() {
            options += &format!(", target_prefix=[{}]", json!(forced));
        }
        if self.has_shortlist {
            // CTranslate2 adds the start token and the unknown one to every shortlist.
            let banned = json!(self.vocabulary.banned_sequences());
            options += &format!(", use_vmap=True, suppress_sequences={banned}");
        }
        let TokenizerCode {
            library,
            encoding,
            decoding,
        } = self.tokenizer_code();
        format!(
            r#"import ctranslate2, {library}

translator = ctranslate2.Translator(".")
{encoding}
[found] = translator.translate_batch([source], {options})
tokens = found.hypotheses[0][{}:]
print({decoding})"#,
            forced.len()
        )
    }

    fn tokenizer_code(&self) -> TokenizerCode {
        match self.framing.sentence_piece_file {
            Some(file) => self.code_for_sentence_piece(file),
            None => self.code_for_tokenizer_json(),
        }
    }

    fn code_for_sentence_piece(&self, file: &str) -> TokenizerCode {
        let encoding = format!(
            "tokenizer = sentencepiece.SentencePieceProcessor(\"{file}\")\n\
             source = {} + tokenizer.encode(\"{SENTENCE}\", out_type=str) + {}",
            json!(self.framing.before_source),
            json!(self.framing.after_source)
        );
        let decoding = r#"tokenizer.decode_pieces(tokens).replace("▁", " ").strip()"#;
        TokenizerCode {
            library: "sentencepiece",
            encoding,
            decoding: decoding.to_owned(),
        }
    }

    fn code_for_tokenizer_json(&self) -> TokenizerCode {
        let encoded = format!("tokenizer.encode({})", self.prefixed_sentence());
        let mut source = format!("{encoded}.tokens");
        let mut id_of_token = "tokenizer.token_to_id(token)";
        if self.vocabulary.uses_ids {
            source = format!("[str(number) for number in {encoded}.ids]");
            id_of_token = "int(token)";
        }
        let loading = r#"tokenizer = tokenizers.Tokenizer.from_file("tokenizer.json")"#;
        let encoding = format!("{loading}\nsource = {source}");
        let decoding = format!("tokenizer.decode([{id_of_token} for token in tokens])");
        TokenizerCode {
            library: "tokenizers",
            encoding,
            decoding,
        }
    }
}

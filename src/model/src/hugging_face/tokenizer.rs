//! Turns the tokenizer files of a Hugging Face folder into the one file that our folders have.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use pipe_messages::{Error, OnPath, Result};
use pipe_text::{SentencePieceFiles, Subwords};
use serde_json::{Value, json};

use crate::config::{damaged, read_json};

pub const SETTINGS: &str = "tokenizer_config.json";
pub const VOCABULARY: &str = "vocab.json";
/// The models of OPUS-MT, for sources and for targets.
pub const MARIAN_MODELS: [&str; 2] = ["source.spm", "target.spm"];
/// The one model of M2M100.
pub const M2M_100_MODEL: &str = "sentencepiece.bpe.model";

/// M2M100's languages, whose ids follow its vocabulary in this order. No file of a model lists them.
const M2M_100_LANGUAGES: &str = "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et \
    fa ff fi fr fy ga gd gl gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln \
    lo lt lv mg mk ml mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su \
    sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh zu";
/// The languages of Facebook's models for WMT 2021, which have M2M100's tokenizer.
const WMT21_LANGUAGES: &str = "en ha is ja cs ru zh de";

/// Returns the bytes of our `tokenizer.json`, given the `settings` of the folder's tokenizer and
/// the size of its model's vocabulary.
pub fn convert(folder: &Path, settings: &Value, vocab_size: Option<u64>) -> Result<Vec<u8>> {
    let has = |name: &str| folder.join(name).is_file();
    if has(VOCABULARY) && has(MARIAN_MODELS[0]) {
        if settings["separate_vocabs"] == true {
            let cause = "a tokenizer with a vocabulary for each side is not supported";
            return Err(Error::usage(format!("{}: {cause}", folder.display())));
        }
        return Ok(read_sentence_piece(folder, &MARIAN_MODELS)?.to_json());
    }
    if has(VOCABULARY) && has(M2M_100_MODEL) {
        let mut files = read_sentence_piece(folder, &[M2M_100_MODEL])?;
        add_languages(&mut files, settings);
        return Ok(files.to_json());
    }
    if has(Subwords::FILE) {
        return read_tokenizer_json(&folder.join(Subwords::FILE), vocab_size);
    }
    let problem = format!(
        "{} has neither a {} nor SentencePiece models with a {VOCABULARY}",
        folder.display(),
        Subwords::FILE
    );
    let remedy = "load its tokenizer with `transformers`, and call `save_pretrained`. OPUS-MT's \
                  older models with BPE files are not supported";
    Err(Error::usage(problem).remedy(remedy))
}

fn read_sentence_piece(folder: &Path, model_names: &[&str]) -> Result<SentencePieceFiles> {
    let mut models = Vec::new();
    for name in model_names {
        let path = folder.join(name);
        models.push(fs::read(&path).reading(&path)?);
    }
    let vocabulary: BTreeMap<String, u32> = read_json(&folder.join(VOCABULARY))?;
    Ok(SentencePieceFiles {
        models,
        vocabulary,
        special_tokens: ["<s>", "</s>", "<pad>", "<unk>"].map(String::from).into(),
    })
}

fn add_languages(files: &mut SentencePieceFiles, settings: &Value) {
    let languages = if settings["language_codes"] == "wmt21" {
        WMT21_LANGUAGES
    } else {
        M2M_100_LANGUAGES
    };
    let first_id = files.vocabulary.len() as u32;
    for (id, code) in (first_id..).zip(languages.split(' ')) {
        let token = format!("__{code}__");
        files.vocabulary.insert(token.clone(), id);
        files.special_tokens.push(token);
    }
}

/// Removes what [`add_languages`] added, and returns the name of that list of languages.
pub fn remove_languages(files: &mut SentencePieceFiles) -> &'static str {
    let mut count = 0;
    for token in &files.special_tokens {
        if token.starts_with("__") {
            files.vocabulary.remove(token);
            count += 1;
        }
    }
    if count == WMT21_LANGUAGES.split(' ').count() {
        "wmt21"
    } else {
        "m2m100"
    }
}

fn read_tokenizer_json(path: &Path, vocab_size: Option<u64>) -> Result<Vec<u8>> {
    let mut tokenizer: Value = read_json(path)?;
    if !tokenizer.is_object() {
        return Err(damaged(path, "it is not a tokenizer"));
    }
    // The files of Flan-T5 and mBART give a trailing space a token of its own. Neither SentencePiece
    // nor `transformers` does, since both split a text at white space first.
    let is_unigram = tokenizer["model"]["vocab"].is_array();
    if is_unigram && tokenizer["pre_tokenizer"]["type"] == "Metaspace" {
        let steps = [
            json!({"type": "WhitespaceSplit"}),
            tokenizer["pre_tokenizer"].take(),
        ];
        tokenizer["pre_tokenizer"] = json!({"type": "Sequence", "pretokenizers": steps});
    }
    if let Some(vocab_size) = vocab_size {
        remove_unused_mask(&mut tokenizer, vocab_size);
    }
    Ok(tokenizer.to_string().into_bytes())
}

/// BART's tokenizer ends in a `<mask>` that fine-tuned models may have no row for.
fn remove_unused_mask(tokenizer: &mut Value, vocab_size: u64) {
    let is_unused = |token: &Value| token["content"] == "<mask>" && token["id"] == vocab_size;
    if let Some(Value::Array(tokens)) = tokenizer.get_mut("added_tokens") {
        tokens.retain(|token| !is_unused(token));
    }
    if let Some(Value::Object(ids)) = tokenizer.pointer_mut("/model/vocab") {
        ids.retain(|token, id| !(token == "<mask>" && *id == vocab_size));
    }
}

//! Writes a model's tokenizer as the files that `AutoTokenizer` reads.

use std::fs;
use std::path::Path;

use pipe_messages::{Error, OnPath, Result};
use pipe_text::{SentencePieceFiles, Subwords};
use serde_json::{Map, Value, json};

use super::languages::GENERIC_TOKENIZERS;
use super::tokenizer;
use crate::config::write_json;
use crate::prompt::language_tokens;
use crate::{Config, ModelFolder};

/// Writes the files. The tokenizer then adds all tokens around a source but the prefix.
pub fn write_tokenizer(model: &ModelFolder, subwords: &Subwords, output: &Path) -> Result<()> {
    let config = &model.config;
    let file = model.tokenizer_file()?;
    let mut settings = match SentencePieceFiles::from_json(&file).map_err(Error::failure)? {
        Some(files) => write_sentence_piece(files, config, subwords, output)?,
        None => {
            let mut tokenizer: Value = serde_json::from_slice(&file).map_err(Error::failure)?;
            tokenizer["post_processor"] = post_processor(config, subwords);
            let path = output.join(Subwords::FILE);
            fs::write(&path, tokenizer.to_string()).writing(&path)?;
            json!({
                "tokenizer_class": GENERIC_TOKENIZERS[0],
                "model_input_names": ["input_ids", "attention_mask"],
            })
        }
    };
    settings["pad_token"] = subwords.token(config.pad_id).into();
    settings["eos_token"] = subwords.token(config.eos_id).into();
    settings["clean_up_tokenization_spaces"] = false.into();
    if subwords.id("<unk>").is_some() {
        settings["unk_token"] = "<unk>".into();
    }
    write_json(&output.join(tokenizer::SETTINGS), &settings)
}

/// Writes the files that the tokenizer was imported from, and returns its settings.
fn write_sentence_piece(
    mut files: SentencePieceFiles,
    config: &Config,
    subwords: &Subwords,
    output: &Path,
) -> Result<Value> {
    let mut names = tokenizer::MARIAN_MODELS.as_slice();
    let mut settings = json!({"tokenizer_class": "MarianTokenizer"});
    if files.models.len() == 1 {
        names = &[tokenizer::M2M_100_MODEL];
        let languages = language_tokens(subwords);
        let code_in = |ids: &[u32]| {
            let found = languages.iter().find(|language| ids.contains(&language.id));
            found.map(|language| &language.code)
        };
        settings = json!({
            "tokenizer_class": "M2M100Tokenizer",
            "language_codes": tokenizer::remove_languages(&mut files),
            "src_lang": code_in(&config.source_start_ids),
            "tgt_lang": code_in(&config.forced_ids),
        });
    }
    for (name, bytes) in names.iter().zip(&files.models) {
        let path = output.join(name);
        fs::write(&path, bytes).writing(&path)?;
    }
    write_json(
        &output.join(tokenizer::VOCABULARY),
        &json!(files.vocabulary),
    )?;
    Ok(settings)
}

/// Returns the step of a `tokenizer.json` that puts the model's tokens around a source.
fn post_processor(config: &Config, subwords: &Subwords) -> Value {
    let mut special_tokens = Map::new();
    let mut special = |id: &u32| {
        let token = subwords.token(*id).unwrap_or_default();
        let description = json!({"id": token, "ids": [id], "tokens": [token]});
        special_tokens.insert(token.clone(), description);
        json!({"SpecialToken": {"id": token, "type_id": 0}})
    };
    let sequence = |name: &str| json!({"Sequence": {"id": name, "type_id": 0}});
    let mut single: Vec<Value> = config.source_start_ids.iter().map(&mut special).collect();
    single.push(sequence("A"));
    single.push(special(&config.eos_id));
    single.extend(config.source_end_ids.iter().map(&mut special));
    json!({
        "type": "TemplateProcessing",
        "single": single,
        "pair": [sequence("A"), sequence("B")],
        "special_tokens": special_tokens,
    })
}

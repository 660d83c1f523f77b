//! Suggests our name for a setting that a user wrote as fairseq, Marian or `transformers` has it.

use pipe_messages::SettingError;

/// Each of our settings, with the names that other tools have for it.
const OTHER_NAMES: &[(&str, &[&str])] = &[
    (
        "bpe.vocab_size",
        &["dim_vocabs", "num_operations", "merges"],
    ),
    (
        "batch.tokens",
        &[
            "max_tokens",
            "mini_batch_words",
            "batch_size",
            "update_freq",
        ],
    ),
    (
        "batch.max_length",
        &["max_source_positions", "max_target_positions"],
    ),
    (
        "train.peak_learning_rate",
        &["lr", "learning_rate", "learn_rate"],
    ),
    (
        "train.warmup",
        &["warmup_updates", "warmup_steps", "lr_warmup"],
    ),
    (
        "train.updates",
        &[
            "max_update",
            "max_steps",
            "steps",
            "train_steps",
            "after_batches",
        ],
    ),
    (
        "train.updates",
        &["epochs", "max_epoch", "num_train_epochs", "after_epochs"],
    ),
    ("train.optimizer", &["optimiser", "optim"]),
    ("train.adam_epsilon", &["adam_eps"]),
    (
        "train.cooldown",
        &["lr_scheduler", "lr_scheduler_type", "schedule"],
    ),
    ("train.dropout", &["transformer_dropout"]),
    ("train.label_smoothing", &["label_smoothing_factor"]),
    ("train.r_drop", &["rdrop_alpha", "reg_alpha"]),
    ("train.clip_norm", &["max_grad_norm"]),
    (
        "train.checkpoint_every",
        &[
            "save_interval_updates",
            "save_freq",
            "valid_freq",
            "save_steps",
        ],
    ),
    ("train.keep", &["keep_interval_updates", "save_total_limit"]),
    ("train.patience", &["early_stopping"]),
    (
        "train.best_by",
        &[
            "best_checkpoint_metric",
            "valid_metrics",
            "metric_for_best_model",
        ],
    ),
    ("train.precision", &["bf16", "fp16"]),
    ("train.from", &["finetune_from_model", "pretrained_model"]),
    (
        "train.model.layers",
        &["layers", "encoder_layers", "enc_depth", "num_layers"],
    ),
    (
        "train.model.decoder_layers",
        &["decoder_layers", "dec_depth"],
    ),
    (
        "train.model.d_model",
        &["d_model", "encoder_embed_dim", "dim_emb", "hidden_size"],
    ),
    (
        "train.model.d_ff",
        &["d_ff", "encoder_ffn_embed_dim", "transformer_dim_ffn"],
    ),
    (
        "train.model.heads",
        &[
            "heads",
            "encoder_attention_heads",
            "transformer_heads",
            "num_heads",
        ],
    ),
    (
        "train.model.pre_norm",
        &["encoder_normalize_before", "decoder_normalize_before"],
    ),
    ("decode.beam", &["beam_size", "num_beams"]),
    ("decode.alpha", &["lenpen", "normalize"]),
    ("decode.n_best", &["nbest", "num_return_sequences"]),
    (
        "decode.sample",
        &["sampling", "output_sampling", "do_sample"],
    ),
];

/// Gives an error about an unknown setting our name as its remedy, if it has another tool's.
pub fn suggest_ours(error: SettingError) -> SettingError {
    let name = error.path.last().map(|name| name.replace('-', "_"));
    let name = name.filter(|_| error.problem == SettingError::UNKNOWN);
    let has_name = |others: &[&str]| name.as_deref().is_some_and(|name| others.contains(&name));
    match OTHER_NAMES.iter().find(|(_, others)| has_name(others)) {
        Some((ours, _)) => error.remedy(format!("did you mean `{ours}`?")),
        None => error,
    }
}

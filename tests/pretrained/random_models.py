"""Saves a small model of each family with `transformers`, with random weights and a tokenizer of real text."""

import json
import shutil
from pathlib import Path

import sentencepiece
import torch
import transformers as hf

SHAPE = {
    "d_model": 32,
    "encoder_layers": 2,
    "decoder_layers": 3,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
    "encoder_layerdrop": 0.0,
    "decoder_layerdrop": 0.0,
    "forced_eos_token_id": None,
}
LANGUAGES = {
    "m2m_100": ("en", "de"),
    "nllb": ("eng_Latn", "deu_Latn"),
    "mbart-25": ("en_XX", "de_DE"),
    "mbart-50": ("en_XX", "de_DE"),
}
SENTENCE_PIECE = "sentencepiece.bpe.model"


def learn_byte_pairs(data: Path, folder: Path) -> None:
    texts = [str(data / "newstest" / name) for name in ("newstest2009.en", "newstest2009.de")]
    with open(folder / SENTENCE_PIECE, "wb") as file:
        options = {"model_type": "bpe", "vocab_size": 4000, "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(input=texts, model_writer=file, **options)


def write_vocabulary(model_file: Path, special_tokens: list[str]) -> None:
    """The pieces are reversed, so that none has the id that its SentencePiece model gives it."""
    model = sentencepiece.SentencePieceProcessor(str(model_file))
    pieces = [model.id_to_piece(index) for index in reversed(range(len(model)))]
    tokens = special_tokens + [piece for piece in pieces if piece not in special_tokens]
    (model_file.parent / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))


def make_tokenizer(family: str, data: Path, parts: Path) -> hf.PreTrainedTokenizerBase:
    opus = data / "tokenizers/opus-mt-zh-en"
    if family == "marian":
        return hf.MarianTokenizer.from_pretrained(opus)
    if family == "marian-bytes":
        for name in ("source.spm", "target.spm"):
            shutil.copyfile(data / "tokenizers/byte-fallback.zhen.spm", parts / name)
        write_vocabulary(parts / "source.spm", ["</s>", "<unk>", "<pad>", ">>deu<<"])
        return hf.MarianTokenizer.from_pretrained(parts)
    if family == "bart":
        return hf.AutoTokenizer.from_pretrained("facebook/bart-large-cnn")
    if family.startswith("mbart"):
        shutil.copyfile(opus / "target.spm", parts / SENTENCE_PIECE)
        return (hf.MBartTokenizer if family == "mbart-25" else hf.MBart50Tokenizer).from_pretrained(parts)
    learn_byte_pairs(data, parts)
    if family == "nllb":
        return hf.NllbTokenizer.from_pretrained(parts, extra_special_tokens=["deu_Latn", "eng_Latn", "fra_Latn"])
    write_vocabulary(parts / SENTENCE_PIECE, ["<s>", "<pad>", "</s>", "<unk>"])
    return hf.M2M100Tokenizer.from_pretrained(parts)


def make_config(family: str, tokenizer: hf.PreTrainedTokenizerBase) -> hf.PreTrainedConfig:
    pad, eos = tokenizer.pad_token_id, tokenizer.eos_token_id
    size = max(tokenizer.get_vocab().values()) + 1
    common = {**SHAPE, "vocab_size": size, "pad_token_id": pad, "eos_token_id": eos}
    if family.startswith("marian"):
        return hf.MarianConfig(**common, decoder_start_token_id=pad, activation_function="swish", scale_embedding=True)
    if family.startswith("mbart"):
        return hf.MBartConfig(**common, scale_embedding=True)
    if family == "m2m_100":
        common["vocab_size"] = tokenizer.vocab_size + 100
    return hf.BartConfig(**common) if family == "bart" else hf.M2M100Config(**common)


def noise_size(name: str, values: torch.Tensor) -> float:
    if values.dim() == 1:
        return 0.02
    return 0.5 if "encoder_attn" in name else 0.2


def save(family: str, data: Path, folder: Path) -> None:
    parts = folder.with_name("parts")
    parts.mkdir()
    tokenizer = make_tokenizer(family, data, parts)
    tokenizer.save_pretrained(folder)

    torch.manual_seed(1)
    model = hf.AutoModelForSeq2SeqLM.from_config(make_config(family, tokenizer))
    # Zero biases and unit gains would hide mistakes, and small weights would give one output for all sources.
    for name, values in model.named_parameters():
        if values.requires_grad and not (family.startswith("marian") and "embed_positions" in name):
            values.data += torch.randn_like(values) * noise_size(name, values)
    if family.startswith("marian"):
        model.final_logits_bias.normal_(std=0.1)
    if family == "m2m_100":
        # No trained model writes a language in mid-sentence, and the libraries differ in how they would print it.
        model.get_input_embeddings().weight.data[tokenizer.vocab_size :] *= 0.2

    # Each family is stored in another of the formats that the Hub has.
    if family == "marian":
        model.config.save_pretrained(folder)
        torch.save(model.half().state_dict(), folder / "pytorch_model.bin")
    else:
        model = model.to({"mbart-25": torch.float16, "mbart-50": torch.bfloat16}.get(family, torch.float32))
        model.save_pretrained(folder, max_shard_size="200KB" if family == "m2m_100" else "5GB")
